#ifndef STEPSCOPE_COLLECTOR_BPF_KERNEL_PROBES_H_
#define STEPSCOPE_COLLECTOR_BPF_KERNEL_PROBES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "collector/bpf/python_records.h"
#include "collector/feed/features.h"
#include "collector/perf/sampling_event.h"

struct programs;

namespace stepscope {

// The loaded BPF programs, which all of a process's attachments share. From the first subscription
// until their destruction they cost other processes a little at each context switch. Thread-safe.
class KernelProbes {
 public:
  // An error is a clause, without a remedy.
  static absl::StatusOr<std::shared_ptr<KernelProbes>> Load(KernelFeatures allowed);
  // Its error for an ordinary user.
  static constexpr char kLacksRights[] = "it needs root, or CAP_BPF and CAP_PERFMON";
  ~KernelProbes();

  const KernelFeatures& features() const { return features_; }

 private:
  friend class BpfSubscription;

  // One perf event on each CPU. Attachments with the same event and rate share it.
  struct Sampler {
    uint32_t id = 0;
    std::vector<UniqueFd> descriptors;
  };

  KernelProbes() = default;
  absl::Status Start(KernelFeatures allowed);

  // These five need `mutex_`.
  absl::Status HookIntoScheduler();
  // Nothing once the programs' table is full.
  std::optional<uint32_t> IndexOf(const python_layout& layout);
  absl::StatusOr<std::shared_ptr<Sampler>> SamplerFor(const SamplingEvent& event);
  // Runs the iterator over all tasks, and returns what it wrote.
  absl::StatusOr<std::string> Iterate(const iterator_request& request);
  uint32_t last_enrolled() const;

  // It does not keep the other programs loaded.
  std::function<std::string(uint64_t)> Namer() const;
  attachment_state& attachment(uint32_t id) const;
  std::span<thread_slot> used_slots() const;
  int rings_fd() const;
  int counters_fd() const;
  int probe_program_fd(bool multi) const;
  int watch_program_fd() const;

  programs* skeleton_ = nullptr;
  KernelFeatures features_;
  SharedMapping slots_;

  std::mutex mutex_;  // Guards all below, and the iterator.
  bool hooked_ = false;
  uint32_t attachments_in_use_ = 0;
  uint32_t next_sampler_id_ = 1;
  uint32_t layout_count_ = 0;
  std::map<std::pair<std::string, uint32_t>, std::weak_ptr<Sampler>> samplers_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_BPF_KERNEL_PROBES_H_
