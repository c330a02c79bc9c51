#include "steps/native/native_steps.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "steps/native/fiber_calls.h"
#include "steps/native/probe_set.h"
#include "steps/native/sampled_calls.h"
#include "steps/native/step_finder.h"
#include "steps/native/thread_stack.h"

namespace stepscope {
namespace {

// Beyond this many probe groups in a process, tail calls from further callers get sampled ends.
constexpr size_t kMaxGroups = 128;

uint32_t SeriesOf(std::span<const StepFunctionPtr> functions) {
  uint32_t mask = 0;
  for (const StepFunctionPtr& function : functions) mask |= 1U << function->series;
  return mask;
}

class NativeSteps final : public BoundarySource {
 public:
  NativeSteps(std::vector<StepSpec> specs, const ObserverContext& context, PinnedLoops* loops)
      : finder_(std::move(specs)),
        subscription_(context.subscription),
        loops_(loops),
        output_(context.output) {}

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override {
    const auto parent = trackers_.find(thread.creator.pid == process.pid ? 0 : thread.creator.tid);
    Trackers trackers = parent == trackers_.end()
                            ? Trackers{CallTracker(thread.at), SampledCalls(thread.at)}
                            : Trackers{parent->second.probed.Forked(thread.at),
                                       parent->second.sampled.Forked(thread.at)};
    trackers_.insert_or_assign(thread.tid, std::move(trackers));
  }

  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override {
    const int32_t tid = end.thread.tid;
    if (auto tracker = trackers_.extract(tid);
        tracker && end.cause == ThreadEndCause::kExit && end.wait_status == 0) {
      tracker.mapped().probed.OnCleanExit(end.at, ContextFor(process, tid));
    }
    const auto found = processes_.find(process.pid);
    if (found == processes_.end()) return;
    if (process.thread_slots.empty()) {
      processes_.erase(found);
    } else if (Probed& probed = found->second; probed.probes.bound_tid() == tid) {
      const int64_t from_ns = MonotonicNow();
      const absl::Status status = probed.probes.Rebind(process);
      if (status.ok() && !probed.functions.empty()) {
        NoteBlind(process, probed, from_ns, /*at_attach=*/false);
      } else if (absl::IsAborted(status)) {
        NoteSampled(probed.functions, status.message());
        SwitchToSamples(probed, UINT32_MAX);
      }
    }
  }

  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override {
    if (const auto tracker = trackers_.find(tid); tracker != trackers_.end()) {
      const CallTracker::Context& context = ContextFor(process, tid);
      tracker->second.probed.OnExec(at, context);
      tracker->second.sampled.OnExec(at, context.emit);
      std::exchange(tracker->second.fibers, {})
          .ForEach(fiber_context_, [&](CallTracker& calls, const CallTracker::Context& own) {
            calls.OnExec(at, own);
          });
      tracker->second.stack = {};
    }
  }

  void OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                    std::span<const ModulePtr> expected) override {
    if (process.borrows_memory) return;
    std::vector<ModulePtr> modules(expected.begin(), expected.end());
    for (const CodeRegion& region : process.space.regions()) {
      if (region.module != nullptr) modules.push_back(region.module);
    }
    // A process without step functions does not need its exceptions watched either.
    const auto has_steps = [&](const ModulePtr& module) {
      return !finder_.PlanFor(module, *process.rights)->functions.empty();
    };
    const auto handlers = std::ranges::stable_partition(modules, has_steps);
    if (handlers.size() == modules.size()) return;

    Probed& probed = ProbedFor(process);
    bool armed_steps = false;
    for (const ModulePtr& module : modules) {
      const std::shared_ptr<const ProbePlan> plan = finder_.PlanFor(module, *process.rights);
      if (plan->sites.empty() || !probed.planned_modules.insert(module->id()).second) continue;
      const absl::Status status = probed.probes.Add(process, module, plan);
      finder_.NoteArmed(*plan);
      if (absl::IsAborted(status)) NoteSampled(plan->functions, status.message());
      for (const StepFunctionPtr& function : plan->functions) {
        const bool has_probes = !absl::IsAborted(status) && !probed.IsRemoved(function);
        (has_probes ? probed.functions : probed.sampled_functions).push_back(function);
        armed_steps |= has_probes;
      }
    }
    if (change == CodeChange::kFoundAtAttach) probed.sampled_since_ns = MonotonicNow();
    if (armed_steps && change != CodeChange::kAboutToLaunch) {
      NoteBlind(process, probed, time_ns, change == CodeChange::kFoundAtAttach);
    }
  }

