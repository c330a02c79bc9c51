#ifndef STEPSCOPE_ORCHESTRATOR_STORE_RANK_POSITIONS_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_RANK_POSITIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "orchestrator/store/strips.h"
#include "proto/views.pb.h"

namespace stepscope {

// Gives the steps of several ranks positions that agree among the ranks. Which kind of position
// suits them is known only once all have been seen, so a reader guesses, and reads them again if
// Revised() has a better kind. Rows must come in the order in which their runs began.
class RankPositions {
 public:
  explicit RankPositions(v1::Chart::Positions kind) : kind_(kind) {}

  v1::Chart::Positions kind() const { return kind_; }
  // Takes each row's steps in order. Nothing for a step from before its row's first number.
  // `unread_count` is the number of the row's steps before its first that are not read or kept.
  std::optional<uint64_t> Place(size_t row_number, int64_t run_start_ns, uint64_t unread_count,
                                const StripStep& step);
  // Nothing if the positions so far are right.
  std::optional<RankPositions> Revised() const;

 private:
  struct Row {
    uint64_t step_count = 0;
    uint64_t numbered_count = 0;
    std::pair<int64_t, int64_t> latest_number;  // The outer pass, and the step.
    std::optional<uint64_t> latest_position;
  };
  struct OuterPass {
    int64_t first = INT64_MAX;
    int64_t last = 0;
  };

  void Survey(Row& row, const StripStep& step);
  std::optional<uint64_t> FirstCount(int64_t run_start_ns, const StripStep& step) const;

  v1::Chart::Positions kind_;
  std::map<int64_t, int64_t> shifts_;  // For POSITIONS_OUTER_PASSES: what each adds to its numbers.
  std::vector<Row> rows_;
  std::vector<int64_t> first_row_starts_ns_;
  uint64_t first_row_count_ = 0;  // The position of the first of those.
  std::map<int64_t, OuterPass> passes_;
  bool numbers_are_usable_ = true;
  bool numbers_restart_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_RANK_POSITIONS_H_
