#include "analysis/outcomes.h"

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "analysis/slow_steps.h"
#include "base/file.h"
#include "base/text.h"
#include "proto/batch.h"
#include "render/phrases.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

constexpr size_t kShownProcesses = 3;
constexpr size_t kMaxCommandBytes = 100;
constexpr size_t kMaxOutcomeGaps = 64;

// A long command loses its folders and options, which come before the file that tells it apart.
std::string Quoted(const std::string& command) {
  if (command.size() <= kMaxCommandBytes) return absl::StrCat("`", command, "`");
  std::vector<absl::string_view> kept;
  for (const absl::string_view word : absl::StrSplit(command, ' ', absl::SkipEmpty())) {
    if (word[0] != '-' && std::ranges::count(kept, BaseName(word)) == 0)
      kept.push_back(BaseName(word));
  }
  return absl::StrCat("`", ValidUtf8(absl::StrJoin(kept, " ") + " ...", kMaxCommandBytes), "`");
}

}  // namespace

void Outcomes::Add(const v1::Step& step, uint64_t segment, bool is_process) {
  ++step_count_;
  // That is how `head` ends the process before it.
  if (step.status() == v1::STATUS_FAILED && step.exit_status() != 128 + SIGPIPE) {
    if (failed_count_++ == 0) {
      first_failure_ = ValidUtf8(step.failure(), kMaxCommandBytes);
      first_failed_command_ = step.command();
    } else if (segment == last_failed_segment_) {
      ++failure_gaps_[failure_gaps_.size() < kMaxOutcomeGaps ? step.index() - last_failed_index_
                                                             : 0];
    }
    last_failed_index_ = step.index();
    last_failed_segment_ = segment;
    failed_ns_ += std::min(step.wall_ns(), INT64_MAX - failed_ns_);
    if (failed_steps_.size() < StepTotals::kMaxIndexes) failed_steps_.push_back(NumberOf(step));
  }
  if (!is_process) return;
  // A shell, a compiler's driver or the end of a pipeline only waits for the process that matters.
  int64_t own_ns = step.wall_ns();
  for (const v1::ReasonTime& time : step.reasons()) {
    if (time.reason() == v1::REASON_CHILD || time.reason() == v1::REASON_PIPE)
      own_ns -= time.wall_ns();
  }
  longest_.insert(std::ranges::upper_bound(longest_, own_ns, std::greater(), &Process::own_ns),
                  {NumberOf(step), step.command(), step.wall_ns(), own_ns});
  if (longest_.size() > kShownProcesses) longest_.pop_back();
}

std::vector<v1::Finding> Outcomes::Find(const StepReferences& steps) const {
  std::vector<v1::Finding> found;
  if (failed_count_ > 0) found.push_back(Failures(steps));
  if (!longest_.empty()) found.push_back(Longest());
  return found;
}

v1::Finding Outcomes::Failures(const StepReferences& steps) const {
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_FAILURES);
  finding.set_id("failures");
  ListSteps(failed_steps_, &finding);
  finding.set_step_count(failed_count_);
  finding.set_total_ns(failed_ns_);
  const bool are_processes = !first_failed_command_.empty();
  if (!are_processes) finding.set_period(PeriodOf(failure_gaps_));
  finding.set_text(
      absl::StrCat(FormatCount(failed_count_), " of ", FormatCount(step_count_),
                   are_processes ? " processes" : " steps", " failed",
                   finding.period() == 0 ? "" : ", every " + Ordinal(finding.period()),
                   failed_count_ == 1 ? ": " : ". The first is ",
                   are_processes ? Quoted(first_failed_command_)
                                 : absl::StrCat("step ", steps.Of(failed_steps_[0])),
                   first_failure_.empty() ? "" : absl::StrCat(" (", first_failure_, ")"), ".",
                   are_processes ? "" : steps.Began(failed_steps_[0])));
  return finding;
}

v1::Finding Outcomes::Longest() const {
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_LONGEST_PROCESSES);
  finding.set_id("longest");
  finding.set_step_count(step_count_);
  finding.set_total_ns(longest_[0].own_ns);
  std::vector<std::string> parts;
  std::vector<v1::StepNumber> numbers;
  for (const Process& process : longest_) {
    if (process.own_ns < longest_[0].own_ns / 20) break;
    numbers.push_back(process.number);
    parts.push_back(absl::StrCat(Quoted(process.command), " ", FormatDuration(process.own_ns),
                                 process.own_ns < process.wall_ns * 0.9
                                     ? " of its " + FormatDuration(process.wall_ns)
                                     : ""));
  }
  ListSteps(numbers, &finding);
  finding.set_text(
      absl::StrCat("The longest processes, without their waits for children and pipes: ",
                   absl::StrJoin(parts, "; "), "."));
  return finding;
}

}  // namespace stepscope
