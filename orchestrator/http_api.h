#ifndef STEPSCOPE_ORCHESTRATOR_HTTP_API_H_
#define STEPSCOPE_ORCHESTRATOR_HTTP_API_H_

#include <memory>
#include <string>

#include "orchestrator/ingest_server.h"
#include "orchestrator/store.h"

namespace stepscope {

// Serves the routes of docs/orchestrator.md at HOST:PORT. Port 0 picks a free one.
absl::StatusOr<std::unique_ptr<Server>> StartHttpServer(const std::string& address, Store* store);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_HTTP_API_H_
