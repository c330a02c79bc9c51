#ifndef STEPSCOPE_TOOLS_SYMBOLS_LATE_SYMBOLS_H_
#define STEPSCOPE_TOOLS_SYMBOLS_LATE_SYMBOLS_H_

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "collector/symbols/symbolizer.h"
#include "proto/events.pb.h"
#include "tools/symbols/symbol_store.h"

namespace stepscope {

// Gives names, files and lines to the native functions that were recorded without them. Inlined
// calls are not added, so a batch keeps its stacks.
class LateSymbols {
 public:
  void AddFolder(const std::string& folder) { store_.AddFolder(folder); }

  // Nothing if the batch stays as it is.
  std::optional<v1::Batch> Name(const v1::Batch& batch);
  bool has_used_a_folder() const { return has_used_a_folder_; }

 private:
  struct Build {
    std::unique_ptr<Module> module;
    bool is_sought_elsewhere = false;
    std::map<uint64_t, FramePtr> frames;  // By address.
  };

  // Null if no file has symbols for it.
  Build* BuildOf(const v1::Function& function);

  SymbolStore store_;
  std::map<std::string, Build> builds_;  // By id.
  Symbolizer symbolizer_{[] { return INT64_MAX; }, Symbolizer::Lines::kAll};
  bool has_used_a_folder_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_SYMBOLS_LATE_SYMBOLS_H_
