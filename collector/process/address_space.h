#ifndef STEPSCOPE_COLLECTOR_PROCESS_ADDRESS_SPACE_H_
#define STEPSCOPE_COLLECTOR_PROCESS_ADDRESS_SPACE_H_

#include <cstdint>
#include <vector>

#include "collector/elf/module.h"

namespace stepscope {

// A range of a process's executable memory.
struct CodeRegion {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t bias = 0;  // An address in the process minus the same address in the module.
  ModulePtr module;   // Null for generated code.

  bool Contains(uint64_t address) const { return address - start < end - start; }
  // Some JIT compilers keep their code in a file, which is then not ELF.
  bool IsGenerated() const { return module == nullptr || module->file() == nullptr; }
};

// A process's executable memory at one point of its timeline. The kernel reports no unmapping, so a
// region stays until another covers it; nothing can run in it meanwhile.
class AddressSpace {
 public:
  void Map(CodeRegion region);
  void Clear() { regions_.clear(); }

  // Valid until the next change.
  const CodeRegion* Find(uint64_t address) const;
  const std::vector<CodeRegion>& regions() const { return regions_; }

 private:
  std::vector<CodeRegion> regions_;  // Disjoint and ascending.
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_ADDRESS_SPACE_H_