  uint32_t OnProbe(const TargetProcess& process, const probe_record& record) override {
    const auto probed = processes_.find(process.pid);
    const auto tracker = trackers_.find(record.header.tid);
    if (probed == processes_.end() || tracker == trackers_.end()) return 0;
    const Moment at = MomentOf(record.header);
    const ProbePlan::Site* site = probed->second.probes.SiteOf(record.tag, at.time_ns);
    if (site == nullptr) return 0;
    ProbePlan::Site remainder;
    if (probed->second.probes.removed_series() != 0) {
      const auto is_removed = std::bind_front(&Probed::IsRemoved, &probed->second);
      site = &(remainder = *site);
      std::erase_if(remainder.enters, is_removed);
      std::erase_if(remainder.returns_from, is_removed);
    }
    const CallTracker::Hit hit{.at = at,
                               .pc = record.pc,
                               .sp = record.sp,
                               .stack_word = record.stack_word,
                               .enters = site->enters,
                               .returns_from = site->returns_from,
                               .catches = site->catches};
    const CallTracker::Context& context = ContextFor(process, record.header.tid);
    if (IsOwnStack(process, record.header, tracker->second, record.sp)) {
      tracker->second.fibers.OnOwnStack(at, at, fiber_context_);
      tracker->second.probed.OnHit(hit, context);
    } else {
      tracker->second.fibers.OnHit(hit, fiber_context_);
    }
    if (std::ranges::any_of(site->enters, &StepFunction::may_jump_out)) {
      ProbeCaller(process, probed->second, record.stack_word);
    }
    return SeriesOf(site->enters) | SeriesOf(site->returns_from);
  }

  void OnStack(const TargetProcess& process, int32_t tid, const StackObservation& seen) override {
    const auto probed = processes_.find(process.pid);
    const auto tracker = trackers_.find(tid);
    if (tracker == trackers_.end()) return;
    const CallTracker::Context& context = ContextFor(process, tid);
    if (probed != processes_.end() && !probed->second.functions.empty() &&
        !seen.stack->frames.empty()) {
      if (!seen.stack->in_signal_handler &&
          !IsOwnStack(process, seen.record->header, tracker->second, seen.stack->frames[0].sp))
        return tracker->second.fibers.OnStack(seen, fiber_context_);
      tracker->second.fibers.OnOwnStack(seen.from, seen.to, fiber_context_);
    }
    if (probed == processes_.end()) {
      tracker->second.probed.OnStack(seen, {}, context);
      tracker->second.sampled.OnStack(seen, {}, 0, context.emit);
    } else {
      if (!IsInTrapOfCatch(probed->second, *seen.stack))
        tracker->second.probed.OnStack(seen, probed->second.functions, context);
      tracker->second.sampled.OnStack(seen, probed->second.sampled_functions,
                                      probed->second.sampled_since_ns, context.emit);
    }
    for (const uint64_t return_address : tracker->second.probed.TakeAdoptedCallers()) {
      ProbeCaller(process, ProbedFor(process), return_address);
    }
  }

  void OnWaitEnd(int32_t tid, const Sample& wait) override {
    if (const auto tracker = trackers_.find(tid); tracker != trackers_.end())
      tracker->second.sampled.OnWaitEnd(wait.end());
  }

  void OnLoss(const Gap& gap) override {
    if (gap.lost_other == 0) return;
    for (auto& [pid, probed] : processes_) probed.blind = {gap.start_ns, gap.end_ns};
  }

