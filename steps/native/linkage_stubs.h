#ifndef STEPSCOPE_STEPS_NATIVE_LINKAGE_STUBS_H_
#define STEPSCOPE_STEPS_NATIVE_LINKAGE_STUBS_H_

#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"
#include "collector/elf/elf_file.h"

namespace stepscope {

// The jumps in a file's linkage tables through which it calls a function of another file. At such a
// jump the stack is as it will be at the function's entry.
std::vector<uint64_t> StubsFor(const ElfFile& file, absl::string_view function);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_LINKAGE_STUBS_H_
