#ifndef STEPSCOPE_COLLECTOR_ELF_SPLIT_DWARF_H_
#define STEPSCOPE_COLLECTOR_ELF_SPLIT_DWARF_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/access/target_root.h"
#include "collector/elf/dwarf_handle.h"

namespace stepscope {

// Each has a start and an end.
using AddressRanges = std::vector<std::pair<uint64_t, uint64_t>>;

// The entries of a unit that -gsplit-dwarf has moved out of the program. The program keeps a
// skeleton of the unit, with its lines and a table of its addresses.
class SplitUnit {
 public:
  SplitUnit(Dwarf_Die skeleton, DwarfHandle dwarf, Dwarf_Die root)
      : skeleton_(skeleton), dwarf_(std::move(dwarf)), root_(root) {}

  Dwarf* dwarf() const { return dwarf_.get(); }
  Dwarf_Die root() const { return root_; }
  // As dwarf_ranges, which works only on a split unit whose file libdw has opened by itself.
  AddressRanges RangesOf(Dwarf_Die* entry);

 private:
  uint64_t AddressAt(uint64_t index);
  AddressRanges ListInProgram(uint64_t offset, uint64_t base);
  AddressRanges ListInUnit(uint64_t index, uint64_t base);

  Dwarf_Die skeleton_;
  DwarfHandle dwarf_;
  Dwarf_Die root_;
};

// Finds a program's split units, in their .dwo files or in one .dwp file beside the program. libdw
// could do that, but it would look in the profiler's root with the profiler's rights.
class SplitDwarf {
 public:
  // `path` is the program's, in `root`.
  SplitDwarf(std::string path, TargetRoot root) : path_(std::move(path)), root_(std::move(root)) {}

  // Null if it is missing, is from another build, or would take too much memory.
  SplitUnit* UnitFor(Dwarf_Die* skeleton);

 private:
  std::unique_ptr<SplitUnit> Load(Dwarf_Die* skeleton);
  // Empty if it cannot be read.
  std::vector<uint8_t>& Contents(const std::string& path);

  const std::string path_;
  const TargetRoot root_;
  uint64_t bytes_ = 0;
  absl::flat_hash_map<std::string, std::vector<uint8_t>> files_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<SplitUnit>> units_;  // They point into `files_`.
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ELF_SPLIT_DWARF_H_
