#include "steps/python/python_steps.h"

#include <algorithm>
#include <cstring>

#include "absl/container/node_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "collector/perf/perf_open.h"
#include "collector/python/code_study.h"
#include "model/step.h"
#include "steps/python/process_step_codes.h"
#include "steps/python/python_tracker.h"
#include "steps/python/watch_set.h"

namespace stepscope {
namespace {

// Ten samples at the default rate. A smaller cost is mostly chance.
constexpr int64_t kSmallestToldCostNs = 100 * kMillisecond;

constexpr int64_t kLivenessCheckNs = 20 * kMillisecond;

class PythonSteps final : public BoundarySource {
 public:
  PythonSteps(std::vector<StepSpec> specs, const ObserverContext& context, PinnedLoops* loops,
              TrackSource* tracks)
      : finder_(std::move(specs)),
        delay_ns_(context.subscription->features().bpf ? 0 : kLatestOutsideReadNs),
        registers_(context.registers),
        stacks_(&context.python->stacks()),
        loops_(loops),
        tracks_(tracks),
        output_(context.output) {
    for (const StepSpec& spec : finder_.specs()) {
      if (spec.sampled) UseSamplesFor(spec.series);
      if (spec.only_where_seen) only_where_seen_ |= 1U << spec.series;
    }
  }

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override {
    const ThreadId id{process.pid, thread.tid};
    PythonTracker tracker(thread.at, thread.found_at_attach,
                          [this, id](StepMark mark, const StepCode* code) {
                            mark.thread = id;
                            Emit(std::move(mark), code);
                          });
    tracker.set_delay_ns(delay_ns_);
    const auto creator = trackers_.find(thread.creator.tid);
    const auto known = processes_.find(thread.creator.pid == 0 ? process.pid : thread.creator.pid);
    if (known != processes_.end() && known->first == process.pid) {
      if (const absl::Status status = known->second.watches.OnThreadStart(process, thread);
          !status.ok()) {
        known->second.failure = status;
        Arm(process, known->second);
      }
    } else if (known != processes_.end() && creator != trackers_.end()) {
      const Process& parent = known->second;
      Process& child = ProcessFor(process);
      child.codes.CopyFrom(parent.codes);
      tracker.InheritCalls(creator->second, child.codes.by_address());
    }
    trackers_.insert_or_assign(thread.tid, std::move(tracker));
  }

  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override {
    if (auto tracker = trackers_.extract(end.thread.tid)) tracker.mapped().OnEnd();
    const auto found = processes_.find(process.pid);
    if (found == processes_.end()) return;
    found->second.watches.OnThreadEnd(end.thread.tid);
    if (process.thread_slots.empty()) processes_.erase(found);
  }

  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override {
    if (const auto tracker = trackers_.find(tid); tracker != trackers_.end()) {
      tracker->second.OnExec(at);
    }
    processes_.erase(process.pid);
    OnCodeChange(process, CodeChange::kLoaded, at.time_ns, {});
  }

  void OnCodeChange(const TargetProcess& process, CodeChange /*change*/, int64_t /*time_ns*/,
                    std::span<const ModulePtr> /*expected*/) override {
    if (stacks_->processes().Find(process.pid) == nullptr) {
      processes_.erase(process.pid);
      return;
    }
    saw_python_ = true;
    ArmIfChanged(process, ProcessFor(process));
  }

  uint32_t OnWatch(const TargetProcess& process, std::span<const uint8_t> bytes) override {
    const PythonProcess* python = stacks_->processes().Find(process.pid);
    if (python == nullptr) return 0;
    const auto* record = reinterpret_cast<const python_record*>(bytes.data());
    const WatchHit hit = WatchHit::Of(*record);
    const uint32_t series = ProcessFor(process).series_by_address[hit.address];
    const Moment at = MomentOf(record->header);
    PythonStack& stack = stacks_->Decode(*python, bytes);
    if (record->new_frame != 0) {
      const StepCodes& codes = ProcessFor(process).codes.by_address();
      const auto found = codes.find(hit.address - python->interpreter->layout.code_bytecode);
      if (found == codes.end()) return series;
      AddNewFrame(*record, *found->second.back(), stack);
    }
    Look(*python, record->header.tid, at, at, stack, &hit);
    return series;
  }

