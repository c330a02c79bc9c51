#include "profile/step_breakdown.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "base/clock.h"
#include "base/code_origin.h"
#include "profile/reasons.h"

namespace stepscope {
namespace {

// A collective passes through a worker and a network thread on each side.
constexpr size_t kLongestChain = 8;
constexpr size_t kMaxUsesOfAStep = 24;
// A part of a wait that is smaller than this share of the step is not followed further.
constexpr double kSmallestFollowedShare = 0.005;

// Samples come about this far apart, so a longer stretch without one is not the neighbours' to
// fill.
constexpr double kUnsampledNs = 25 * kMillisecond;
// A thread that computes for a quarter of its time has two or three samples in this long.
constexpr int64_t kRecentWorkNs = 100 * kMillisecond;
// A library that sleeps for longer at a time is not looking for a result.
constexpr int64_t kLongestPollNs = 250 * kMillisecond;
// A timer or a reply is noticed this soon after the thread has woken.
constexpr int64_t kWakeUpSlackNs = kMillisecond;

// Divides a wait among whatever filled its time. Take a step that waits 400 ms for a loader:
//
//   step     |wait.......................................|   woken by the feeder
//   worker      |fork| build_index.................|put|     has started the feeder
//   feeder                                           |send|
//
// The feeder has lived for 5 ms, so it gets those. The time before goes to its creator, most of it
// to build_index. The moment before the worker's own start has no cause.
class WaitFollower {
 public:
  WaitFollower(const ThreadHistory& history, const CodePaths& paths, const v1::Step& step,
               StepBreakdown* out)
      : history_(history),
        paths_(paths),
        thread_(history.InfoOf(step.tid())),
        smallest_ns_(static_cast<double>(step.wall_ns()) * kSmallestFollowedShare),
        out_(out) {}

  // Adds `ns` of a span of the step's own thread, which lies between the two times.
  void Add(const ThreadSpan& span, int64_t from_ns, int64_t to_ns, double ns) {
    own_ = &span;
    chain_ = {thread_};
    const Window window = Window{from_ns, to_ns}.Within(span);
    if (IsPoll(span)) return ShareAmongWorkers(window, ns);
    if (IsSuspended(span.reason)) return ShareAmongTasks(window, ns);
    Emit(nullptr, Follow(span, window, ns));
  }

 private:
  struct Window {
    int64_t from_ns = 0;
    int64_t to_ns = 0;

    double length_ns() const { return static_cast<double>(to_ns - from_ns); }
    Window Within(const ThreadSpan& span) const {
      return {std::max(from_ns, span.start_ns), std::min(to_ns, span.end_ns)};
    }
  };

  bool IsPoll(const ThreadSpan& span) const {
    if (span.reason != v1::REASON_SLEEP) return false;
    const CodePaths::Function& sleeper = paths_.Leaf(span.path);
    return sleeper.is_python && sleeper.origin != CodeOrigin::kJob &&
           (span.merged || span.end_ns - span.start_ns <= kLongestPollNs);
  }

  // A package polls for the threads that run its own code, and `subprocess` for a child.
  bool WorksForPoller(const v1::Thread& worker, PathId path) const {
    const std::string& file = paths_.Leaf(own_->path).place.file();
    if (file.ends_with("/subprocess.py")) return worker.pid() != thread_->pid();
    const std::string package = PackageOf(file);
    return !package.empty() && std::ranges::any_of(paths_.Sites(path), [&](const CodeSite& site) {
      return PackageOf(paths_.function(site.function).place.file()) == package;
    });
  }

  // No one wakes a thread that polls, so the cause is taken to be what its workers did meanwhile.
  void ShareAmongWorkers(const Window& window, double ns) {
    std::vector<std::tuple<ThreadInfo, const ThreadSpan*, double>> seen;
    double total = 0;
    for (const int32_t tid : history_.working_tids()) {
      const ThreadInfo worker = history_.InfoOf(tid);
      history_.ForEachSpan(tid, window.from_ns, window.to_ns, [&](const ThreadSpan& span) {
        if (worker == thread_ || worker->rank() != thread_->rank() || !IsWork(span.reason) ||
            !WorksForPoller(*worker, span.path))
          return;
        total += std::get<double>(
            seen.emplace_back(worker, &span, span.WeightIn(window.from_ns, window.to_ns)));
      });
    }
    if (total <= 0) return Emit(nullptr, ns);
    const double whole = std::max(total, window.length_ns() * static_cast<double>(own_->weight_ns) /
                                             static_cast<double>(own_->end_ns - own_->start_ns));
    for (const auto& [worker, span, weight] : seen) {
      chain_ = {thread_, worker};
      Emit(span, ns * weight / whole);
    }
    Emit(nullptr, ns * (1 - total / whole));
  }

