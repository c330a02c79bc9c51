#include "analysis/progress_watch.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "proto/batch.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

constexpr size_t kMaxStands = 4096;
constexpr size_t kMaxDeaths = 4;
// A watchdog or a heartbeat does less than this in a second.
constexpr double kBusyWorkNs = 50 * kMillisecond;
constexpr double kBusyMoves = 5;
// A longer wait for data may have ended by a timeout.
constexpr int64_t kPromptDataNs = 50 * kMillisecond;

bool GotSomething(const v1::Sample& sample) {
  const v1::Reason reason = sample.reason();
  if (sample.wait().ongoing() || reason == v1::REASON_GIL) return false;
  return reason == v1::REASON_DISK || sample.wait().waker_tid() != 0 ||
         ((reason == v1::REASON_PIPE || reason == v1::REASON_SOCKET) &&
          sample.wait().blocked_ns() < kPromptDataNs);
}

}  // namespace

void ProgressWatch::Add(const v1::Batch& batch, const ThreadHistory& history,
                        CodePaths::Reader& stacks) {
  progress_ns_ = std::max(progress_ns_, batch.run().start_unix_ns());
  for (const v1::Sample& sample : batch.samples()) {
    if (positions_.size() >= kMaxStands && !positions_.contains(sample.tid())) continue;
    ThreadPosition& position = positions_[sample.tid()];
    position.thread = history.InfoOf(sample.tid());
    AddSample(sample, batch.run().start_unix_ns() + sample.offset_ns(), stacks, position);
  }
  for (const v1::Thread& thread : batch.threads()) {
    const bool exited = thread.has_exit_status() || thread.has_exit_signal();
    if (exited || (thread.end_unix_ns() != 0 && !batch.has_end())) {
      positions_.erase(thread.tid());
      efforts_.erase(thread.tid());
    }
    if (!exited || thread.tid() != thread.pid()) continue;
    NoteProgress(thread.end_unix_ns());
    if (thread.exit_status() != 0 || thread.has_exit_signal()) deaths_.push_back(thread);
    if (deaths_.size() > kMaxDeaths) deaths_.pop_front();
  }
  // A stage whose queue is never empty is always seen at the same place.
  for (const v1::ItemCount& items : batch.item_counts()) {
    if (items.count() > 0) progress_ns_ = std::max(progress_ns_, items.last_unix_ns());
  }
  // What is lost may have been progress.
  for (const v1::Gap& gap : batch.gaps()) progress_ns_ = std::max(progress_ns_, gap.end_unix_ns());
}

void ProgressWatch::AddSample(const v1::Sample& sample, int64_t time_ns, CodePaths::Reader& stacks,
                              ThreadPosition& position) {
  const v1::Reason reason = ReasonOf(sample);
  const int64_t end_ns = time_ns + LengthOf(sample);
  const PathId path = stacks.PathOf(sample.stack());
  if (IsWork(reason)) {
    Exert(position, end_ns, static_cast<double>(sample.cpu_ns() + sample.run_queue_ns()), 0);
    // A poller is seldom seen between its waits, and its place is that of the wait.
    if (position.reason != v1::REASON_UNSPECIFIED && efforts_[sample.tid()].work_ns < kBusyWorkNs)
      return;
  }
  if (reason == v1::REASON_GIL && position.reason != v1::REASON_UNSPECIFIED) return;
  const bool spins_on = reason == position.reason && sample.blocked_ns() == 0 && !IsWork(reason);
  const bool moved = path != position.path && !spins_on;
  if (moved && position.reason != v1::REASON_UNSPECIFIED && position.is_main())
    NoteProgress(time_ns);
  if (moved || GotSomething(sample)) {
    position.since_ns = moved ? time_ns : end_ns;
    Exert(position, position.since_ns, 0, 1);
  }
  if (position.since_ns == 0) position.since_ns = time_ns;
  if (!spins_on) position.path = path;
  position.reason = reason;
  position.wait.Clear();
  position.stack = nullptr;
  if (!sample.wait().ongoing()) return;
  position.wait = sample.wait();
  position.has_own_code = stacks.paths().HasOwnCode(path);
  position.stack = stacks.InnermostFrames(sample.stack(), kStackFrames);
}

void ProgressWatch::Exert(ThreadPosition& position, int64_t time_ns, double work_ns, double moves) {
  Effort& effort = efforts_[position.thread->tid()];
  const double kept =
      std::exp(-static_cast<double>(std::max<int64_t>(time_ns - effort.last_ns, 0)) / kSecond);
  effort = {time_ns, effort.work_ns * kept + work_ns, effort.moves * kept + moves};
  if (effort.work_ns < kBusyWorkNs && effort.moves < kBusyMoves) return;
  NoteProgress(time_ns);
  if (work_ns > 0) position.since_ns = time_ns;
}

void ProgressWatch::NoteProgress(int64_t time_ns) {
  longest_pause_ns_ = std::max(longest_pause_ns_, time_ns - std::max(progress_ns_, heartbeat_ns_));
  progress_ns_ = std::max(progress_ns_, time_ns);
}

void ProgressWatch::OnStep(const v1::Step& step, const v1::Series& series) {
  if (series.kind() == v1::Series::KIND_WINDOW || step.status() == v1::STATUS_UNFINISHED) return;
  const int64_t end_ns = step.start_unix_ns() + step.wall_ns();
  const bool only_ticks =
      series.discovered() && step.tid() != step.pid() && step.cpu_ns() < step.wall_ns() / 50;
  int64_t& latest_ns = only_ticks ? heartbeat_ns_ : progress_ns_;
  latest_ns = std::max(latest_ns, end_ns);
  const auto found = positions_.find(step.tid());
  if (found == positions_.end() || step.depth() > 0) return;
  ++found->second.step_count;
  found->second.last_step = NumberOf(step);
  found->second.last_step_end_ns = end_ns;
}

int64_t ProgressWatch::since_ns() const {
  // One that waits may be the main thread, joining a worker whose steps take no CPU.
  const auto blocked = std::ranges::count_if(positions_, [](const auto& entry) {
    const ThreadPosition& position = entry.second;
    return position.reason == v1::REASON_LOCK && position.wait.ongoing() &&
           !position.wait.timed() && position.step_count == 0 && position.has_own_code;
  });
  return blocked >= 2 ? progress_ns_ : std::max(progress_ns_, heartbeat_ns_);
}

}  // namespace stepscope
