#ifndef STEPSCOPE_COLLECTOR_FEED_SUBSCRIPTION_H_
#define STEPSCOPE_COLLECTOR_FEED_SUBSCRIPTION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/file.h"
#include "collector/bpf/python_records.h"
#include "collector/feed/features.h"
#include "collector/feed/python_feed.h"
#include "collector/feed/watchpoint.h"
#include "collector/perf/sampling_event.h"
#include "collector/perf/sideband.h"
#include "model/event.h"

namespace stepscope {

// Without BPF, Python frames and counters are read after their sample, by at most this long.
inline constexpr int64_t kLatestOutsideReadNs = 2 * kMillisecond;

inline Moment MomentOf(const record_header& header) {
  return {static_cast<int64_t>(header.time_ns),
          static_cast<int64_t>(header.cpu_ns),
          static_cast<int64_t>(header.blocked_ns),
          {header.faults, header.major_faults, header.resident_pages, header.anonymous_pages}};
}

// What the kernel tells one attachment of its threads, as the records of records.h. The BPF
// programs write those themselves; without them, they are made from per-thread perf events. Used by
// one thread at a time.
class Subscription : public PythonFeed {
 public:
  // A recorded thread, as seen from outside it.
  struct ThreadView {
    ThreadId id;
    uint32_t slot = 0;
    Moment now;
    int64_t since_ns = 0;  // When it last came on or left the CPU.
    bool on_cpu = false;
    bool wait_has_stack = false;
    uint32_t switches = 0;  // How often it has left the CPU. It wraps around.
  };

  // A waiting thread's registers and stacks.
  struct Snapshot {
    stack_record record;
    std::vector<uint8_t> stack;
    std::vector<uint8_t> python;  // A python_record, or empty.
  };
  // Adds to a snapshot while its thread stands still.
  using SnapshotReader = std::function<void(Snapshot&)>;

  struct ProbeSite {
    uint64_t file_offset = 0;
    uint64_t tag = 0;  // 56 bits that come back in each probe_record.
    bool wake_on_new_caller = false;
  };

  // Starts recording a process, its descendants, and all that they start from now on.
  virtual absl::Status Enrol(int pid) = 0;
  // Stops new records of one thread, or of all. Those that have been made can still be read.
  virtual void Drop(uint32_t slot, int32_t tid) = 0;
  virtual void Withdraw() = 0;
  // Takes the same event at another rate. Only BPF can give waits an interval of their own.
  virtual absl::Status ChangeRate(const SamplingEvent& event, int64_t wait_interval_ns) = 0;

  virtual const KernelFeatures& features() const = 0;
  // What a run made this way lacks.
  virtual std::vector<Notice> Shortcomings() const { return {}; }
  // Asks the kernel for the function at one of its addresses, from any thread and at any later
  // time. Null if there is no way to ask.
  virtual std::function<std::string(uint64_t)> kernel_namer() const { return nullptr; }
  // The kernel's memory for its rings.
  virtual size_t ring_bytes() const = 0;
  // Each signals an edge when there is something to read that should not wait.
  virtual std::vector<int> descriptors() const = 0;

  // Fixes the end of the records that Next gives, in time order. Any mapping that one of them ran
  // in is in the result, or in an earlier one.
  virtual std::vector<SidebandRecord> BeginRound() = 0;
  // Aligned, of the size of its kind, and valid until the next call.
  virtual std::optional<std::span<const uint8_t>> Next() = 0;
  // Whether Next has given all up to the round's start.
  virtual bool round_complete() const = 0;
  // The losses since the last call.
  virtual std::vector<Gap> TakeGaps() = 0;

  // Nothing if the slot no longer holds that thread, or the thread is no longer this attachment's.
  virtual std::optional<ThreadView> View(uint32_t slot, int32_t tid) const = 0;
  // The threads that left the CPU before `time_ns` and have not come back.
  virtual std::vector<ThreadView> WaitingSince(int64_t time_ns) = 0;
  // Leaves out threads that run before their stack has been read.
  virtual std::vector<Snapshot> TakeSnapshots(std::span<const uint32_t> slots,
                                              const SnapshotReader& read_more) = 0;

  // Each hit is a RECORD_WATCH, for as long as the perf event is held. Only DebugRegisters calls
  // this. Fails as WatchpointError says.
  using WatchEvent = std::shared_ptr<const UniqueFd>;
  virtual absl::StatusOr<WatchEvent> Watch(const ThreadId& thread,
                                           const Watchpoint& watchpoint) = 0;
  // Sets uprobes in a process, until the descriptors are closed. `live_tid` is the main thread if
  // that is alive; the probes may stop firing when it exits.
  virtual absl::StatusOr<std::vector<UniqueFd>> Arm(int file_fd, int pid, int live_tid,
                                                    std::span<const ProbeSite> sites) = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_FEED_SUBSCRIPTION_H_
