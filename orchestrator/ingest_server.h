#ifndef STEPSCOPE_ORCHESTRATOR_INGEST_SERVER_H_
#define STEPSCOPE_ORCHESTRATOR_INGEST_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "orchestrator/store.h"

namespace stepscope {

// A listening server. Its destructor stops it and waits for the requests under way.
class Server {
 public:
  virtual ~Server() = default;
  virtual int port() const = 0;
};

// Serves stepscope.v1.IngestService at HOST:PORT. Port 0 picks a free one.
absl::StatusOr<std::unique_ptr<Server>> StartIngestServer(const std::string& address, Store* store);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_INGEST_SERVER_H_
