#include "analysis/worker_load.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

constexpr size_t kMaxWorkers = 64;
// A worker that is idle for more of its time could take on more already.
constexpr double kIdleWorkerShare = 0.2;
// Threads that are awaited for less than this share of the busiest one's time only pass results on.
constexpr double kFairPart = 0.1;
// Another worker gains little from less.
constexpr double kUsefulFreeCpus = 0.5;

double AllowedCpus(const v1::Thread& thread) {
  const double allowed = thread.allowed_cpu_count();
  return thread.quota_millicpus() == 0 ? allowed
                                       : std::min(allowed, thread.quota_millicpus() / 1000.0);
}

}  // namespace

void WorkerLoad::Add(const v1::Step& step, const StepBreakdown& breakdown,
                     const ThreadHistory& history) {
  wall_ns_ += static_cast<double>(step.wall_ns());
  cpu_ns_ += static_cast<double>(step.cpu_ns() + step.other_cpu_ns());
  for (const auto& [tid, ns] : breakdown.awaited_ns) {
    workers_[tid].is_process = history.InfoOf(tid)->pid() == tid;
    workers_[tid].awaited_ns += ns;
  }
  while (workers_.size() > kMaxWorkers)
    workers_.erase(std::ranges::min_element(
        workers_, {}, [](const auto& entry) { return entry.second.awaited_ns; }));
  const int64_t end_ns = step.start_unix_ns() + step.wall_ns();
  for (auto& [tid, worker] : workers_) {
    history.ForEachSpan(tid, step.start_unix_ns(), end_ns, [&](const ThreadSpan& span) {
      const double ns = span.WeightIn(step.start_unix_ns(), end_ns);
      worker.seen_ns += ns;
      if (MayBeIdle(span.reason) && span.reason != v1::REASON_SOCKET) worker.idle_ns += ns;
    });
  }
}

double WorkerLoad::IdleShare(bool of_processes) const {
  auto alike = workers_ | std::views::values | std::views::filter([=](const Worker& worker) {
                 return worker.is_process == of_processes && worker.seen_ns > 0;
               });
  double most_awaited_ns = 0;
  for (const Worker& worker : alike) most_awaited_ns = std::max(most_awaited_ns, worker.awaited_ns);
  double share = 0;
  for (const Worker& worker : alike) {
    if (worker.awaited_ns >= kFairPart * most_awaited_ns)
      share = std::max(share, worker.idle_ns / worker.seen_ns);
  }
  return share;
}

std::string WorkerLoad::Verdict(const Explanation& wait, const CodePaths& paths) const {
  // A client that waits for each answer in turn gains nothing from a larger server.
  if (!wait.cause || wait.cause->example.thread == nullptr || wait.own.example.thread == nullptr ||
      wait.for_peer != (wait.cause->reason == v1::REASON_SOCKET) ||
      wait.own.reason == v1::REASON_SOCKET || wait.own.reason == v1::REASON_GIL ||
      wait.own.reason == v1::REASON_CHILD || IsSuspended(wait.own.reason))
    return "";
  const v1::Thread& worker = *wait.cause->example.thread;
  const bool computes = IsWork(wait.cause->reason);
  const CodeSite* main = MainSite(wait.cause->sites, paths);
  const bool runs_python =
      main != nullptr && paths.function(wait.cause->sites.back().function).is_python;
  if (computes && runs_python && worker.pid() == wait.own.example.thread->pid())
    return " That thread sets the pace. It runs Python in the same process, so more threads would "
           "not help.";
  if (const double idle = IdleShare(worker.tid() == worker.pid()); idle > kIdleWorkerShare) {
    return absl::StrCat(" More workers would not help: one is idle for ", Share(idle, 1),
                        " of the time already, so the work is uneven or is handed out late.");
  }
  if (!computes)
    return " The workers set the pace. They mostly wait, so more of them would help, unless they "
           "wait on purpose.";
  const double allowed = AllowedCpus(worker);
  if (allowed == 0) return " The workers set the pace.";
  const double used = std::min(cpu_ns_ / wall_ns_, allowed);
  return absl::StrFormat(
      " The workers set the pace, and more of them would %s: the job uses %.1f of its %g CPUs.",
      allowed - used >= kUsefulFreeCpus ? "help, if each can be given an item" : "not help", used,
      allowed);
}

}  // namespace stepscope
