#ifndef STEPSCOPE_COLLECTOR_ELF_MODULE_H_
#define STEPSCOPE_COLLECTOR_ELF_MODULE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include <optional>
#include "collector/access/target_root.h"
#include "collector/elf/debug_info.h"
#include "collector/elf/eh_frame.h"
#include "collector/elf/elf_file.h"
#include "collector/elf/go_table.h"
#include "collector/elf/symbol_table.h"

namespace stepscope {

// An executable or library, held open so that it can be read after it is deleted or its process has
// gone. Symbols and debug information load on first use. Thread-safe, except as noted.
class Module {
 public:
  // `file` is null if it could not be read. `root` is the target's, for finding debug files.
  Module(std::string path, std::unique_ptr<ElfFile> file, TargetRoot root);

  // Never used for another module in this process. At least kFirstId.
  uint64_t id() const { return id_; }
  static constexpr uint64_t kFirstId = 16;

  const std::string& path() const { return path_; }
  const ElfFile* file() const { return file_.get(); }

  // These five need file().
  const SymbolTable& symbols() const;
  // Null if there is none, or if it is larger than DebugInfo::kMaxBytes.
  DebugInfo* debug_info() const;
  // The memory that debug_info() takes, or would.
  uint64_t debug_bytes() const;
  // Whether its symbols or lines may be from a file that belongs neither to root nor to its own
  // owner.
  bool HasForeignDebugFile() const;
  // Nothing outside Go code.
  std::optional<GoTable::Place> GoPlaceAt(uint64_t address) const;

  // Only for the thread that unwinds. Needs file().
  EhFrame& eh_frame() const { return eh_frame_; }

 private:
  const ElfFile* debug_file() const;
  const ElfFile& file_with_dwarf() const;

  const uint64_t id_;
  const std::string path_;
  const std::unique_ptr<ElfFile> file_;
  mutable TargetRoot root_;
  mutable EhFrame eh_frame_;
  mutable std::once_flag debug_file_once_;
  mutable std::unique_ptr<ElfFile> debug_file_;
  mutable std::unique_ptr<ElfFile> shared_debug_file_;
  mutable std::once_flag symbols_once_;
  mutable std::unique_ptr<SymbolTable> symbols_;
  mutable std::once_flag debug_info_once_;
  mutable std::unique_ptr<DebugInfo> debug_info_;
  mutable std::once_flag go_table_once_;
  mutable std::unique_ptr<GoTable> go_table_;
};
using ModulePtr = std::shared_ptr<const Module>;

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ELF_MODULE_H_
