#include "orchestrator/store/rank_positions.h"

#include <algorithm>

namespace stepscope {
namespace {

// These keep sums of numbers far from overflow, and a survey small.
constexpr int64_t kGreatestJobNumber = int64_t{1} << 40;
constexpr size_t kMaxOuterPasses = 100'000;

}  // namespace

void RankPositions::Survey(Row& row, const StripStep& step) {
  ++row.step_count;
  if (!step.job_index) return;
  const std::pair number(step.outer_index.value_or(0), *step.job_index);
  const bool falls = row.numbered_count++ > 0 && number.second <= row.latest_number.second;
  numbers_restart_ |= falls;
  if (number.second < 0 || number.second > kGreatestJobNumber ||
      (falls && number.first <= row.latest_number.first) || passes_.size() > kMaxOuterPasses)
    numbers_are_usable_ = false;
  row.latest_number = number;
  if (!numbers_are_usable_) return;
  OuterPass& pass = passes_[number.first];
  pass = {std::min(pass.first, number.second), std::max(pass.last, number.second)};
}

// A run that began before the first row's second step has missed none. Otherwise the clocks say
// how many, unless they put its steps after all of that row's.
std::optional<uint64_t> RankPositions::FirstCount(int64_t run_start_ns,
                                                  const StripStep& step) const {
  const std::vector<int64_t>& starts = first_row_starts_ns_;
  if (starts.size() < 2 || run_start_ns <= starts[1] || step.start_ns > starts.back())
    return std::nullopt;
  const auto later = std::ranges::lower_bound(starts, step.start_ns);
  const bool is_nearer_before =
      later != starts.begin() &&
      (step.partial || step.start_ns - later[-1] < *later - step.start_ns);
  return first_row_count_ + (later - starts.begin()) - (is_nearer_before ? 1 : 0);
}

std::optional<uint64_t> RankPositions::Place(size_t row_number, int64_t run_start_ns,
                                             uint64_t unread_count, const StripStep& step) {
  rows_.resize(std::max(rows_.size(), row_number + 1));
  Row& row = rows_[row_number];
  Survey(row, step);
  std::optional<uint64_t>& position = row.latest_position;
  if (kind_ == v1::Chart::POSITIONS_COUNTED) {
    position = position ? *position + 1 : FirstCount(run_start_ns, step).value_or(unread_count);
    if (row_number == 0 && first_row_starts_ns_.empty()) first_row_count_ = *position;
    if (row_number == 0) first_row_starts_ns_.push_back(step.start_ns);
  } else if (step.job_index && numbers_are_usable_) {
    const auto shift = shifts_.find(step.outer_index.value_or(0));
    position = *step.job_index + (shift == shifts_.end() ? 0 : shift->second);
  } else if (position) {
    ++*position;
  }
  return position;
}

std::optional<RankPositions> RankPositions::Revised() const {
  const auto is_numbered = [](const Row& row) { return 2 * row.numbered_count >= row.step_count; };
  RankPositions revised(!numbers_are_usable_ || !std::ranges::all_of(rows_, is_numbered)
                            ? v1::Chart::POSITIONS_COUNTED
                        : numbers_restart_ ? v1::Chart::POSITIONS_OUTER_PASSES
                                           : v1::Chart::POSITIONS_JOB_NUMBERS);
  if (revised.kind_ == kind_ || rows_.empty()) return std::nullopt;
  if (revised.kind_ != v1::Chart::POSITIONS_OUTER_PASSES) return revised;
  int64_t next = 0;
  for (const auto& [outer, pass] : passes_) {
    revised.shifts_[outer] = next - pass.first;
    next += pass.last - pass.first + 1;
  }
  return revised;
}

}  // namespace stepscope
