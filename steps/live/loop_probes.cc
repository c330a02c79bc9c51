#include "steps/live/loop_probes.h"

#include <algorithm>

#include "base/clock.h"

namespace stepscope {
namespace {

// Above any address.
constexpr ProbeId kWatchpointBit = ProbeId{1} << 63;
constexpr ProbeId kUprobeBit = ProbeId{1} << 62;
constexpr size_t kMaxRecipes = 4096;

// At up to 6 us a hit, a probe takes 1.5 ms at once and then 0.4% of its thread at most.
constexpr int64_t kGrant = 256;
constexpr int64_t kNsForAHit = kSecond / 600;
// Setting a probe costs as much as this many hits.
constexpr int64_t kHitsOfArming = 8;
// The kernel does not count a uprobe's hits down, so a new one is looked at often.
constexpr int64_t kYoungUprobeNs = 10 * kMillisecond;
constexpr int64_t kYoungUprobeCheckNs = kMillisecond;
constexpr int64_t kProbeCheckNs = 20 * kMillisecond;
constexpr int64_t kInTheRingNs = 500 * kMillisecond;

}  // namespace

bool LoopProbes::IsWatchpoint(ProbeId probe) { return (probe & kWatchpointBit) != 0; }

std::vector<ProbeId> LoopProbes::LandmarksOf(const TargetProcess& process, int32_t tid, SiteId id,
                                             const Site& site) {
  if (recipes_.size() >= kMaxRecipes) recipes_.clear();
  if (site.managed == nullptr) return NativeLandmarks(process, id, site);
  // Without BPF a hit brings no stack, which would say where in the pass it is.
  if (!context_.subscription->features().bpf) return {};
  std::vector<ProbeId> probes;
  for (const Watchpoint& place : context_.python->LandmarksOf(
           {process.pid, tid}, *site.managed,
           site.loop == nullptr ? std::nullopt : std::optional(site.loop->head))) {
    probes.push_back(place.address | (place.executes ? 0 : kWatchpointBit));
    recipes_[probes.back()] = {place, !place.executes && site.loop == nullptr ? id : 0};
  }
  return probes;
}

// A breakpoint is cheaper than a uprobe and changes nothing in the target, but it slows the code
// around it. That does not matter if the code is the loop's own: a fast loop soon uses up its
// grant.
std::vector<ProbeId> LoopProbes::NativeLandmarks(const TargetProcess& process, SiteId id,
                                                 const Site& site) {
  const ModulePtr module = site.native->module.lock();
  const auto region = std::ranges::find_if(process.space.regions(), [&](const CodeRegion& one) {
    return module != nullptr && one.module == module &&
           one.Contains(site.head_address() + one.bias);
  });
  if (region == process.space.regions().end()) return {};
  const uint64_t address = site.head_address() + region->bias;
  const bool is_busy_itself = site.own_samples > 0;
  const bool breaks =
      has_breakpoints_ && (is_busy_itself || !context_.registers->IsHot(process.pid, address)) &&
      context_.registers->Allows(process.pid, DebugRegisters::Use::kBreakpoint, MonotonicNow());
  if (breaks) {
    recipes_[address] = {{.address = address, .executes = true}, id};
    return {address};
  }
  if (!context_.subscription->features().uprobes) return {};
  recipes_[address | kUprobeBit] = {{}, id, site.native, site.head_address()};
  return {address | kUprobeBit};
}

void LoopProbes::Set(const TargetProcess& process, int32_t tid,
                     std::span<const ProbeRequest> requests) {
  for (auto one = armed_.lower_bound({tid, 0}); one != armed_.end() && one->first.first == tid;
       ++one) {
    if (std::ranges::count(requests, one->first.second, &ProbeRequest::probe) == 0)
      Remove(one->first, one->second, MonotonicNow());
  }
  for (const ProbeRequest& request : requests) {
    Armed& armed = armed_[{tid, request.probe}];
    if (armed.since_ns != 0 && armed.removed_ns == 0) {
      armed.is_trial = request.is_trial;
      continue;
    }
    // Any other is a native function that discovery has seen being called.
    const auto known = recipes_.find(request.probe);
    const Recipe recipe = known != recipes_.end() ? known->second
                          : armed.process != nullptr
                              ? armed.recipe
                              : Recipe{{.address = request.probe, .executes = true}};
    armed = {.process = &process,
             .recipe = recipe,
             .is_trial = request.is_trial,
             .asked_ns = MonotonicNow(),
             .granted = kGrant};
    const bool is_armed = Arm(process, tid, request.probe, armed);
    armed.since_ns = armed.granted_ns = MonotonicNow();
    if (!is_armed) armed.removed_ns = armed.since_ns;
    changes_.push_back({tid, request.probe, armed.since_ns, is_armed});
  }
}

bool LoopProbes::Arm(const TargetProcess& process, int32_t tid, ProbeId probe, Armed& armed) {
  const int64_t now_ns = MonotonicNow();
  const bool needs_stack = armed.recipe.head_of == 0;
  if (process.borrows_memory || (needs_stack && !context_.subscription->features().bpf) ||
      !IsAllowed(armed, now_ns) || job_hits_.IsEmpty(now_ns) ||
      (armed.is_trial && !trial_hits_.Take(kHitsOfArming, now_ns))) {
    return false;
  }
  if (armed.recipe.uprobe_in != nullptr) {
    armed.uprobe = UprobeFor(process, probe, armed.recipe);
    return armed.uprobe != nullptr;
  }
  Watchpoint watchpoint = armed.recipe.watchpoint;
  watchpoint.limited = true;
  absl::StatusOr<DebugRegisters::LeasePtr> lease =
      context_.registers->Arm(process, tid, watchpoint);
  // A debugger may hold them all, or a hypervisor hide them.
  if (watchpoint.executes && !needs_stack)
    has_breakpoints_ = lease.ok() || absl::IsNotFound(lease.status());
  if (!lease.ok() || !(*lease)->Grant(kGrant)) return false;
  armed.lease = *std::move(lease);
  return true;
}

std::shared_ptr<ProbeSet> LoopProbes::UprobeFor(const TargetProcess& process, ProbeId probe,
                                                const Recipe& recipe) {
  for (const auto& [key, other] : armed_) {
    if (key.second == probe && other.process == &process && other.uprobe != nullptr)
      return other.uprobe;
  }
  const ModulePtr module = recipe.uprobe_in->module.lock();
  if (module == nullptr) return nullptr;
  const StepSpec spec{.is_loop = true, .file = module->path(), .address = recipe.uprobe_address};
  auto plan = std::make_shared<ProbePlan>(PlanProbes(*module, {&spec, 1}));
  // It is the head of a loop in the file's own code.
  plan->has_given_sites = plan->has_foreign_symbols = false;
  auto uprobe = std::make_shared<ProbeSet>(context_.subscription, &closer_);
  return !plan->functions.empty() && uprobe->Add(process, module, plan).ok() ? uprobe : nullptr;
}

bool LoopProbes::IsAllowed(const Armed& armed, int64_t now_ns) const {
  using Use = DebugRegisters::Use;
  return armed.recipe.uprobe_in != nullptr ||
         context_.registers->Allows(
             armed.process->pid,
             armed.recipe.watchpoint.executes ? Use::kBreakpoint : Use::kOptionalWatchpoint,
             now_ns);
}

std::optional<LoopProbes::Hit> LoopProbes::OnWatch(int32_t tid, uint64_t address, int64_t time_ns) {
  for (const ProbeId probe : {address, address | kWatchpointBit}) {
    if (const auto armed = armed_.find({tid, probe}); armed != armed_.end())
      return Count(armed->first, armed->second, time_ns);
  }
  return std::nullopt;
}

std::optional<LoopProbes::Hit> LoopProbes::OnProbe(const TargetProcess& process,
                                                   const probe_record& record) {
  const int64_t time_ns = MomentOf(record.header).time_ns;
  std::pair<const Key, Armed>* found = nullptr;
  for (auto& one : armed_) {
    const Armed& armed = one.second;
    const ProbePlan::Site* site = armed.process == &process && armed.uprobe != nullptr
                                      ? armed.uprobe->SiteOf(record.tag, time_ns)
                                      : nullptr;
    if (site != nullptr && !site->enters.empty() &&
        (found == nullptr || one.first.first == record.header.tid))
      found = &one;
  }
  // The hit of a thread that has not asked for it is charged to one that has.
  if (found == nullptr) return std::nullopt;
  return Count(found->first, found->second, time_ns);
}

LoopProbes::Hit LoopProbes::Count(const Key& key, Armed& armed, int64_t time_ns) {
  const Hit hit{key.second, armed.recipe.head_of};
  if (time_ns < armed.asked_ns) return hit;
  ++armed.hits;
  job_hits_.Take(1, time_ns);
  if (armed.is_trial) trial_hits_.Take(1, time_ns);
  // The grant may have run out before its top-up came.
  bool has_run_out = armed.hits == armed.granted;
  if (!armed.top_ups.empty() && armed.hits == armed.top_ups.front().granted_before) {
    has_run_out = time_ns < armed.top_ups.front().time_ns;
    armed.top_ups.pop_front();
  }
  if (has_run_out) {
    // A register that was removed later has missed hits all the same.
    changed_({key.first, key.second, time_ns, /*armed=*/false});
    armed.removed_ns = time_ns;
    armed.lease = nullptr;
    armed.uprobe = nullptr;
  }
  return hit;
}

void LoopProbes::Remove(const Key& key, Armed& armed, int64_t time_ns) {
  if (armed.removed_ns != 0) return;
  armed.removed_ns = time_ns;
  armed.lease = nullptr;
  // A uprobe's hits are known only through it, so those still in the ring are lost.
  if (std::exchange(armed.uprobe, nullptr) != nullptr) time_ns = std::min(time_ns, idle_ns_);
  changes_.push_back({key.first, key.second, time_ns, /*armed=*/false});
}

void LoopProbes::OnCpuTime(int64_t cpu_ns) {
  unspent_cpu_ns_ += cpu_ns;
  job_hits_.Give(unspent_cpu_ns_ / kNsForAHit);
  unspent_cpu_ns_ %= kNsForAHit;
}

int64_t LoopProbes::OnIdle(int64_t now_ns) {
  std::erase_if(armed_, [now_ns](const auto& one) {
    return one.second.removed_ns != 0 && now_ns - one.second.removed_ns > kInTheRingNs;
  });
  int64_t due_ns = INT64_MAX;
  for (auto& [key, armed] : armed_) {
    if (!IsAllowed(armed, now_ns)) Remove(key, armed, now_ns);
    if (armed.removed_ns != 0) continue;
    const bool is_young = armed.uprobe != nullptr && now_ns - armed.since_ns < kYoungUprobeNs;
    // A settled register's grant outlasts the collector's longest sleep.
    if (armed.is_trial || armed.uprobe != nullptr)
      due_ns = std::min(due_ns, now_ns + (is_young ? kYoungUprobeCheckNs : kProbeCheckNs));
    const int64_t more =
        std::min((now_ns - armed.granted_ns) / kNsForAHit, armed.hits + kGrant - armed.granted);
    if (more < kGrant / 8 || job_hits_.IsEmpty(now_ns)) continue;
    if (armed.lease != nullptr) armed.lease->Grant(static_cast<int>(more));
    armed.granted_ns = MonotonicNow();
    armed.top_ups.push_back({std::exchange(armed.granted, armed.granted + more), armed.granted_ns});
  }
  idle_ns_ = now_ns;
  for (const ProbeChange& change : std::exchange(changes_, {})) changed_(change);
  return due_ns;
}

void LoopProbes::OnThreadEnd(int32_t tid) {
  for (auto& [key, armed] : armed_) {
    // The kernel ties a uprobe to one thread.
    if (armed.uprobe != nullptr && armed.uprobe->bound_tid() == tid)
      Remove(key, armed, MonotonicNow());
  }
  armed_.erase(armed_.lower_bound({tid, 0}), armed_.upper_bound({tid, UINT64_MAX}));
}

bool LoopProbes::HasTrapAt(const TargetProcess& process, uint64_t address) const {
  const CodeRegion* region = process.space.Find(address);
  return region != nullptr && region->module != nullptr &&
         std::ranges::any_of(armed_, [&](const auto& one) {
           const Armed& armed = one.second;
           return armed.process == &process && armed.uprobe != nullptr &&
                  armed.uprobe->ProbedSince(region->module->id(), address - region->bias) !=
                      INT64_MAX;
         });
}

void LoopProbes::RemoveAll() { armed_.clear(); }

}  // namespace stepscope