  void UseSamplesFor(uint32_t series) override {
    sampled_series_ |= 1U << series;
    for (auto& [pid, probed] : processes_) SwitchToSamples(probed, 1U << series);
  }

  bool HasTrapAt(const TargetProcess& process, uint64_t address) const override {
    return ProbedSince(process, address) != INT64_MAX;
  }
  uint32_t FoundSeries() const override { return finder_.armed_series(); }
  std::string Explain(const StepSpec& spec) const override { return finder_.Explain(spec); }

  void Finish() override {
    for (Notice& notice : finder_.Caveats()) output_->Add(std::move(notice));
    processes_.clear();
    closer_.reset();
  }

 private:
  struct Trackers {
    CallTracker probed;
    SampledCalls sampled;
    FiberCalls fibers;
    ThreadStack stack;
  };

  struct Probed {
    Probed(const TargetProcess* process, Subscription* subscription, LinkCloser* closer)
        : target(process), probes(subscription, closer) {}

    bool IsRemoved(const StepFunctionPtr& function) const {
      return (probes.removed_series() >> function->series & 1) != 0;
    }

    const TargetProcess* target;
    ProbeSet probes;
    absl::flat_hash_set<uint64_t> planned_modules;
    absl::flat_hash_set<std::pair<uint64_t, uint64_t>> tried_callers;  // By module and address.
    std::vector<StepFunctionPtr> functions;
    BlindSpan blind;
    std::vector<StepFunctionPtr> sampled_functions;  // Those without probes.
    int64_t sampled_since_ns = 0;
  };

  Probed& ProbedFor(const TargetProcess& process) {
    const auto [entry, is_new] =
        processes_.try_emplace(process.pid, &process, subscription_, closer_.get());
    if (is_new) entry->second.probes.Remove(process, sampled_series_).IgnoreError();
    return entry->second;
  }

  // Such a stack shows only that a step has gone. The hit that follows says that it has thrown.
  static bool IsInTrapOfCatch(const Probed& probed, const NativeStack& stack) {
    const CodeRegion* region = stack.frames.empty() ? nullptr : stack.frames[0].region;
    if (region == nullptr || region->module == nullptr) return false;
    const uint64_t address = stack.frames[0].address - region->bias;
    return probed.probes.CatchesAt(region->module->id(), address) ||
           probed.probes.CatchesAt(region->module->id(), address - kBreakpointSize);
  }

  bool IsOwnStack(const TargetProcess& process, const record_header& header, Trackers& trackers,
                  uint64_t sp) {
    return trackers.stack.Holds(process, header.tid,
                                subscription_->ThreadPointerOf(header.slot, header.tid), sp);
  }

  void SwitchToSamples(Probed& probed, uint32_t series_mask) {
    probed.probes.Remove(*probed.target, series_mask).IgnoreError();
    std::erase_if(probed.functions, [&](const StepFunctionPtr& function) {
      if (probed.IsRemoved(function)) probed.sampled_functions.push_back(function);
      return probed.IsRemoved(function);
    });
    probed.sampled_since_ns = MonotonicNow();
    for (const auto& [tid, slot] : probed.target->thread_slots) {
      if (const auto tracker = trackers_.find(tid); tracker != trackers_.end()) {
        tracker->second.probed.Abandon(series_mask, ContextFor(*probed.target, tid));
        tracker->second.fibers.ForEach(fiber_context_,
                                       [&](CallTracker& calls, const CallTracker::Context& own) {
                                         calls.Abandon(series_mask, own);
                                       });
      }
    }
  }

  void NoteSampled(std::span<const StepFunctionPtr> functions, absl::string_view reason) {
    const uint32_t unnoted = SeriesOf(functions) & ~noted_series_;
    noted_series_ |= unnoted;
    for (const StepSpec& spec : finder_.specs()) {
      if ((unnoted >> spec.series & 1) == 0) continue;
      output_->Add(Notice{.code = Notice::Code::kNoProbes,
                          .subject = spec.AsFlag(),
                          .detail = std::string(reason)});
    }
  }

