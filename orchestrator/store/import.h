#ifndef STEPSCOPE_ORCHESTRATOR_STORE_IMPORT_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_IMPORT_H_

#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "analysis/run_state.h"
#include "base/bounded_queue.h"
#include "orchestrator/store/intake.h"

namespace stepscope {

// Stores a recording's run. Its findings are drawn anew, as a report draws them, while a thread of
// its own fills the database.
class RunImport {
 public:
  explicit RunImport(Database* database);
  ~RunImport();

  // Takes the valid batches of one run, in order. An error may be that of an earlier one.
  absl::Status Add(const v1::Batch& batch);
  absl::Status Finish();

 private:
  absl::Status PassLatest();
  void Join();
  void StoreAll();
  absl::Status status();

  Database* database_;
  RunState state_{std::make_shared<CodePaths>()};
  std::optional<v1::Batch> latest_;
  BoundedQueue<std::unique_ptr<Delivery>> queue_;
  std::mutex mutex_;
  absl::Status status_;  // Guarded by `mutex_`.
  std::thread storer_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_IMPORT_H_