  void OnStack(const TargetProcess& process, int32_t tid, const StackObservation& seen) override {
    const auto* stack = static_cast<const PythonStack*>(seen.managed);
    if (stack == nullptr) return;
    const PythonProcess& python = *stacks_->processes().Find(process.pid);
    // Taken before frames were being read, it does not show that there were none.
    if (stack->frames.empty() && seen.to.time_ns < python.read_since_ns) return;
    Look(python, tid, seen.from, seen.to, *stack, nullptr);
  }

  void OnWaitEnd(int32_t tid, const Sample& wait) override {
    if (const auto tracker = trackers_.find(tid); tracker != trackers_.end())
      tracker->second.OnWaitEnd(wait.end());
  }

  void OnLoss(const Gap& gap) override {
    if (gap.lost_other == 0) return;
    for (auto& [tid, tracker] : trackers_) tracker.OnHitsLost(gap.end_ns);
  }

  int64_t OnIdle(int64_t now_ns) override {
    const bool check_liveness = now_ns - liveness_checked_ns_ >= kLivenessCheckNs;
    if (check_liveness) liveness_checked_ns_ = now_ns;
    int64_t next_ns = INT64_MAX;
    for (auto& [pid, process] : processes_) {
      const PythonProcess* python = stacks_->processes().Find(pid);
      if (python == nullptr || python->target->borrows_memory) continue;
      if (check_liveness) process.codes.DropFreed(*python);
      next_ns = std::min(next_ns, process.codes.Search(*python, now_ns));
      if (IsTooCostly(pid, now_ns) != process.is_paused) Arm(*python->target, process);
      ArmIfChanged(*python->target, process);
      NoteCost(pid);
    }
    return next_ns;
  }

  void UseSamplesFor(uint32_t series) override {
    sampled_series_ |= 1U << series;
    noted_series_ |= 1U << series;
    for (auto& [pid, process] : processes_) {
      const PythonProcess* python = stacks_->processes().Find(pid);
      if (python != nullptr && !python->target->borrows_memory) Arm(*python->target, process);
    }
  }

  uint32_t FoundSeries() const override { return finder_.found_series(); }

  std::string Explain(const StepSpec& spec) const override {
    if (!spec.MayBePython()) return "";
    if (saw_python_) return finder_.Explain(spec);
    if (const std::string& refusal = stacks_->processes().refusal(); !refusal.empty()) {
      return absl::StrCat("the target runs ", refusal, "; name a native function, or use --window");
    }
    return spec.MayBeNative() ? ""
                              : "no recorded process runs CPython; check the PID or the command";
  }

  void Finish() override {
    processes_.clear();
    prepared_.Reset();
  }

 private:
  struct Process {
    Process(PythonFinder* finder, PythonStackReader* stacks, DebugRegisters* registers)
        : codes(finder, stacks, MonotonicNow()), watches(registers) {}

    ProcessStepCodes codes;
    WatchSet watches;
    absl::flat_hash_map<uint64_t, uint32_t> series_by_address;  // Of the watchpoints.
    absl::Status failure;        // The latest in setting a watchpoint.
    bool is_paused = false;      // It has no watchpoints, since they would cost too much.
    uint32_t paused_series = 0;  // Of the code that it has been seen to run.
  };

  Process& ProcessFor(const TargetProcess& process) {
    return processes_.try_emplace(process.pid, &finder_, stacks_, registers_).first->second;
  }

  void Look(const PythonProcess& python, int32_t tid, const Moment& from, const Moment& to,
            const PythonStack& stack, const WatchHit* hit) {
    const auto tracker = trackers_.find(tid);
    if (tracker == trackers_.end()) return;
    Process& process = ProcessFor(*python.target);
    process.codes.OnStack(python, stack, from.time_ns);
    ArmIfChanged(*python.target, process);
    tracker->second.OnStack(from, to, stack, hit, process.codes.by_address());
  }

