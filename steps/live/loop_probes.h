#ifndef STEPSCOPE_STEPS_LIVE_LOOP_PROBES_H_
#define STEPSCOPE_STEPS_LIVE_LOOP_PROBES_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/clock.h"
#include "base/token_bucket.h"
#include "collector/observer_context.h"
#include "steps/discovery/target.h"
#include "steps/live/site.h"
#include "steps/native/link_closer.h"
#include "steps/native/probe_set.h"

namespace stepscope {

// Arms the probes that discovery asks for, and bounds what they cost. Each has a grant of hits,
// which is topped up at a rate that the job cannot feel. The kernel turns a debug register off when
// its grant is used up, so no loop can be slowed for longer, however fast it is.
class LoopProbes {
 public:
  struct Hit {
    ProbeId probe = 0;
    SiteId head_of = 0;  // For native code and for calls, the site whose head it is at.
  };

  static bool IsWatchpoint(ProbeId probe);

  // `changed` is called only from OnIdle and the calls for hits.
  LoopProbes(const ObserverContext& context, std::function<void(const ProbeChange&)> changed)
      : context_(context), changed_(std::move(changed)) {}

  std::vector<ProbeId> LandmarksOf(const TargetProcess& process, int32_t tid, SiteId id,
                                   const Site& site);
  void Set(const TargetProcess& process, int32_t tid, std::span<const ProbeRequest> requests);

  // These two give nothing for a probe that is not theirs.
  std::optional<Hit> OnWatch(int32_t tid, uint64_t address, int64_t time_ns);
  std::optional<Hit> OnProbe(const TargetProcess& process, const probe_record& record);
  void OnCpuTime(int64_t cpu_ns);
  // Returns by when it wants to be called again.
  int64_t OnIdle(int64_t now_ns);
  void OnThreadEnd(int32_t tid);
  bool HasTrapAt(const TargetProcess& process, uint64_t address) const;
  void RemoveAll();

 private:
  // How to arm a probe that LandmarksOf has given.
  struct Recipe {
    Watchpoint watchpoint;
    SiteId head_of = 0;
    NativeFunctionPtr uprobe_in;  // If set, a uprobe at this address of its module.
    uint64_t uprobe_address = 0;
  };
  struct TopUp {
    int64_t granted_before = 0;
    int64_t time_ns = 0;
  };
  struct Armed {
    const TargetProcess* process = nullptr;
    Recipe recipe;
    DebugRegisters::LeasePtr lease;
    std::shared_ptr<ProbeSet> uprobe;  // All threads of a process share it.
    bool is_trial = false;
    int64_t asked_ns = 0;
    int64_t since_ns = 0;
    int64_t removed_ns = 0;  // It stays known for the hits that are still in the ring.
    int64_t hits = 0;
    int64_t granted = 0;
    int64_t granted_ns = 0;
    std::deque<TopUp> top_ups;  // Those that its hits have not reached yet.
  };
  using Key = std::pair<int32_t, ProbeId>;

  std::vector<ProbeId> NativeLandmarks(const TargetProcess& process, SiteId id, const Site& site);
  bool Arm(const TargetProcess& process, int32_t tid, ProbeId probe, Armed& armed);
  std::shared_ptr<ProbeSet> UprobeFor(const TargetProcess& process, ProbeId probe,
                                      const Recipe& recipe);
  bool IsAllowed(const Armed& armed, int64_t now_ns) const;
  Hit Count(const Key& key, Armed& armed, int64_t time_ns);
  void Remove(const Key& key, Armed& armed, int64_t time_ns);

  const ObserverContext context_;
  const std::function<void(const ProbeChange&)> changed_;
  LinkCloser closer_;
  absl::flat_hash_map<ProbeId, Recipe> recipes_;
  std::map<Key, Armed> armed_;
  std::vector<ProbeChange> changes_;
  bool has_breakpoints_ = true;
  // Trials together take a tenth of a percent of the target's time, after 25 ms.
  TokenBucket trial_hits_{3000, 10 * kMillisecond};
  // A pool of a hundred idle workers must not cost a hundred times what one busy thread may. So all
  // probes together get 2,000 hits a second, and more for the CPU time that the job uses.
  TokenBucket job_hits_{10'000, kSecond / 2000};
  int64_t unspent_cpu_ns_ = 0;
  int64_t idle_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_LIVE_LOOP_PROBES_H_