  // A ready task waits for whatever has its thread. One that awaits is held up only by long runs,
  // which keep the tasks that it awaits from starting; or else by the thread that has woken the
  // loop.
  void ShareAmongTasks(const Window& window, double ns) {
    if (thread_ == nullptr) return Emit(nullptr, ns);
    std::vector<const ThreadSpan*> holders;
    std::vector<const ThreadSpan*> run;
    const ThreadSpan* woken = nullptr;
    const auto end_run = [&] {
      double run_ns = 0;
      for (const ThreadSpan* span : run)
        run_ns += IsQueueing(span->reason) ? 0 : span->WeightIn(window.from_ns, window.to_ns);
      if (own_->reason == v1::REASON_BEHIND_TASK || (run_ns >= kLongRunNs && run[0]->track != 0))
        holders.insert(holders.end(), run.begin(), run.end());
      run.clear();
    };
    history_.ForEachSpan(thread_->tid(), window.from_ns, window.to_ns, [&](const ThreadSpan& span) {
      if (!run.empty() && run[0]->track != span.track) end_run();
      if (span.track != own_->track && !span.merged) run.push_back(&span);
      if (span.track == 0 && span.awaited_tid != 0 && span.reason != v1::REASON_GIL &&
          std::abs(span.end_ns - own_->end_ns) <= kWakeUpSlackNs)
        woken = &span;
    });
    if (!run.empty()) end_run();
    double total = 0;
    for (const ThreadSpan* span : holders) total += span->WeightIn(window.from_ns, window.to_ns);
    const double whole = std::max(total, window.length_ns());
    for (const ThreadSpan* span : holders)
      Emit(span, ns * span->WeightIn(window.from_ns, window.to_ns) / whole);
    const double rest_ns = ns * (1 - total / whole);
    const bool awaits_thread = woken != nullptr && own_->reason == v1::REASON_AWAIT;
    Emit(nullptr, awaits_thread ? Follow(*woken, window, rest_ns) : rest_ns);
  }

  ThreadInfo AwaitedBy(const ThreadSpan& wait) const {
    if (!IsWaitForOthers(wait.reason) || wait.reason == v1::REASON_DEVICE) return nullptr;
    const int32_t tid = wait.awaited_tid == 0 && wait.reason == v1::REASON_CHILD
                            ? history_.ChildThatEndedAt(chain_.back()->pid(), wait.end_ns)
                            : wait.awaited_tid;
    return history_.InfoOf(tid);
  }

  // Returns the part of `ns` for which no cause was found.
  double Follow(const ThreadSpan& wait, Window window, double ns) {
    double unexplained_ns = 0;
    size_t hops = 0;
    for (ThreadInfo thread = AwaitedBy(wait);
         thread != nullptr && std::ranges::count(chain_, thread) == 0 && window.length_ns() > 0 &&
         chain_.size() + hops++ <= kLongestChain;
         thread = history_.CreatorOf(*thread)) {
      const Window alive{std::clamp(thread->start_unix_ns(), window.from_ns, window.to_ns),
                         window.to_ns};
      const double part = ns * alive.length_ns() / window.length_ns();
      chain_.push_back(thread);
      unexplained_ns += Divide(wait, alive, part);
      chain_.pop_back();
      ns -= part;
      window.to_ns = alive.from_ns;
    }
    return unexplained_ns + ns;
  }

  // Divides `ns` among what the chain's last thread did. Returns the part that it was not seen for.
  double Divide(const ThreadSpan& wait, const Window& window, double ns) {
    std::vector<std::pair<const ThreadSpan*, double>> seen;
    double total = 0;
    double blocked_ns = 0;
    history_.ForEachSpan(chain_.back()->tid(), window.from_ns, window.to_ns,
                         [&](const ThreadSpan& span) {
                           const double weight = span.WeightIn(window.from_ns, window.to_ns);
                           // A thread that waits for the GIL does not hold it.
                           if (wait.reason == v1::REASON_GIL && span.reason == v1::REASON_GIL) {
                             blocked_ns += weight;
                           } else {
                             total += seen.emplace_back(&span, weight).second;
                           }
                         });
    if (total <= 0) return wait.reason == v1::REASON_GIL ? ns : GiveToLatestWork(window, ns);
    const double whole = std::max(total, window.length_ns() - blocked_ns - kUnsampledNs);
    for (const auto& [span, weight] : seen) {
      const double part = ns * weight / whole;
      Emit(span, part < smallest_ns_ ? part : Follow(*span, window.Within(*span), part));
    }
    return ns * (1 - total / whole);
  }

