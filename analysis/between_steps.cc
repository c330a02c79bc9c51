#include "analysis/between_steps.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/explanation.h"
#include "profile/step_breakdown.h"
#include "render/explanations.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

constexpr size_t kMaxPausedThreads = 256;
constexpr size_t kMaxUnknownTimes = 1024;
// Less than this share of the time is a loop's ordinary overhead. Less than this time has too few
// samples.
constexpr double kShareBetween = 0.1;
constexpr double kShortestBetweenNs = 200 * kMillisecond;

}  // namespace

void BetweenSteps::AddUnknown(int64_t start_ns, int64_t end_ns) {
  unknown_[end_ns] = start_ns;
  if (unknown_.size() > kMaxUnknownTimes) unknown_.erase(unknown_.begin());
}

void BetweenSteps::Read(int32_t tid, int64_t until_ns, const ThreadHistory& history,
                        const CodePaths& paths, Pause& pause) const {
  for (auto unknown = unknown_.upper_bound(pause.read_ns); pause.read_ns < until_ns; ++unknown) {
    const bool is_cut = unknown != unknown_.end() && unknown->second < until_ns;
    v1::Step part;
    part.set_tid(tid);
    part.set_start_unix_ns(pause.read_ns);
    part.set_wall_ns(std::max<int64_t>((is_cut ? unknown->second : until_ns) - pause.read_ns, 0));
    pause.known_ns += static_cast<double>(part.wall_ns());
    pause.time.Add(BreakDownStep(part, history, paths).time.Over(0));
    pause.read_ns = is_cut ? unknown->first : until_ns;
    if (!is_cut) break;
  }
}

void BetweenSteps::AddStep(const v1::Step& step, const ThreadHistory& history,
                           const CodePaths& paths) {
  const int64_t end_ns = step.start_unix_ns() + step.wall_ns();
  first_start_ns_ = std::min(first_start_ns_, step.start_unix_ns());
  last_end_ns_ = std::max(last_end_ns_, end_ns);
  steps_ns_ += static_cast<double>(step.wall_ns());
  ++step_count_;
  const auto paused = pauses_.find(step.tid());
  if (paused == pauses_.end() && pauses_.size() >= kMaxPausedThreads) return;
  if (paused != pauses_.end()) {
    Pause& pause = paused->second;
    if (end_ns < pause.start_ns) return;
    Read(step.tid(), step.start_unix_ns(), history, paths, pause);
    // A step that was known to be open only late has been read as a pause.
    if (pause.known_ns > 0 &&
        pause.known_ns <= static_cast<double>(step.start_unix_ns() - pause.start_ns)) {
      between_ns_ += pause.known_ns;
      time_.Add(pause.time.Over(0));
      const bool is_long = pause.known_ns * static_cast<double>(step_count_) > steps_ns_;
      long_count_ += is_long ? 1 : 0;
      long_ns_ += is_long ? pause.known_ns : 0;
    }
  }
  pauses_[step.tid()] = {.start_ns = end_ns, .read_ns = end_ns};
}

void BetweenSteps::CatchUp(absl::FunctionRef<int64_t(int32_t)> until_ns,
                           const ThreadHistory& history, const CodePaths& paths) {
  std::erase_if(pauses_, [&](const auto& entry) { return history.InfoOf(entry.first) == nullptr; });
  for (auto& [tid, pause] : pauses_) Read(tid, until_ns(tid), history, paths, pause);
}

v1::Coverage BetweenSteps::CoverageOf(int64_t run_start_ns, int64_t run_end_ns) const {
  v1::Coverage coverage;
  if (steps_ns_ == 0) return coverage;
  // Threads side by side have more time than the run. Time in which steps are unknown is in none.
  const double scale = std::min(
      static_cast<double>(last_end_ns_ - first_start_ns_) / (steps_ns_ + between_ns_), 1.0);
  coverage.set_before_ns(std::max<int64_t>(first_start_ns_ - run_start_ns, 0));
  coverage.set_steps_ns(std::llround(scale * steps_ns_));
  coverage.set_between_ns(std::llround(scale * between_ns_));
  coverage.set_after_ns(std::max<int64_t>(run_end_ns - last_end_ns_, 0));
  return coverage;
}

std::optional<v1::Finding> BetweenSteps::Find(const CodePaths& paths) const {
  const Explanation explanation = Explain(time_.WithoutQueueing(), TimeBreakdown(), paths);
  const double all_ns = steps_ns_ + between_ns_;
  const bool is_in_few_pauses = 2 * long_count_ < step_count_ && 2 * long_ns_ > between_ns_;
  // A server waits for its next request, and a periodic job sleeps until its next turn.
  const bool is_idle =
      explanation.may_be_idle() ||
      (explanation.root().reason == v1::REASON_SLEEP && !explanation.cause && !is_in_few_pauses);
  if (std::min(explanation.extra_ns, between_ns_) <
          std::max(kShortestBetweenNs, kShareBetween * all_ns) ||
      is_idle)
    return std::nullopt;
  const int64_t shown_ns = CoverageOf(0, 0).between_ns();
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_BETWEEN_STEPS);
  finding.set_id("between");
  finding.set_step_count(step_count_);
  finding.set_typical_ns(std::llround(steps_ns_ / static_cast<double>(step_count_)));
  finding.set_extra_ns(std::llround(between_ns_ / static_cast<double>(step_count_)));
  finding.set_total_ns(shown_ns);
  finding.set_text(absl::StrCat(
      "From the first step to the last, ", FormatDuration(shown_ns), " (",
      Share(between_ns_, all_ns), ") pass between steps",
      is_in_few_pauses ? absl::StrCat(", in ", Plural(long_count_, "pause"), " of about ",
                                      Time(long_ns_ / static_cast<double>(long_count_)))
                       : "",
      "."));
  AddExplanation(explanation, paths, &finding, " Meanwhile the thread");
  finding.set_advice(explanation.cause ? AdviceFor(explanation, paths)
                                       : "Do that less often, make it quicker, or do it beside the "
                                         "steps in another thread or process.");
  return finding;
}

}  // namespace stepscope