  void NoteBlind(const TargetProcess& process, Probed& probed, int64_t from_ns, bool at_attach) {
    const int64_t now = MonotonicNow();
    if (from_ns > probed.blind.until_ns)
      probed.blind = {.from_ns = from_ns, .at_attach = at_attach};
    probed.blind.until_ns = now;
    if (at_attach) return;
    output_->Add(Gap{.cause = Gap::Cause::kProbesNotArmed,
                     .start_ns = from_ns,
                     .end_ns = now,
                     .pid = process.pid});
  }

  int64_t ProbedSince(const TargetProcess& process, uint64_t address) const {
    const auto probed = processes_.find(process.pid);
    const CodeRegion* region = process.space.Find(address);
    if (probed == processes_.end() || region == nullptr || region->module == nullptr)
      return INT64_MAX;
    return probed->second.probes.ProbedSince(region->module->id(), address - region->bias);
  }

  // Sets a probe where a call will come back to.
  void ProbeCaller(const TargetProcess& process, Probed& probed, uint64_t return_address) {
    const CodeRegion* region = process.space.Find(return_address);
    if (region == nullptr || region->module == nullptr || region->module->file() == nullptr) return;
    const uint64_t address = return_address - region->bias;
    if (probed.probes.size() >= kMaxGroups ||
        !probed.tried_callers.emplace(region->module->id(), address).second ||
        HasTrapAt(process, return_address)) {
      return;
    }
    ProbePlan plan{.has_given_sites = true};
    plan.AddCaller(*region->module, address);
    if (plan.sites.empty()) return;
    // Without this probe the step's end is sampled, and is marked so.
    probed.probes.Add(process, region->module, std::make_shared<ProbePlan>(std::move(plan)))
        .IgnoreError();
  }

  // Valid until the next call.
  const CallTracker::Context& ContextFor(const TargetProcess& process, int32_t tid) {
    process_ = &process;
    tid_ = tid;
    const auto probed = processes_.find(process.pid);
    context_.blind = probed == processes_.end() ? BlindSpan() : probed->second.blind;
    return context_;
  }

  void Emit(StepMark mark, const StepFunction* function) {
    mark.thread = {process_->pid, tid_};
    if (function == nullptr) return output_->Add(std::move(mark));
    const ModulePtr& module = ProbedFor(*process_).probes.ModuleOf(function->module_id);
    if (mark.kind == StepMark::Kind::kArrival) {
      if (loops_ != nullptr && module != nullptr)
        loops_->OnNativeArrival(mark, module, function->entry);
      return output_->Add(std::move(mark));
    }
    scope_.Clear();
    scope_.end = StackEnd::kRoot;
    scope_.Add(module, function->entry);
    output_->Add(std::move(mark), scope_);
  }

  StepFinder finder_;
  Subscription* subscription_;
  PinnedLoops* loops_;
  RawEvents* output_;
  std::unique_ptr<LinkCloser> closer_ = std::make_unique<LinkCloser>();
  absl::node_hash_map<int32_t, Probed> processes_;
  absl::flat_hash_map<int32_t, Trackers> trackers_;
  uint32_t sampled_series_ = 0;
  uint32_t noted_series_ = 0;

  const TargetProcess* process_ = nullptr;
  int32_t tid_ = 0;
  RawStack scope_;
  CallTracker::Context context_{
      .probed_since = [this](uint64_t address) { return ProbedSince(*process_, address); },
      .emit = [this](StepMark mark,
                     const StepFunction* function) { Emit(std::move(mark), function); }};
  // Far above those of tasks and greenlets.
  uint64_t next_track_ = 100'000 * kFirstTrack;
  FiberCalls::Context fiber_context_{context_, &next_track_, [this](TrackSwitch change) {
                                       change.thread = {process_->pid, tid_};
                                       output_->Add(std::move(change));
                                     }};
};

}  // namespace

std::unique_ptr<BoundarySource> MakeNativeSteps(std::vector<StepSpec> specs,
                                                const ObserverContext& context,
                                                PinnedLoops* loops) {
  return std::make_unique<NativeSteps>(std::move(specs), context, loops);
}

}  // namespace stepscope
