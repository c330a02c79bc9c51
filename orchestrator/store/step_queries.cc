#include "orchestrator/store/step_queries.h"

#include <algorithm>
#include <map>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "orchestrator/store/attempts.h"
#include "orchestrator/store/lane_scan.h"
#include "orchestrator/store/paging.h"
#include "orchestrator/store/run_row.h"
#include "orchestrator/store/schema.h"
#include "orchestrator/store/step_blocks.h"
#include "orchestrator/store/step_keys.h"

namespace stepscope {
namespace {

constexpr uint32_t kCursorVersion = 1;
constexpr int64_t kMaxCursorCount = int64_t{1} << 56;

// What a cursor remembers of a request.
v1::ListStepsRequest QueryOf(const v1::ListStepsRequest& request) {
  v1::ListStepsRequest query;
  *query.mutable_filter() = request.filter();
  query.set_order(request.order() == v1::ORDER_START ? v1::ORDER_UNSPECIFIED : request.order());
  query.set_descending(request.descending());
  return query;
}

absl::Status CheckQuery(const v1::ListStepsRequest& query) {
  if (v1::Order_IsValid(query.order()) && v1::Status_IsValid(query.filter().status()))
    return absl::OkStatus();
  return absl::InvalidArgumentError("the order or the status is unknown; give one by its name");
}

// One request's way through the steps.
class StepWalk {
 public:
  StepWalk(Sql* sql, const v1::ListStepsRequest& request)
      : sql_(*sql), request_(request), query_(QueryOf(request)) {}

  absl::Status Run(const StepPageOptions& options, v1::ListStepsResponse* response) {
    RETURN_IF_ERROR(ReadCursor());
    RETURN_IF_ERROR(CheckQuery(query_));
    RETURN_IF_ERROR(ChooseRuns());
    RETURN_IF_ERROR(CheckName());
    ASSIGN_OR_RETURN(const Ledger ledger, Ledger::Read(sql_));
    if (cursor_.ceiling() > ledger.last_event) return BadCursor();
    const bool opens_window = !cursor_.has_last();
    if (opens_window) {
      cursor_.set_floor(cursor_.ceiling());
      cursor_.set_ceiling(ledger.last_event);
    }
    ASSIGN_OR_RETURN(std::vector<Lane> lanes, ChooseLanes(ledger.last_event));
    LaneScan scan(&sql_, std::move(lanes), query_.filter(), query_.order());
    if (opens_window) {
      ASSIGN_OR_RETURN(*cursor_.mutable_survey(),
                       IsRanged() || cursor_.floor() > 0 ? scan.Survey() : scan.Everything());
      cursor_.set_total(cursor_.total() + cursor_.survey().count());
    }
    v1::Pagination& pagination = *response->mutable_pagination();
    const Page page = Paginate(request_, IsRanged() ? cursor_.total() : stored_count_, &pagination);
    ASSIGN_OR_RETURN(const std::vector<StepPosition> places, Find(scan, page));
    cursor_.set_passed(cursor_.passed() + std::min(page.offset, cursor_.total()));
    if (!request_.cursor().empty()) pagination.set_offset(cursor_.passed());
    RETURN_IF_ERROR(ReadSteps(places, page.limit, options.room, response));

    const int given = response->steps_size();
    cursor_.set_passed(cursor_.passed() + given);
    cursor_.clear_last();
    if (std::ssize(places) > given) {
      cursor_.mutable_last()->set_key(places[given - 1].key);
      cursor_.mutable_last()->set_run(places[given - 1].run);
      cursor_.mutable_last()->set_slot(places[given - 1].slot);
    } else {
      cursor_.clear_survey();
    }
    pagination.set_has_more(cursor_.has_last() || (has_later_steps_ && !options.one_window));
    pagination.set_next_cursor(absl::WebSafeBase64Escape(cursor_.SerializeAsString()));
    return absl::OkStatus();
  }

 private:
  struct ChosenRun {
    std::string id;
    int64_t rank = -1;
    v1::RunState state;
  };

  static absl::Status BadCursor() {
    return absl::InvalidArgumentError(
        "the cursor is not from this database; give a page's nextCursor as it is, or leave it out");
  }

