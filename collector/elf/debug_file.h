#ifndef STEPSCOPE_COLLECTOR_ELF_DEBUG_FILE_H_
#define STEPSCOPE_COLLECTOR_ELF_DEBUG_FILE_H_

#include <memory>
#include <string>

#include "collector/access/target_root.h"
#include "collector/elf/elf_file.h"

namespace stepscope {

// The separate debug file of `file`, which the target sees at `path`. It is sought by build id and
// by .gnu_debuglink in the target's root, and by build id alone in the profiler's. One from another
// build is passed over.
std::unique_ptr<ElfFile> FindDebugFile(const ElfFile& file, const std::string& path,
                                       const TargetRoot& root);

// Likewise for the file into which dwz has moved what `file`'s DWARF shares with others.
std::unique_ptr<ElfFile> FindSharedDebugFile(const ElfFile& file, const std::string& path,
                                             const TargetRoot& root);

// The file in .gnu_debugdata, where Fedora and RHEL keep the symbols that are not exported.
std::unique_ptr<ElfFile> UnpackEmbeddedSymbols(const ElfFile& file);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ELF_DEBUG_FILE_H_
