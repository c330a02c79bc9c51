#ifndef STEPSCOPE_TOOLS_CLI_SCRATCH_STORE_H_
#define STEPSCOPE_TOOLS_CLI_SCRATCH_STORE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "orchestrator/sql/database.h"

namespace stepscope {

// A temporary database for recordings, so that the orchestrator's own code answers for them.
class ScratchStore {
 public:
  static absl::StatusOr<std::unique_ptr<ScratchStore>> Create();
  ~ScratchStore();

  Database& database() const { return *database_; }

 private:
  explicit ScratchStore(std::string folder) : folder_(std::move(folder)) {}

  const std::string folder_;
  std::unique_ptr<Database> database_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_SCRATCH_STORE_H_
