#ifndef STEPSCOPE_ORCHESTRATOR_SERVER_H_
#define STEPSCOPE_ORCHESTRATOR_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/tls_files.h"
#include "orchestrator/api/api.h"

namespace stepscope {

// A listening server. Its destructor stops it and waits for the requests under way.
class Server {
 public:
  virtual ~Server() = default;
  virtual int port() const = 0;
  virtual void SetHealthy(bool /*healthy*/) {}
};

struct ServerOptions {
  std::string address;  // HOST:PORT. Port 0 picks a free one.
  // Their contents. A certificate turns TLS on, and a CA makes it mutual.
  TlsFiles tls;
};

// The services of ingest.proto, query.proto and fleet.proto, with reflection and health.
absl::StatusOr<std::unique_ptr<Server>> StartGrpcServer(const ServerOptions& options, Api* api);
// The routes of docs/api.md.
absl::StatusOr<std::unique_ptr<Server>> StartHttpServer(const ServerOptions& options, Api* api);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_SERVER_H_
