#ifndef STEPSCOPE_COLLECTOR_MEMORY_MEMORY_OWNERS_H_
#define STEPSCOPE_COLLECTOR_MEMORY_MEMORY_OWNERS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/container/flat_hash_set.h"
#include "collector/bpf/records.h"
#include "collector/memory/allocation_probe.h"
#include "collector/memory/growth_signs.h"
#include "collector/memory/live_blocks.h"
#include "collector/memory/page_map.h"
#include "collector/memory/writer_probe.h"
#include "collector/process/remote_memory.h"

namespace stepscope {

// Finds out which stacks the memory of one program belongs to, and reports that as MemorySamples.
//
// A page belongs at first to the stack that first writes to it. That is wrong where malloc recycles
// memory. Take a step that makes and frees a buffer of 8 MB, and then keeps one of 2 MB:
//
//   heap   |kept|kept|buffer..........|         the buffer's last 2 MB are new, and fault
//          |kept|kept|kept|............|        the kept block lies in pages that the buffer has
//          left
//
// Every fault is the buffer's, and every page stays. So while a process grows, malloc's own blocks
// are sampled too. If those that stay account for the growth, they are reported in place of pages.
// Otherwise a page that has been overwritten since its fault goes to the lines that WriterProbe has
// found, or to nobody.
class MemoryOwners {
 public:
  // `registers` is null if malloc may not be probed.
  MemoryOwners(const TargetProcess* process, DebugRegisters* registers, RawEvents* output);

  // `stack` is null if the event has no weight.
  void OnEvent(const ThreadId& thread, int64_t time_ns, const memory_event& event,
               const RawStack* stack);
  void OnFloor(int64_t time_ns, int64_t floor_bytes) { signs_.Add(time_ns, floor_bytes); }
  // A program grows while it loads code, which says nothing of a leak.
  void OnCodeLoaded() { signs_ = {}; }
  // Returns the time by which it should be called again.
  int64_t OnIdle(int64_t now_ns);
  // The program has ended, or the run. Reports what has stayed so far.
  void Finish();

 private:
  bool IsCopyOfParent(uint64_t address);
  void Probe(int64_t now_ns);
  void StopProbing();
  bool WantsWriters(int64_t now_ns) const;
  void CheckBlocks(int64_t now_ns);
  // These two report the blocks that have reached that age.
  void ReportAllocations(int64_t age_ns);
  void ReportPages(int64_t age_ns, bool may_wait);
  bool ArePagesRecycled() const;
  // Whether most of the new pages are in a heap that has these blocks.
  bool ArePagesAmong(std::span<LiveBlock* const> blocks) const;
  void DropExplainedPages(int64_t age_ns);
  void OnFreed(const LiveBlock& block, int64_t time_ns, bool from_allocator);
  void Report(const LiveBlock& block, MemorySample::Fate fate, int64_t time_ns, int64_t bytes,
              bool from_allocator);

  const TargetProcess* process_;
  DebugRegisters* registers_;
  RawEvents* output_;
  PageMap page_map_;
  std::optional<PageMap> parents_page_map_;
  absl::flat_hash_set<uint64_t> copied_pages_;
  // The stacks that have written to a mapped file. Such a page may be unmapped before it is looked
  // at.
  absl::flat_hash_set<uint64_t> file_writers_;
  ProgramMemory memory_;
  LiveBlocks pages_;
  LiveBlocks allocations_;
  GrowthSigns signs_;
  // The thread that touches most new pages, by a running majority vote.
  int32_t growing_tid_ = 0;
  int growing_votes_ = 0;
  int64_t reported_ns_ = 0;

  // Of the present stretch of growth.
  std::optional<AllocationProbe> probe_;
  std::optional<WriterProbe> writers_;
  uint64_t smallest_block_ = 0;
  int64_t growing_since_ns_ = 0;
  int64_t allocated_bytes_ = 0;  // Reported from the allocator, less what has been released.
  bool is_explained_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_MEMORY_MEMORY_OWNERS_H_
