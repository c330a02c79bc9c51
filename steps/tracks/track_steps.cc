#include "steps/tracks/track_steps.h"

#include "base/clock.h"

namespace stepscope {
namespace {

constexpr int64_t kDecisionIntervalNs = 15 * kMillisecond;

}  // namespace

TrackSteps::TrackSteps(bool discovers, SeriesNames* series, LoopSearch* loops,
                       const ObserverContext& context)
    : run_{.context = context,
           .loops = loops,
           // Samples alone would show only the long requests.
           .discovers = discovers && context.subscription->features().bpf &&
                        context.subscription->features().watchpoints,
           .choice = {series,
                      [output = context.output](Event event) { output->Add(std::move(event)); }},
           .notices = TrackNotices(context.output),
           .rival_of = [this](const ThreadId& thread) { return RivalOf(thread); }} {}

const PythonProcess* TrackSteps::PythonOf(int32_t pid) const {
  const PythonProcess* python = run_.context.python->stacks().processes().Find(pid);
  return python == nullptr || python->target->borrows_memory ? nullptr : python;
}

ProcessTracks& TrackSteps::TracksOf(const TargetProcess& process) {
  return processes_.try_emplace(process.pid, &process, &run_).first->second;
}

void TrackSteps::OnThreadStart(const TargetProcess& process, const NewThread& thread) {
  const bool is_forked = thread.creator.pid != 0 && thread.creator.pid != process.pid;
  pid_of_thread_[thread.tid] = process.pid;
  run_.servers.OnThreadStart(process, thread);
  TracksOf(process).OnThreadStart(thread);
  if (is_forked && PythonOf(thread.creator.pid) != nullptr)
    TracksOf(process).OnCodeChange(/*is_loaded_now=*/false, thread.at.time_ns);
}

void TrackSteps::OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) {
  const bool has_returned = end.cause == ThreadEndCause::kExit && end.wait_status == 0;
  ProcessTracks& tracks = TracksOf(process);
  tracks.OnThreadEnd(end.thread.tid, has_returned ? std::optional(end.at) : std::nullopt);
  if (process.thread_slots.empty()) {
    tracks.Finish(nullptr, end.at.time_ns);
    processes_.erase(process.pid);
  }
  // Late marks find no thread once its end has been let go, so the run's last word comes now.
  if (processes_.empty()) Decide(end.at.time_ns, /*is_last=*/true);
  run_.servers.Forget(end.thread.tid);
  pid_of_thread_.erase(end.thread.tid);
}

void TrackSteps::OnExec(const TargetProcess& process, int32_t tid, const Moment& at) {
  TracksOf(process).OnExec(tid, at);
  processes_.erase(process.pid);
  run_.servers.Forget(tid);
  TracksOf(process).OnThreadStart({.tid = tid, .at = at});
}

void TrackSteps::OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                              std::span<const ModulePtr> /*expected*/) {
  if (PythonOf(process.pid) != nullptr)
    TracksOf(process).OnCodeChange(change == CodeChange::kLoaded, time_ns);
}

void TrackSteps::OnNamedCode(const TargetProcess& process, std::span<const StepCodePtr> codes) {
  if (const PythonProcess* python = PythonOf(process.pid))
    TracksOf(process).OnNamedCode(*python, codes);
}

// Turns bound the cost of these hits, so they are charged to no series.
uint32_t TrackSteps::OnWatch(const TargetProcess& process, std::span<const uint8_t> bytes) {
  if (const PythonProcess* python = PythonOf(process.pid))
    TracksOf(process).OnWatch(*python, bytes);
  return 0;
}

void TrackSteps::OnMark(const TargetProcess& process, const record_header& header,
                        std::span<const uint8_t> /*mark*/) {
  TracksOf(process).OnNamedStep(MomentOf(header).time_ns);
}

void TrackSteps::OnStack(const TargetProcess& process, int32_t tid, const StackObservation& seen) {
  const PythonProcess* python = seen.managed == nullptr ? nullptr : PythonOf(process.pid);
  if (python != nullptr) TracksOf(process).OnStack(*python, tid, seen);
}

void TrackSteps::OnWaitEnd(int32_t tid, const Sample& wait) {
  run_.servers.OnWaitEnd(tid, wait);
  if (const auto process = processes_.find(wait.thread.pid); process != processes_.end())
    process->second.OnWaitEnd(tid, wait.end());
}

void TrackSteps::OnLoss(const Gap& gap) {
  if (gap.lost_other == 0) return;
  for (auto& [pid, process] : processes_) process.OnHitsLost(gap.end_ns);
}

int64_t TrackSteps::OnIdle(int64_t now_ns) {
  if (now_ns - decided_ns_ >= kDecisionIntervalNs) Decide(now_ns, /*is_last=*/false);
  int64_t next_ns = INT64_MAX;
  for (auto& [pid, process] : processes_) {
    if (const PythonProcess* python = PythonOf(pid)) process.OnIdle(*python, now_ns);
    if (process.is_expecting(now_ns)) next_ns = now_ns + kMillisecond;
  }
  return next_ns;
}

void TrackSteps::Decide(int64_t now_ns, bool is_last) {
  if (!run_.discovers) return;
  decided_ns_ = now_ns;
  run_.choice.Decide(now_ns, is_last, run_.rival_of);
  run_.loops->HoldFrom(is_last ? INT64_MAX : run_.choice.HoldFrom(now_ns));
}

Rival TrackSteps::RivalOf(const ThreadId& thread) const {
  const auto own = processes_.find(thread.pid);
  if (own != processes_.end() && own->second.NamesSteps(decided_ns_)) return Rival::kHasSteps;
  return run_.loops->RivalOf(thread, [this](int32_t tid) {
    const auto pid = pid_of_thread_.find(tid);
    const auto process =
        pid == pid_of_thread_.end() ? processes_.end() : processes_.find(pid->second);
    return run_.servers.Find(tid) != nullptr ||
           (process != processes_.end() && process->second.Claims(tid, decided_ns_));
  });
}

void TrackSteps::Finish() {
  const int64_t now_ns = MonotonicNow();
  for (auto& [pid, process] : processes_) process.Finish(PythonOf(pid), now_ns);
  Decide(now_ns, /*is_last=*/true);
  run_.discovers = false;
}

}  // namespace stepscope