  bool IsRanged() const {
    const v1::StepFilter& filter = query_.filter();
    return filter.has_from_unix_ns() || filter.has_to_unix_ns() || filter.has_first_index() ||
           filter.has_last_index();
  }

  absl::Status ReadCursor() {
    const std::string asked = query_.SerializeAsString();
    if (request_.cursor().empty()) {
      cursor_.set_format_version(kCursorVersion);
      cursor_.set_query(asked);
      return absl::OkStatus();
    }
    const auto is_count = [](int64_t count) { return count >= 0 && count < kMaxCursorCount; };
    std::string bytes;
    if (!absl::WebSafeBase64Unescape(request_.cursor(), &bytes) ||
        !cursor_.ParseFromString(bytes) || cursor_.format_version() != kCursorVersion ||
        !query_.ParseFromString(cursor_.query()) || !is_count(cursor_.passed()) ||
        !is_count(cursor_.total())) {
      return BadCursor();
    }
    if (request_.offset() != 0)
      return absl::InvalidArgumentError("a cursor takes the place of an offset; give only one");
    v1::ListStepsRequest alone;
    alone.mutable_filter()->set_run_id(query_.filter().run_id());
    alone.mutable_filter()->set_job(query_.filter().job());
    if (asked != cursor_.query() && asked != alone.SerializeAsString()) {
      return absl::InvalidArgumentError(
          "the cursor is for another order, other conditions or another run; give it alone, or "
          "begin again");
    }
    return absl::OkStatus();
  }

  absl::Status ChooseRuns() {
    const std::string& id = request_.filter().run_id();
    const std::string& job = request_.filter().job();
    if (id.empty() == job.empty())
      return absl::InvalidArgumentError("the filter must name a run or a job; give one of the two");
    absl::Status status = id.empty() ? NoSuchJob() : NoSuchRun();
    RETURN_IF_ERROR(
        sql_.Query(absl::StrCat("SELECT run, id, job_rank, state FROM runs WHERE ",
                                id.empty() ? "job" : "id", " = ?"),
                   {id.empty() ? job : id}, [&](const Sql::Row& row) {
                     if (absl::IsNotFound(status)) status = absl::OkStatus();
                     if (query_.filter().has_rank() && row.Integer(2) != query_.filter().rank())
                       return;
                     ChosenRun& run = runs_[row.Integer(0)] = {row.Text(1), row.Integer(2)};
                     status.Update(ParseStored(row.Bytes(3), &run.state));
                   }));
    if (!status.ok() || job.empty() || query_.filter().attempt() == 0) return status;
    ASSIGN_OR_RETURN(const JobAttempt attempt, ReadAttempt(sql_, job, query_.filter().attempt()));
    std::erase_if(runs_, [&](const auto& entry) {
      return std::ranges::find(attempt.runs, entry.first, &RunRow::key) == attempt.runs.end();
    });
    return absl::OkStatus();
  }

  // A series that has no steps yet is no fault.
  absl::Status CheckName() {
    const std::string& name = query_.filter().name();
    const auto has_steps = [&](const auto& entry) {
      return std::ranges::count(entry.second.state.names(), name) > 0;
    };
    if (name.empty() || std::ranges::any_of(runs_, has_steps)) return absl::OkStatus();
    absl::Status status;
    for (const auto& [key, chosen] : runs_) {
      ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql_, chosen.id));
      status = CheckSeriesName(name, run.digest.totals());
      if (status.ok()) break;
    }
    return status;
  }

  // The position of the run's first step after an event, and the earliest start from there on.
  absl::Status StepsAfter(int64_t key, int64_t event, int64_t* position, int64_t* min_start_ns) {
    return sql_.Query(min_start_ns == nullptr
                          ? "SELECT first_position, 0, 1 FROM arrivals WHERE run = ? AND "
                            "last_event > ? ORDER BY last_event LIMIT 1"
                          : "SELECT min(first_position), min(min_start_ns), count(*) FROM arrivals "
                            "WHERE run = ? AND last_event > ?",
                      {key, event}, [&](const Sql::Row& row) {
                        if (row.Integer(2) == 0) return;
                        *position = row.Integer(0);
                        if (min_start_ns != nullptr) *min_start_ns = row.Integer(1);
                      });
  }

