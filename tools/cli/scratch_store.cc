#include "tools/cli/scratch_store.h"

#include <cstdlib>
#include <filesystem>

#include "base/status.h"
#include "orchestrator/store/schema.h"

namespace stepscope {

absl::StatusOr<std::unique_ptr<ScratchStore>> ScratchStore::Create() {
  std::error_code error;
  std::string folder = std::filesystem::temp_directory_path(error) / "stepscope-view.XXXXXX";
  if (error || mkdtemp(folder.data()) == nullptr)
    return absl::UnavailableError(
        "cannot make a temporary folder; set TMPDIR to one that you can write");
  std::unique_ptr<ScratchStore> store(new ScratchStore(folder));
  ASSIGN_OR_RETURN(store->database_, OpenSqlite(folder + "/view.db", Durability::kScratch));
  RETURN_IF_ERROR(Migrate(*store->database_));
  return store;
}

ScratchStore::~ScratchStore() {
  database_.reset();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

}  // namespace stepscope
