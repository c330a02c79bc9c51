// A column written as "name + 0" is kept from choosing the index, in both databases.
#include "orchestrator/store/lane_scan.h"

#include <algorithm>
#include <deque>
#include <queue>

#include "base/status.h"
#include "orchestrator/store/step_keys.h"

namespace stepscope {
namespace {

constexpr int64_t kFewestAtOnce = 4;
constexpr int64_t kMostAtOnce = 4096;

int64_t Signed(uint64_t index) {
  return static_cast<int64_t>(std::min<uint64_t>(index, INT64_MAX));
}

void AddPositions(const Lane& lane, std::string* text, Sql::Values* values) {
  absl::StrAppend(text, " AND (slot & ", kPositionMask, ") BETWEEN ? AND ?");
  values->insert(values->end(), {lane.first_position, lane.end_position - 1});
}

}  // namespace

// A lane's next places.
struct LaneScan::Reading {
  const Lane* lane = nullptr;
  StepPosition last;  // The query goes on from its key and slot.
  std::deque<StepPosition> ahead;
  int64_t at_once = 0;
  bool ended = false;
};

const char* LaneScan::KeyColumn() const {
  return order_ == v1::ORDER_INDEX      ? "step_index"
         : order_ == v1::ORDER_DURATION ? "wall_ns"
                                        : "start_ns";
}

void LaneScan::AddIndexRange(bool as_index, std::string* text, Sql::Values* values) const {
  if (!HasIndexRange()) return;
  absl::StrAppend(text, " AND step_index", as_index ? "" : " + 0", " BETWEEN ? AND ?");
  values->insert(values->end(),
                 {Signed(filter_.first_index()),
                  filter_.has_last_index() ? Signed(filter_.last_index()) : INT64_MAX});
}

v1::Cursor::Survey LaneScan::Everything() const {
  v1::Cursor::Survey survey;
  for (const Lane& lane : lanes_) survey.set_count(survey.count() + lane.count);
  survey.set_max_start_ns(INT64_MAX);
  survey.set_max_key(INT64_MAX);
  return survey;
}

absl::StatusOr<v1::Cursor::Survey> LaneScan::Survey() {
  v1::Cursor::Survey survey;
  survey.set_min_start_ns(INT64_MAX);
  survey.set_min_key(INT64_MAX);
  for (const Lane& lane : lanes_) {
    const bool by_index = HasIndexRange() && lane.first_position == 0;
    const char* start = by_index ? "start_ns + 0" : "start_ns";
    std::string text = absl::StrCat(
        "SELECT count(*), min(start_ns), max(start_ns), min(", KeyColumn(), "), max(", KeyColumn(),
        ") FROM steps WHERE lane = ? AND ", start, " >= ? AND ", start, " < ?");
    Sql::Values values = {lane.id, std::max(filter_.from_unix_ns(), lane.min_start_ns),
                          filter_.has_to_unix_ns() ? filter_.to_unix_ns() : INT64_MAX};
    AddIndexRange(by_index, &text, &values);
    AddPositions(lane, &text, &values);
    RETURN_IF_ERROR(sql_.Query(text, values, [&](const Sql::Row& row) {
      if (row.Integer(0) == 0) return;
      survey.set_count(survey.count() + row.Integer(0));
      survey.set_min_start_ns(std::min(survey.min_start_ns(), row.Integer(1)));
      survey.set_max_start_ns(std::max(survey.max_start_ns(), row.Integer(2)));
      survey.set_min_key(std::min(survey.min_key(), row.Integer(3)));
      survey.set_max_key(std::max(survey.max_key(), row.Integer(4)));
    }));
  }
  return survey;
}

absl::Status LaneScan::Refill(const v1::Cursor::Survey& survey, bool descending, bool sorts,
                              int64_t skip, Reading& reading) {
  const std::string key = absl::StrCat(KeyColumn(), sorts ? " + 0" : "");
  std::string text = absl::StrCat("SELECT ", KeyColumn(), ", slot FROM steps WHERE lane = ? AND (",
                                  key, ", slot) ", descending ? "<" : ">", " (?, ?) AND ", key,
                                  descending ? " >= ?" : " <= ?");
  Sql::Values values = {reading.lane->id, reading.last.key, reading.last.slot,
                        descending ? survey.min_key() : survey.max_key()};
  // The survey's bounds of the key stand for the filter's range of the same column.
  if (order_ == v1::ORDER_INDEX || order_ == v1::ORDER_DURATION) {
    absl::StrAppend(&text, " AND start_ns", sorts ? "" : " $FILTER", " BETWEEN ? AND ?");
    values.insert(values.end(), {survey.min_start_ns(), survey.max_start_ns()});
  }
  if (order_ != v1::ORDER_INDEX) AddIndexRange(/*as_index=*/false, &text, &values);
  AddPositions(*reading.lane, &text, &values);
  const char* direction = descending ? " DESC" : "";
  absl::StrAppend(&text, " ORDER BY ", key, direction, ", slot", direction, " LIMIT ? OFFSET ?");
  values.insert(values.end(), {reading.at_once, skip});
  RETURN_IF_ERROR(sql_.Query(text, values, [&](const Sql::Row& row) {
    reading.ahead.push_back(reading.last = {row.Integer(0), reading.lane->run, row.Integer(1)});
  }));
  reading.ended = std::ssize(reading.ahead) < reading.at_once;
  reading.at_once = std::min(2 * reading.at_once, kMostAtOnce);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<StepPosition>> LaneScan::Find(const v1::Cursor::Survey& survey,
                                                         bool descending,
                                                         std::optional<StepPosition> after,
                                                         int64_t skip, int64_t count) {
  std::vector<StepPosition> places;
  if (survey.count() == 0) return places;
  // A few steps that lie close in time are far apart by duration: sorting them all is quicker than
  // passing over all others in that index.
  const auto all = static_cast<double>(Everything().count());
  const auto chosen = static_cast<double>(survey.count());
  const bool sorts = order_ == v1::ORDER_DURATION && 2 * chosen < all &&
                     2 * chosen * chosen < static_cast<double>(skip + count) * all;
  const int64_t before_all = descending ? INT64_MAX : -1;
  const int64_t after_all = descending ? -1 : INT64_MAX;
  const int64_t skipped_by_query = lanes_.size() == 1 ? std::exchange(skip, 0) : 0;

  const auto is_later = [&](const Reading* a, const Reading* b) {
    return (a->ahead.front() > b->ahead.front()) != descending;
  };
  std::priority_queue<Reading*, std::vector<Reading*>, decltype(is_later)> next(is_later);
  std::deque<Reading> readings;
  for (const Lane& lane : lanes_) {
    StepPosition last{descending ? survey.max_key() : survey.min_key(), lane.run, before_all};
    if (after) {
      last = *after;
      if (lane.run != after->run)
        last.slot = (lane.run < after->run) != descending ? after_all : before_all;
    }
    const auto share = static_cast<double>(skip + count) * static_cast<double>(lane.count) / all;
    Reading& reading = readings.emplace_back(Reading{
        &lane,
        last,
        {},
        std::min({static_cast<int64_t>(1.25 * share) + kFewestAtOnce, skip + count, kMostAtOnce})});
    RETURN_IF_ERROR(Refill(survey, descending, sorts, skipped_by_query, reading));
    if (!reading.ahead.empty()) next.push(&reading);
  }
  while (!next.empty()) {
    Reading& reading = *next.top();
    next.pop();
    if (skip-- <= 0) places.push_back(reading.ahead.front());
    if (std::ssize(places) == count) break;
    reading.ahead.pop_front();
    if (reading.ahead.empty() && !reading.ended)
      RETURN_IF_ERROR(Refill(survey, descending, sorts, 0, reading));
    if (!reading.ahead.empty()) next.push(&reading);
  }
  return places;
}

}  // namespace stepscope