  absl::StatusOr<std::vector<Lane>> ChooseLanes(int64_t last_event) {
    const v1::StepFilter& filter = query_.filter();
    std::vector<Lane> lanes;
    for (const auto& [key, run] : runs_) {
      Lane range{.run = key, .end_position = run.state.next_position()};
      if (cursor_.floor() > 0) {
        range.first_position = range.end_position;
        RETURN_IF_ERROR(StepsAfter(key, cursor_.floor(), &range.first_position,
                                   cursor_.has_last() ? nullptr : &range.min_start_ns));
      }
      if (cursor_.ceiling() < last_event)
        RETURN_IF_ERROR(StepsAfter(key, cursor_.ceiling(), &range.end_position, nullptr));
      for (int i = 0; i < run.state.lane_counts_size(); ++i) {
        range.id = LaneOf(key, i);
        range.count = run.state.lane_counts(i);
        if (range.count == 0 ||
            (!filter.name().empty() && filter.name() != run.state.names(i / kLanesPerName)) ||
            (filter.status() != v1::STATUS_UNSPECIFIED && filter.status() != i % kLanesPerName)) {
          continue;
        }
        stored_count_ += range.count;
        has_later_steps_ |= range.end_position < run.state.next_position();
        if (range.first_position < range.end_position) lanes.push_back(range);
      }
    }
    return lanes;
  }

  // One more than the page, if the window has more.
  absl::StatusOr<std::vector<StepPosition>> Find(LaneScan& scan, const Page& page) {
    const v1::Cursor::Survey& survey = cursor_.survey();
    if (cursor_.has_last()) {
      const StepPosition last{cursor_.last().key(), cursor_.last().run(), cursor_.last().slot()};
      return scan.Find(survey, query_.descending(), last, 0, page.limit + 1);
    }
    if (page.offset >= survey.count()) return std::vector<StepPosition>();
    if (page.offset <= survey.count() / 2)
      return scan.Find(survey, query_.descending(), std::nullopt, page.offset, page.limit + 1);
    const int64_t count = std::min(page.limit + 1, survey.count() - page.offset);
    ASSIGN_OR_RETURN(std::vector<StepPosition> places,
                     scan.Find(survey, !query_.descending(), std::nullopt,
                               survey.count() - page.offset - count, count));
    std::ranges::reverse(places);
    return places;
  }

  absl::Status ReadSteps(const std::vector<StepPosition>& places, int64_t limit, size_t room,
                         v1::ListStepsResponse* response) {
    StepReader reader;
    ReplyRoom reply(room);
    const auto form = request_.brief() ? StepReader::Form::kBrief : StepReader::Form::kNamed;
    std::vector<StepReader::Key> keys;
    for (const StepPosition& place : std::span(places).first(std::min(std::ssize(places), limit)))
      keys.emplace_back(place.run, place.slot & kPositionMask);
    for (std::span left(keys); !left.empty(); left = left.subspan(1)) {
      v1::Step* step = response->add_steps();
      RETURN_IF_ERROR(reader.Read(sql_, left, form, step));
      // The table of keys has no checksums, but must agree with the step that it leads to.
      const int64_t key = places[keys.size() - left.size()].key;
      if (key != step->start_unix_ns() && key != step->wall_ns() &&
          std::cmp_not_equal(key, step->index()))
        return Damaged();
      if (!request_.filter().job().empty()) {
        const ChosenRun& run = runs_.at(left[0].first);
        step->set_run_id(run.id);
        if (run.rank >= 0) step->set_rank(static_cast<int32_t>(run.rank));
      }
      if (!reply.Fits(response->mutable_steps(), response->mutable_pagination())) break;
    }
    return absl::OkStatus();
  }

  Sql& sql_;
  const v1::ListStepsRequest& request_;
  v1::ListStepsRequest query_;
  v1::Cursor cursor_;
  std::map<int64_t, ChosenRun> runs_;  // By key.
  int64_t stored_count_ = 0;           // In the chosen lanes, of any window.
  bool has_later_steps_ = false;
};

}  // namespace

absl::Status ListSteps(Sql& sql, const v1::ListStepsRequest& request,
                       const StepPageOptions& options, v1::ListStepsResponse* response) {
  return StepWalk(&sql, request).Run(options, response);
}

}  // namespace stepscope
