#ifndef STEPSCOPE_COLLECTOR_ELF_SYMBOL_LOOKUP_H_
#define STEPSCOPE_COLLECTOR_ELF_SYMBOL_LOOKUP_H_

#include <cstdint>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "collector/elf/elf_file.h"

namespace stepscope {

// Those of `names`, functions or data, that a symbol section defines. Nothing is kept, and a
// section whose names take more than `max_name_bytes` is passed over.
absl::flat_hash_map<std::string, Elf64_Sym> LookUpSymbols(const ElfFile& file,
                                                          absl::string_view section_name,
                                                          std::span<const absl::string_view> names,
                                                          uint64_t max_name_bytes);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ELF_SYMBOL_LOOKUP_H_
