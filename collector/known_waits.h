#ifndef STEPSCOPE_COLLECTOR_KNOWN_WAITS_H_
#define STEPSCOPE_COLLECTOR_KNOWN_WAITS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/process/address_space.h"
#include "collector/symbols/raw_events.h"
#include "collector/unwind/unwinder.h"

namespace stepscope {

// The finished stacks of recent waits. Most of a pipeline's stacks are those of a few helper
// threads, each of which waits in the same place for every item.
//
// The caller's key stands for all but the native frames, which are checked here. Registers cannot
// tell them: if main() calls load() and save(), and both call read(), the two waits can have the
// same program counter and stack pointer. So a stack is known only if its copy has each return
// address where the earlier one had it. Used by one thread.
class KnownWaits {
 public:
  struct Stacks {
    NativeStack native;
    RawStack raw;
  };

  // Null if it is not known. Valid until the next call of Add.
  const Stacks* Find(uint64_t key, const AddressSpace& space, const StackCopy& copy) const;
  // Keeps a stack that has come for the second time, if it is whole and sure.
  void Add(uint64_t key, const NativeStack& native, const RawStack& raw, int64_t time_ns);

 private:
  // A region that has one of the frames, as it was mapped then.
  struct Mapping {
    uint64_t address;
    const CodeRegion* region;
    uint64_t module;
    uint64_t bias;
  };
  struct Entry {
    Stacks stacks;
    std::vector<Mapping> mappings;
  };

  absl::flat_hash_map<uint64_t, std::unique_ptr<Entry>> entries_;  // Null if it has come once.
  int64_t emptied_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_KNOWN_WAITS_H_
