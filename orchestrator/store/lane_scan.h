#ifndef STEPSCOPE_ORCHESTRATOR_STORE_LANE_SCAN_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_LANE_SCAN_H_

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "orchestrator/sql/database.h"
#include "proto/query.pb.h"
#include "proto/stored.pb.h"

namespace stepscope {

// Where a step stands in an order. Every step has its own.
struct StepPosition {
  int64_t key = 0;  // Its start, index or duration.
  int64_t run = 0;
  int64_t slot = 0;

  auto operator<=>(const StepPosition&) const = default;
};

// One lane's steps in a range of positions.
struct Lane {
  int64_t run = 0;
  int64_t id = 0;
  int64_t count = 0;  // Of the whole lane.
  int64_t first_position = 0;
  int64_t end_position = 0;
  int64_t min_start_ns = 0;  // No step in the range began before it.
};

// Finds steps in a set of lanes, by merging each one's index. Only the filter's times and indexes
// count: the rest of it has chosen the lanes.
class LaneScan {
 public:
  LaneScan(Sql* sql, std::vector<Lane> lanes, const v1::StepFilter& filter, v1::Order order)
      : sql_(*sql), lanes_(std::move(lanes)), filter_(filter), order_(order) {}

  // Counts the steps and bounds their keys, at a cost in proportion to their number.
  absl::StatusOr<v1::Cursor::Survey> Survey();
  // The survey that needs no query: it is right if the lanes are whole and nothing is filtered.
  v1::Cursor::Survey Everything() const;

  // Up to `count` places, which follow `after` and then `skip` more.
  absl::StatusOr<std::vector<StepPosition>> Find(const v1::Cursor::Survey& survey, bool descending,
                                                 std::optional<StepPosition> after, int64_t skip,
                                                 int64_t count);

 private:
  struct Reading;

  const char* KeyColumn() const;
  bool HasIndexRange() const { return filter_.has_first_index() || filter_.has_last_index(); }
  void AddIndexRange(bool as_index, std::string* text, Sql::Values* values) const;
  absl::Status Refill(const v1::Cursor::Survey& survey, bool descending, bool sorts, int64_t skip,
                      Reading& reading);

  Sql& sql_;
  const std::vector<Lane> lanes_;
  const v1::StepFilter& filter_;
  const v1::Order order_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_LANE_SCAN_H_
