#include "steps/discovery/first_passes.h"

#include <algorithm>
#include <span>

#include "steps/discovery/pass_signs.h"
#include "steps/discovery/policy.h"

namespace stepscope {
namespace {

// A counter is found within a few samples. More passes than this are those of an earlier process.
constexpr int64_t kMostFirstPasses = 128;

// INT64_MAX if no pass has two exact boundaries.
int64_t QuickestTimedPassNs(std::span<const StepMark> arrivals) {
  int64_t quickest_ns = INT64_MAX;
  for (size_t i = 1; i < arrivals.size(); ++i) {
    if (!arrivals[i - 1].sampled && !arrivals[i].sampled)
      quickest_ns = std::min(quickest_ns, arrivals[i].at.time_ns - arrivals[i - 1].at.time_ns);
  }
  return quickest_ns;
}

}  // namespace

void DoubtFirstPasses(std::vector<StepMark>& marks, int64_t first_number, int64_t stride) {
  const auto run_end = std::ranges::find_if(
      marks, [](const StepMark& mark) { return mark.kind != StepMark::Kind::kArrival; });
  const auto numbered = std::find_if(
      marks.begin(), run_end, [](const StepMark& mark) { return mark.job_index.has_value(); });
  if (numbered == run_end) return;
  const auto sure =
      std::find_if(marks.begin(), numbered, [](const StepMark& mark) { return !mark.sampled; });
  const int64_t passes = (numbered->job_index.value_or(0) - first_number) / stride;
  const int64_t missing = passes - (numbered - marks.begin());
  const double hiding_ns =
      Policy::kHidingShare * static_cast<double>(QuickestTimedPassNs({marks.begin(), run_end}));
  // A sampled mark lies midway between two samples.
  const auto wide_gaps = std::count_if(marks.begin(), sure, [&](const StepMark& mark) {
    return 2 * static_cast<double>(mark.error_ns) >= hiding_ns;
  });
  if (missing > 0 && missing <= wide_gaps && passes <= kMostFirstPasses)
    marks.insert(sure, {.at = sure->at, .kind = StepMark::Kind::kUncounted});
}

// No count is below zero, so an uncounted stretch before pass 1 is pass 0, and one before pass 0 is
// nothing.
void NumberEarlierPasses(std::vector<StepMark>& marks, int64_t stride, bool spans_runs) {
  std::optional<int64_t> number;
  std::optional<int64_t> outer;
  for (size_t i = marks.size(); i-- > 0;) {
    StepMark& mark = marks[i];
    if (mark.kind == StepMark::Kind::kUncounted && stride == 1) {
      if (number == 0 && mark.may_be_empty) mark.kind = StepMark::Kind::kDiscard;
      if (number == 1 && !mark.may_be_empty) {
        marks.erase(marks.begin() + static_cast<std::ptrdiff_t>(i));
        continue;
      }
    }
    if (mark.kind != StepMark::Kind::kArrival) {
      if (mark.kind != StepMark::Kind::kEnd || !spans_runs) number.reset();
      outer.reset();
      continue;
    }
    if (!mark.job_index && number && (*number - stride >= 0 || !spans_runs))
      mark.job_index = *number - stride;
    if (!mark.outer_index) mark.outer_index = outer;
    number = mark.job_index;
    outer = mark.outer_index;
  }
}

void CountFirstPasses(std::vector<StepMark>& marks, int64_t first_number, int64_t stride,
                      int64_t period_ns) {
  using enum StepMark::Kind;
  // Numbers reach back as far as the last uncounted stretch.
  const auto next = std::ranges::adjacent_find(marks, [](const StepMark& a, const StepMark& b) {
    return a.kind == kUncounted && b.kind == kArrival && b.job_index;
  });
  const auto run_end = std::ranges::adjacent_find(marks, [](const StepMark& a, const StepMark& b) {
    return a.kind != kArrival && (a.kind == kEnd || a.at.time_ns != b.at.time_ns);
  });
  if (next >= run_end) return;
  const StepMark entry = marks.front();
  const StepMark& counted = next[1];
  const int64_t passes = (counted.job_index.value_or(0) - first_number) / stride;
  const int64_t earliest_ns = entry.at.time_ns - entry.error_ns;
  const int64_t latest_ns = counted.at.time_ns + counted.error_ns;
  const int64_t own_ns = OwnNs(Between(entry.at, counted.at)) + entry.error_ns + counted.error_ns;
  if (passes <= 0 || passes > kMostFirstPasses || period_ns == 0 ||
      !CouldRunIn(passes, own_ns, period_ns)) {
    return;
  }
  const int64_t each_ns = std::min(period_ns, (counted.at.time_ns - entry.at.time_ns) / passes);
  std::vector<StepMark> first(passes, entry);
  for (int64_t i = 0; i < passes; ++i) {
    StepMark& mark = first[i];
    mark.job_index = first_number + i * stride;
    mark.outer_index = counted.outer_index;
    if (i == 0) continue;
    const int64_t time_ns = counted.at.time_ns - (passes - i) * each_ns;
    mark.at = Interpolate(entry.at, counted.at, time_ns);
    mark.sampled = true;
    mark.error_ns = std::max(time_ns - earliest_ns, latest_ns - time_ns);
  }
  marks.insert(marks.erase(marks.begin(), next + 1), first.begin(), first.end());
}

}  // namespace stepscope