  void ArmIfChanged(const TargetProcess& target, Process& process) {
    const auto has_moved = [](const StepCodePtr& code) {
      return code->is_on_tracks && code->watched_since_ns != INT64_MAX;
    };
    if (!target.borrows_memory &&
        (process.codes.TakeChanged() || std::ranges::any_of(process.codes.in_order(), has_moved))) {
      Arm(target, process);
    }
  }

  bool IsTooCostly(int32_t pid, int64_t now_ns) const {
    return !registers_->Allows(pid, DebugRegisters::Use::kRequestedWatchpoint, now_ns);
  }

  // Only a user who has raised the limit pays more than the default, and is told how much.
  void NoteCost(int32_t pid) {
    const DebugRegisters::Cost cost = registers_->WatchpointCostOf(pid);
    const double share =
        static_cast<double>(cost.lost_ns) / static_cast<double>(cost.armed_ns - cost.lost_ns + 1);
    if (cost.armed_ns < kSecond || cost.lost_ns < kSmallestToldCostNs || share < next_noted_cost_ ||
        share > registers_->max_overhead()) {
      return;
    }
    next_noted_cost_ = 2 * share;
    output_->Add(Notice{.code = Notice::Code::kWatchpointCost, .share = share});
  }

  void PinHeaders(const Process& process) {
    for (const StepCodePtr& code : process.codes.in_order()) {
      if (loops_ == nullptr || !code->is_loop || code->is_header || code->is_on_tracks ||
          !LoopAt(code->bytecode, code->site)) {
        continue;
      }
      code->is_header = true;
      loops_->Pin(code->code->key(), code->site, code->series);
    }
  }

  void Arm(const TargetProcess& target, Process& process) {
    const int64_t now_ns = MonotonicNow();
    if (tracks_ != nullptr) tracks_->OnNamedCode(target, process.codes.in_order());
    PinHeaders(process);
    process.is_paused = IsTooCostly(target.pid, now_ns);
    if (process.is_paused) process.watches = WatchSet(registers_);
    std::vector<StepCodePtr> wanted = process.codes.in_order();
    const auto is_likely = [&](const StepCodePtr& code) {
      return IsLikelyMeant(*code, process.codes.in_order());
    };
    const bool shares_registers = std::ranges::any_of(
        wanted, [&](const StepCodePtr& code) { return code->is_on_tracks && is_likely(code); });
    std::erase_if(wanted, [&](const StepCodePtr& code) {
      if (code->is_on_tracks || (shares_registers && !is_likely(code))) return true;
      const uint32_t unseen = code->first_run_ns == INT64_MAX ? only_where_seen_ : 0;
      return ((sampled_series_ | unseen) >> code->series & 1) != 0 ||
             (code->is_header && loops_->HasLandmark(code->code->key(), code->site));
    });
    std::vector<StepCodePtr> given_up;
    if (process.is_paused) given_up.swap(wanted);
    WatchPlan plan;
    // Each failure leaves fewer registers to plan with.
    for (absl::Status status = absl::UnknownError(""); !status.ok();) {
      plan = PlanWatchpoints(wanted, process.watches.registers());
      status = process.watches.Change(target, plan.watchpoints);
      if (!status.ok()) process.failure = status;
    }
    TellOfPause(target.pid, process, given_up, process.is_paused ? MonotonicNow() : now_ns);
    process.series_by_address.clear();
    for (const StepCode* code : plan.watched) {
      for (const auto& watchpoint : {std::optional(code->arrival), code->exit, code->raise}) {
        if (watchpoint) process.series_by_address[watchpoint->address] |= 1U << code->series;
      }
    }
    for (const StepCodePtr& code : process.codes.in_order()) {
      if (std::ranges::count(plan.watched, code.get()) == 0) {
        code->watched_since_ns = INT64_MAX;
        if (code->is_header) loops_->OnWatched(target, code->code->key(), code->site, INT64_MAX);
        if (code->first_run_ns != INT64_MAX && std::ranges::count(wanted, code) > 0)
          NoteSampled(*code, process);
        continue;
      }
      const auto since = [&](const std::optional<Watchpoint>& watchpoint) {
        return watchpoint ? process.watches.Since(*watchpoint) : 0;
      };
      // A watchpoint may be left from earlier code at this address, whose hits were not this one's.
      code->watched_since_ns = std::max(
          {std::min(code->watched_since_ns, now_ns), since(code->arrival), since(code->exit)});
      if (code->is_header)
        loops_->OnWatched(target, code->code->key(), code->site, code->watched_since_ns);
      if (since(code->raise) == INT64_MAX && code->exit_kind == StepCode::Exit::kRelease &&
          code->first_run_ns != INT64_MAX) {
        NoteOnce(*code, {Notice::Code::kFailuresUnseen});
      }
    }
  }

