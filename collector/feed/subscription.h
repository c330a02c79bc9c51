#ifndef STEPSCOPE_COLLECTOR_BPF_SUBSCRIPTION_H_
#define STEPSCOPE_COLLECTOR_BPF_SUBSCRIPTION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "collector/bpf/kernel_probes.h"
#include "collector/bpf/ring_reader.h"
#include "collector/bpf/watchpoints.h"
#include "model/event.h"

namespace stepscope {

inline Moment MomentOf(const record_header& header) {
  return {static_cast<int64_t>(header.time_ns), static_cast<int64_t>(header.cpu_ns),
          static_cast<int64_t>(header.blocked_ns)};
}

// One attachment's share of the kernel probes: its threads, its ring and its sampling event.
// Used by one thread at a time.
class Subscription {
 public:
  // A recorded thread, as seen from outside it.
  struct ThreadView {
    ThreadId id;
    uint32_t slot = 0;
    Moment now;
    int64_t since_ns = 0;  // When it last came on or left the CPU.
    bool on_cpu = false;
    bool wait_has_stack = false;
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

  // With `wake_on_tasks`, ring_fd() signals each fork, exec and exit at once.
  static absl::StatusOr<std::unique_ptr<Subscription>> Create(
      const std::shared_ptr<KernelProbes>& kernel, const SamplingEvent& event, bool wake_on_tasks);
  ~Subscription();

  // Starts recording a process, its descendants, and all that they start from now on.
  absl::Status Enrol(int pid);
  // Stops new records. Those in the ring can still be read.
  void Withdraw();

  RingReader& ring() { return *ring_; }
  int ring_fd() const { return ring_fd_.get(); }
  const KernelFeatures& features() const { return kernel_->features(); }

  // The losses since the last call.
  std::vector<Gap> TakeGaps();

  // Nothing if the slot no longer holds that thread, or the thread is no longer this attachment's.
  std::optional<ThreadView> View(uint32_t slot, int32_t tid) const;
  // The threads that left the CPU before `time_ns` and have not come back.
  std::vector<ThreadView> WaitingSince(int64_t time_ns) const;
  // Leaves out threads that run before their stack has been read.
  std::vector<Snapshot> TakeSnapshots(std::span<const uint32_t> slots,
                                      const SnapshotReader& read_more);

  // A word that tells the BPF programs of an interpreter. Nothing if they know too many already.
  std::optional<uint64_t> DescribePython(uint64_t runtime, const python_layout& layout);
  // Has a thread's Python frames read, and those of threads that it starts. Zero stops that.
  void ReadPythonOf(uint32_t slot, int32_t tid, uint64_t description);
  // Zero if the slot no longer holds that thread.
  uint64_t ThreadPointerOf(uint32_t slot, int32_t tid) const;

  // Each hit is a RECORD_WATCH, until the descriptor is closed. See OpenWatchpoint.
  absl::StatusOr<UniqueFd> Watch(int32_t tid, const Watchpoint& watchpoint);

  // Sets uprobes in a process, until the descriptors are closed. `live_tid` is the main thread if
  // that is alive; the probes may stop firing when it exits.
  absl::StatusOr<std::vector<UniqueFd>> Arm(int file_fd, int pid, int live_tid,
                                            std::span<const ProbeSite> sites);

 private:
  Subscription(std::shared_ptr<KernelProbes> kernel, uint32_t id)
      : kernel_(std::move(kernel)), id_(id) {}
  absl::Status OpenRing(size_t bytes);
  // Whichever of this attachment's threads has the slot now.
  std::optional<ThreadView> ViewSlot(uint32_t slot) const;

  std::shared_ptr<KernelProbes> kernel_;
  const uint32_t id_;
  std::shared_ptr<KernelProbes::Sampler> sampler_;
  UniqueFd ring_fd_;
  SharedMapping consumer_page_;
  SharedMapping producer_pages_;
  std::unique_ptr<RingReader> ring_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_BPF_SUBSCRIPTION_H_
