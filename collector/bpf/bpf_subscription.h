#ifndef STEPSCOPE_COLLECTOR_BPF_BPF_SUBSCRIPTION_H_
#define STEPSCOPE_COLLECTOR_BPF_BPF_SUBSCRIPTION_H_

#include <memory>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "collector/bpf/kernel_probes.h"
#include "collector/bpf/ring_reader.h"
#include "collector/feed/subscription.h"

namespace stepscope {

// One attachment's share of the kernel probes: its threads, its ring and its sampling event.
class BpfSubscription final : public Subscription {
 public:
  struct Options {
    SamplingEvent event;
    bool urgent = false;      // descriptors() signal each fork, exec, exit and mapping at once.
    bool restricted = false;  // A thread that execs a privileged program is dropped.
  };

  static absl::StatusOr<std::unique_ptr<Subscription>> Create(
      const std::shared_ptr<KernelProbes>& kernel, const Options& options);
  ~BpfSubscription() override;

  absl::Status Enrol(int pid) override;
  void Drop(uint32_t slot, int32_t tid) override;
  void Withdraw() override;
  absl::Status ChangeRate(const SamplingEvent& event, int64_t wait_interval_ns) override;

  const KernelFeatures& features() const override { return kernel_->features(); }
  std::function<std::string(uint64_t)> kernel_namer() const override { return kernel_->Namer(); }
  size_t ring_bytes() const override { return kernel_->attachment(id_).ring_bytes; }
  std::vector<int> descriptors() const override;

  std::vector<SidebandRecord> BeginRound() override;
  std::optional<std::span<const uint8_t>> Next() override { return ring_->Next(); }
  bool round_complete() const override { return ring_->round_complete(); }
  std::vector<Gap> TakeGaps() override;

  std::optional<ThreadView> View(uint32_t slot, int32_t tid) const override;
  std::vector<ThreadView> WaitingSince(int64_t time_ns) override;
  std::vector<Snapshot> TakeSnapshots(std::span<const uint32_t> slots,
                                      const SnapshotReader& read_more) override;

  std::optional<uint64_t> DescribePython(uint64_t runtime, const python_layout& layout) override;
  void ReadPythonOf(uint32_t slot, int32_t tid, uint64_t description) override;
  uint64_t ThreadPointerOf(uint32_t slot, int32_t tid) override;

  void ReadCountersOf(int32_t tid, const counter_paths& paths) override;
  absl::StatusOr<WatchEvent> Watch(const ThreadId& thread, const Watchpoint& watchpoint) override;
  absl::StatusOr<std::vector<UniqueFd>> Arm(int file_fd, int pid, int live_tid,
                                            std::span<const ProbeSite> sites) override;

 private:
  BpfSubscription(std::shared_ptr<KernelProbes> kernel, uint32_t id)
      : kernel_(std::move(kernel)), id_(id) {}
  absl::Status OpenRing(size_t bytes);
  // Whichever of this attachment's threads has the slot now.
  std::optional<ThreadView> ViewSlot(uint32_t slot) const;

  std::shared_ptr<KernelProbes> kernel_;
  const uint32_t id_;
  std::shared_ptr<KernelProbes::Sampler> sampler_;
  Sideband sideband_;
  UniqueFd ring_fd_;
  SharedMapping consumer_page_;
  SharedMapping producer_pages_;
  std::unique_ptr<RingReader> ring_;
  absl::flat_hash_set<int32_t> counted_tids_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_BPF_BPF_SUBSCRIPTION_H_
