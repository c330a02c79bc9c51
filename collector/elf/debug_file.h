#ifndef STEPSCOPE_COLLECTOR_ELF_DEBUG_FILE_H_
#define STEPSCOPE_COLLECTOR_ELF_DEBUG_FILE_H_

#include <memory>
#include <string>

#include "base/file.h"
#include "collector/elf/elf_file.h"

namespace stepscope {

// Opens a regular file for reading, with `root_fd` as "/" for the path and for its symbolic links.
// With a negative `root_fd`, the path is this process's own. Never opens a device or a pipe.
UniqueFd OpenRegularFile(int root_fd, const std::string& path);

// The separate debug file of `file`, which the target sees at `path`. It is sought by build id and
// by .gnu_debuglink, in the target's root and then in the profiler's. One from another build is
// passed over.
std::unique_ptr<ElfFile> FindDebugFile(const ElfFile& file, const std::string& path, int root_fd);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ELF_DEBUG_FILE_H_