  // Most waits of a millisecond or two lie between two samples of a busy waker. Its latest one then
  // stands in, as far as the waker has been computing whenever it was not seen to wait. Returns the
  // rest of `ns`.
  double GiveToLatestWork(const Window& window, double ns) {
    if (window.length_ns() > kUnsampledNs) return ns;
    const Window recent{std::max(window.to_ns - kRecentWorkNs, chain_.back()->start_unix_ns()),
                        window.to_ns};
    const ThreadSpan* latest = nullptr;
    double cpu_ns = 0;
    double awake_ns = recent.length_ns();
    history_.ForEachSpan(chain_.back()->tid(), recent.from_ns, recent.to_ns,
                         [&](const ThreadSpan& span) {
                           const double weight = span.WeightIn(recent.from_ns, recent.to_ns);
                           if (span.on_cpu) latest = &span;
                           span.on_cpu ? cpu_ns += weight : awake_ns -= weight;
                         });
    if (cpu_ns <= 0) return ns;
    const double part = ns * cpu_ns / std::max(awake_ns, cpu_ns);
    Emit(latest, part);
    return ns - part;
  }

  void Emit(const ThreadSpan* cause, double ns) {
    if (ns < 1) return;
    const v1::Reason reason = own_->reason;
    TimeUse use{.own = {IsQueueing(reason) ? 0 : own_->path, reason}};
    TimeBreakdown::Entry entry{.ns = ns, .largest_ns = ns, .own = {thread_, own_->target}};
    bool is_own_work = false;
    if (cause != nullptr) {
      use.cause = {IsQueueing(cause->reason) ? 0 : cause->path, cause->reason};
      entry.cause = {chain_.back(), cause->target};
      is_own_work = !IsWaitForOthers(cause->reason) && chain_.back()->rank() == thread_->rank();
    }
    use.for_peer = IsWaitForOthers(reason) && reason != v1::REASON_GIL &&
                   reason != v1::REASON_CHILD && !is_own_work;
    out_->time.Add(use, entry);
    if (use.awaits_progress() && !IsSuspended(reason)) out_->awaited_ns[chain_.back()->tid()] += ns;
  }

  const ThreadHistory& history_;
  const CodePaths& paths_;
  const ThreadInfo thread_;
  const double smallest_ns_;
  StepBreakdown* out_;
  const ThreadSpan* own_ = nullptr;
  std::vector<ThreadInfo> chain_;  // From the step's thread to the one that is looked at.
};

}  // namespace

StepBreakdown BreakDownStep(const v1::Step& step, const ThreadHistory& history,
                            const CodePaths& paths) {
  const int64_t from_ns = step.start_unix_ns();
  const int64_t to_ns = from_ns + step.wall_ns();
  StepBreakdown breakdown;
  std::vector<std::pair<const ThreadSpan*, double>> spans;
  std::array<double, v1::Reason_ARRAYSIZE> sampled{};
  bool at_device = false;
  history.ForEachSpan(TrackOf(step), from_ns, to_ns, [&](const ThreadSpan& span) {
    const bool is_instant = span.on_cpu && !span.merged;
    if (is_instant && span.end_ns > to_ns) return;
    const double weight =
        is_instant ? static_cast<double>(span.weight_ns) : span.WeightIn(from_ns, to_ns);
    if (weight <= 0) return;
    spans.emplace_back(&span, weight);
    sampled[span.reason] += weight;
    if (is_instant) breakdown.speed.AddReading(span.gauge_ns);
    if (IsQueueing(span.reason)) return;
    const bool was_spinning = std::exchange(at_device, false);
    if (span.reason != v1::REASON_DEVICE) return;
    at_device = true;
    if (!was_spinning) ++breakdown.device_waits;
  });

  std::array<double, v1::Reason_ARRAYSIZE> counted{};
  if (step.reasons().empty()) counted = sampled;
  for (const v1::ReasonTime& time : step.reasons()) {
    const v1::Reason reason =
        v1::Reason_IsValid(time.reason()) ? time.reason() : v1::REASON_OTHER_WAIT;
    const auto ns = static_cast<double>(time.wall_ns());
    counted[reason] += ns;
    if (sampled[reason] == 0) {
      breakdown.time.Add({.own = {0, reason}, .is_unsampled = !IsQueueing(reason)},
                         {.ns = ns, .largest_ns = ns, .own = {history.InfoOf(step.tid())}});
    }
  }
  WaitFollower follower(history, paths, step, &breakdown);
  for (const auto& [span, weight] : spans)
    follower.Add(*span, from_ns, to_ns, counted[span->reason] * weight / sampled[span->reason]);
  // A long step has more to tell, and there are few of them.
  breakdown.time.ShrinkTo(std::max(kMaxUsesOfAStep, std::min<size_t>(spans.size() / 2, 256)));
  return breakdown;
}

}  // namespace stepscope
