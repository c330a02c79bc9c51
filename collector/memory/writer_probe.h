#ifndef STEPSCOPE_COLLECTOR_MEMORY_WRITER_PROBE_H_
#define STEPSCOPE_COLLECTOR_MEMORY_WRITER_PROBE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "collector/probes/debug_registers.h"
#include "collector/symbols/raw_events.h"

namespace stepscope {

// Finds out who ends up with pages that are recycled without malloc, as Python's small objects are.
// It watches one word of a new page until the writes stop:
//
//   step     1       2       3       4       5
//   writes   parse   parse   parse   record          so the word is now part of what `record` keeps
class WriterProbe {
 public:
  WriterProbe(const TargetProcess* process, DebugRegisters* registers)
      : process_(process), pid_(process->pid), registers_(registers) {}
  ~WriterProbe() { registers_->GiveBack(pid_, lease_); }
  WriterProbe(const WriterProbe&) = delete;
  WriterProbe& operator=(const WriterProbe&) = delete;

  void OnNewPage(int32_t tid, uint64_t address) { next_ = {tid, address}; }
  // `stack` is null for a write that says nothing of the owner.
  void OnHit(int64_t time_ns, const RawStack* stack);
  // `quiet_ns` is longer than a step. No new word is watched unless `is_wanted`.
  void Turn(bool is_wanted, int64_t quiet_ns, int64_t now_ns);

  // Gives each of the latest writers in turn. Null until there are several.
  const RawStack* NextOwner();

 private:
  struct Page {
    int32_t tid = 0;
    uint64_t address = 0;
  };

  const TargetProcess* process_;
  const int32_t pid_;  // The process may go before this does.
  DebugRegisters* registers_;
  std::optional<Page> next_;
  int64_t next_turn_ns_ = 0;
  std::deque<RawStack> owners_;
  size_t given_count_ = 0;

  // Of the word that is watched.
  std::weak_ptr<const DebugRegisters::Lease> lease_;
  int64_t written_ns_ = 0;
  int hits_ = 0;
  std::optional<RawStack> writer_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_MEMORY_WRITER_PROBE_H_
