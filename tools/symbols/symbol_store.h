#ifndef STEPSCOPE_TOOLS_SYMBOLS_SYMBOL_STORE_H_
#define STEPSCOPE_TOOLS_SYMBOLS_SYMBOL_STORE_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/elf/elf_file.h"

namespace stepscope {

// Finds files with symbols by their build id: in the user's folders, in /usr/lib/debug, and on the
// servers that DEBUGINFOD_URLS names.
class SymbolStore {
 public:
  // The folder is searched with all that is below it.
  void AddFolder(const std::string& folder) { folders_.push_back(folder); }

  // These two take hexadecimal digits, and give null if there is no such file.
  std::unique_ptr<ElfFile> FindInFolders(const std::string& build_id);
  // `module` names it for the user.
  std::unique_ptr<ElfFile> FindElsewhere(const std::string& build_id, const std::string& module);

 private:
  void IndexFolders();

  std::vector<std::string> folders_;
  std::map<std::string, std::pair<int, std::string>> paths_;  // By build id, with their worth.
  bool servers_are_silent_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_SYMBOLS_SYMBOL_STORE_H_
