#ifndef STEPSCOPE_ORCHESTRATOR_STORE_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "proto/events.pb.h"
#include "proto/report.pb.h"

namespace stepscope {

struct Page {
  static constexpr uint32_t kDefaultLimit = 100;
  static constexpr uint32_t kMaxLimit = 1000;

  int64_t offset = 0;  // A negative one counts from the end.
  uint32_t limit = kDefaultLimit;
};

// The orchestrator's runs. Thread-safe.
class Store {
 public:
  virtual ~Store() = default;

  // Stores all of a batch or none of it. False if it had been stored before.
  virtual absl::StatusOr<bool> Add(const v1::Batch& batch) = 0;

  virtual absl::StatusOr<v1::ListRunsResponse> ListRuns(const Page& page) = 0;
  virtual absl::StatusOr<v1::GetRunResponse> GetRun(const std::string& id) = 0;
  virtual absl::StatusOr<v1::ListStepsResponse> ListSteps(const std::string& id,
                                                          const Page& page) = 0;
  virtual absl::Status Check() = 0;
};

// Creates the file if there is none. Refuses one that another program or a newer version made.
absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::string& path);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_H_
