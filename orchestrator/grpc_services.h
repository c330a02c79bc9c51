#ifndef STEPSCOPE_ORCHESTRATOR_GRPC_SERVICES_H_
#define STEPSCOPE_ORCHESTRATOR_GRPC_SERVICES_H_

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>

#include <memory>
#include <string>

#include "orchestrator/api/api.h"
#include "orchestrator/net/acceptor.h"

namespace stepscope {

// For people and programs. Each call has a thread while it lasts.
std::unique_ptr<grpc::Service> MakeQueryService(Api* api, const Acceptor* acceptor);
std::unique_ptr<grpc::Service> MakeViewService(Api* api, const Acceptor* acceptor);
std::unique_ptr<grpc::Service> MakeFleetService(Api* api, const Acceptor* acceptor);

// For daemons. There are thousands of those, so a call has no thread of its own.
std::unique_ptr<grpc::Service> MakeIngestService(Api* api, const Acceptor* acceptor);
std::unique_ptr<grpc::Service> MakeNodeService(Api* api, const Acceptor* acceptor);

Credentials CredentialsOf(const grpc::ServerContextBase& context, const Acceptor& acceptor);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_GRPC_SERVICES_H_