  void TellOfPause(int32_t pid, Process& process, const std::vector<StepCodePtr>& given_up,
                   int64_t time_ns) {
    uint32_t paused = 0;
    for (const StepCodePtr& code : given_up) {
      if (code->runs_here && !code->is_header) paused |= 1U << code->series;
    }
    if (paused != 0 && !std::exchange(has_noted_pause_, true)) {
      output_->Add(Notice{.code = Notice::Code::kWatchpointsTooCostly,
                          .allowed_share = registers_->max_overhead()});
    }
    const uint32_t changed = paused ^ std::exchange(process.paused_series, paused);
    for (uint32_t series = 0; series < kMaxSeries; ++series) {
      if ((changed >> series & 1) != 0)
        output_->Add(WatchPause{pid, series, time_ns, (paused >> series & 1) != 0});
    }
  }

  void NoteSampled(const StepCode& code, const Process& process) {
    Notice notice{Notice::Code::kRegistersFull};
    if (!code.watchable) {
      notice = {Notice::Code::kCodeNotWatchable};
    } else if (absl::IsUnavailable(process.failure)) {
      notice = {.code = Notice::Code::kNoWatchpoints,
                .detail = std::string(process.failure.message())};
    } else if (absl::IsResourceExhausted(process.failure)) {
      notice = {
          .code = Notice::Code::kRegistersHeld,
          .count = static_cast<int64_t>(DebugRegisters::kCount - process.watches.registers())};
    }
    NoteOnce(code, std::move(notice));
  }

  void NoteOnce(const StepCode& code, Notice notice) {
    if ((std::exchange(noted_series_, noted_series_ | 1U << code.series) >> code.series & 1) != 0)
      return;
    const auto spec = std::ranges::find(finder_.specs(), code.series, &StepSpec::series);
    notice.subject = spec->AsFlag();
    output_->Add(std::move(notice));
  }

  void Emit(StepMark mark, const StepCode* code) {
    if (code != nullptr && mark.kind == StepMark::Kind::kArrival && loops_ != nullptr &&
        (code->code->head().flags & CodeHead::kResumable) == 0) {
      loops_->OnManagedArrival(mark, code->code->key(), code->loop_head);
    }
    if (code == nullptr || mark.kind == StepMark::Kind::kArrival)
      return output_->Add(std::move(mark));
    scope_.Clear();
    scope_.end = StackEnd::kRoot;
    scope_.Add(code->code->FrameAt(0));
    output_->Add(std::move(mark), scope_);
  }

  PythonFinder finder_;
  const int64_t delay_ns_;
  DebugRegisters* registers_;
  PythonStackReader* stacks_;
  PinnedLoops* loops_;
  TrackSource* tracks_;
  RawEvents* output_;
  bool has_noted_pause_ = false;
  double next_noted_cost_ = 0.01;
  UniqueFd prepared_ = OpenIdleEvent();
  absl::node_hash_map<int32_t, Process> processes_;
  absl::flat_hash_map<int32_t, PythonTracker> trackers_;
  bool saw_python_ = false;
  uint32_t sampled_series_ = 0;
  uint32_t noted_series_ = 0;
  uint32_t only_where_seen_ = 0;
  int64_t liveness_checked_ns_ = 0;
  RawStack scope_;
};

}  // namespace

std::unique_ptr<BoundarySource> MakePythonSteps(std::vector<StepSpec> specs,
                                                const ObserverContext& context, PinnedLoops* loops,
                                                TrackSource* tracks) {
  return std::make_unique<PythonSteps>(std::move(specs), context, loops, tracks);
}

}  // namespace stepscope
