#include "timeline/window_holder.h"

#include <algorithm>
#include <utility>

namespace stepscope {
namespace {

// Longer than the threads of an exiting process outlive its main thread.
constexpr int64_t kWindowHandoverNs = 50'000'000;
constexpr int64_t kWindowsReturnAfterNs = 5'000'000'000;
// Of a period. A launcher's few samples at its start stay under the first, and a thread that has to
// share its CPU stays over the second, since time on the run queue counts.
constexpr double kIdleShare = 0.05;
constexpr double kWorkingShare = 0.2;
// About a minute of 1 s windows.
constexpr int kMostIdlePeriods = 64;

}  // namespace

bool WindowHolder::OnThreadStart(const ThreadStart& start) {
  if (windows_.give_way) work_.Start(start);
  if (period_start_ns_ == 0) period_start_ns_ = start.at.time_ns;
  has_main_thread_ |= start.thread.tid == windows_.pid;
  if (holder_ || windows_.length_ns == 0 || start.thread.pid != windows_.pid || has_given_way())
    return false;
  if (start.thread.tid == windows_.pid) {
    holder_ = start.thread;
  } else if (resume_ns_ == 0) {
    resume_ns_ = start.at.time_ns;  // The main thread may have ended before the attach.
  }
  return holder_.has_value();
}

bool WindowHolder::StepsGoOn(int64_t now_ns, bool is_any_step_open) const {
  // The windows themselves are open steps, so this can only be asked while nobody has them.
  return has_given_way() && (is_any_step_open || now_ns < last_mark_ns_ + kWindowsReturnAfterNs);
}

std::optional<WindowHolder::Move> WindowHolder::FollowWork(const Sample& sample,
                                                           bool is_any_step_open) {
  if (!windows_.give_way) return std::nullopt;
  work_.Add(sample);
  const int64_t now_ns = sample.end().time_ns;
  const int64_t period_ns = now_ns - period_start_ns_;
  // A period is shorter than a window, so that an idle thread's first window is still open.
  if (period_ns < windows_.length_ns * 3 / 4) return std::nullopt;
  const std::optional<ThreadId> worker =
      !holder_ && StepsGoOn(now_ns, is_any_step_open) ? std::nullopt : ChooseWorker(period_ns);
  work_.Reset();
  period_start_ns_ = now_ns;
  if (!worker) return std::nullopt;
  idle_periods_ = 0;
  return Move{std::exchange(holder_, worker), *worker};
}

std::optional<ThreadId> WindowHolder::ChooseWorker(int64_t period_ns) {
  const auto period = static_cast<double>(period_ns);
  const std::optional<ThreadId> worker = work_.OldestWith(kWorkingShare * period);
  if (!holder_) return worker;
  idle_periods_ =
      work_.Of(*holder_) < kIdleShare * period ? std::min(idle_periods_ + 1, kMostIdlePeriods) : 0;
  if (!worker || Is(*worker)) return std::nullopt;
  if (!work_.IsOlder(*worker, *holder_)) return idle_periods_ >= patience_ ? worker : std::nullopt;
  // Each move drops a window, so a thread that works and waits in turn is left ever less readily.
  patience_ = std::min(2 * patience_, kMostIdlePeriods);
  return worker;
}

std::optional<Moment> WindowHolder::TakeVacant(const Sample& sample, bool is_any_step_open) {
  if (holder_ || resume_ns_ == 0 || sample.thread.pid != windows_.pid) return std::nullopt;
  const int64_t now_ns = sample.end().time_ns;
  if (StepsGoOn(now_ns, is_any_step_open) ||
      (windows_.give_way && has_main_thread_ && sample.thread.tid != windows_.pid)) {
    return std::nullopt;
  }
  // These samples show a thread that lives on, unlike the last waits of a dying process.
  const bool lives_on = sample.state == ThreadState::kRunning || sample.ongoing;
  if (!lives_on || now_ns <= resume_ns_ + kWindowHandoverNs) return std::nullopt;
  holder_ = sample.thread;
  // A long wait may reach back into the time of a worker's windows.
  return windows_.give_way && sample.at.time_ns < resume_ns_ ? sample.end() : sample.at;
}

void WindowHolder::OnThreadEnd(const ThreadEnd& end) {
  if (end.thread.tid == windows_.pid) has_main_thread_ = false;
  work_.End(end.thread);
  if (!Is(end.thread)) return;
  holder_.reset();
  resume_ns_ = end.at.time_ns;
}

std::optional<ThreadId> WindowHolder::OnStepMark(int64_t time_ns) {
  last_mark_ns_ = std::max(last_mark_ns_, time_ns);
  if (!windows_.give_way || !holder_) return std::nullopt;
  resume_ns_ = time_ns;
  return std::exchange(holder_, std::nullopt);
}

}  // namespace stepscope
