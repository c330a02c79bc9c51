#include "orchestrator/store/event_log.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "orchestrator/store/paging.h"
#include "orchestrator/store/run_row.h"
#include "orchestrator/store/schema.h"
#include "orchestrator/store/step_blocks.h"

namespace stepscope {
namespace {

constexpr int64_t kPollNs = 100 * kMillisecond;
constexpr int64_t kArrivalsAtOnce = 200;
// A filter by job looks at no more event ids for one page.
constexpr int64_t kIdsAtOnce = 200'000;

struct Arrival {
  int64_t first_event = 0;
  int64_t last_event = 0;
  int64_t run = 0;
  int64_t first_position = 0;
  int64_t step_count = 0;
  v1::Remarks remarks;
  v1::Event head;  // What its events have in common.
};

// One page of events.
class EventPage {
 public:
  EventPage(Sql* sql, const v1::EventsRequest& request, size_t room,
            v1::ListEventsResponse* response)
      : sql_(*sql), request_(request), room_(room), response_(*response) {}

  absl::Status Fill() {
    ASSIGN_OR_RETURN(const Ledger ledger, Ledger::Read(sql_));
    if (request_.from_now() && request_.after_id() != 0)
      return absl::InvalidArgumentError("from_now takes the place of after_id; give only one");
    if (std::cmp_greater(request_.after_id(), ledger.last_event)) {
      return absl::OutOfRangeError(
          absl::StrCat("the last event is ", ledger.last_event,
                       ", so that id is from another database; begin again from 0, or from now"));
    }
    given_ = request_.from_now() ? ledger.last_event : static_cast<int64_t>(request_.after_id());
    if (given_ != 0 && given_ < ledger.expired_event) {
      v1::Event& event = *response_.add_events();
      event.set_id(ledger.expired_event);
      event.set_expired(true);
    }
    given_ = std::max(given_, ledger.expired_event);
    const int64_t end = request_.job().empty() || !request_.run_id().empty()
                            ? ledger.last_event
                            : std::min(ledger.last_event, given_ + kIdsAtOnce);
    ASSIGN_OR_RETURN(const std::vector<Arrival> arrivals, ReadArrivals(end));
    for (const Arrival& arrival : arrivals) {
      if (!full_) RETURN_IF_ERROR(AddEventsOf(arrival));
    }
    if (!full_ && std::ssize(arrivals) < kArrivalsAtOnce) given_ = std::max(given_, end);
    response_.set_last_id(given_);
    response_.set_has_more(given_ < ledger.last_event);
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::vector<Arrival>> ReadArrivals(int64_t end) {
    // CROSS JOIN and "+ 0" keep each planner to the arrivals as the outer loop.
    std::string text =
        "SELECT first_event, last_event, a.run, first_position, step_count, remarks, id, job, "
        "job_rank, host FROM arrivals a CROSS JOIN runs r WHERE r.run = a.run + 0 AND "
        "last_event > ? AND last_event <= ?";
    // The last batch that begins within the range may end beyond it.
    ASSIGN_OR_RETURN(
        const int64_t last,
        sql_.Integer("SELECT min(last_event) FROM arrivals WHERE last_event >= ?", {end}));
    Sql::Values values = {given_, last};
    if (!request_.run_id().empty()) {
      text += " AND a.run = (SELECT run FROM runs WHERE id = ?)";
      values.emplace_back(request_.run_id());
    }
    if (!request_.job().empty()) {
      text += " AND job || '' = ?";
      values.emplace_back(request_.job());
    }
    values.emplace_back(kArrivalsAtOnce);
    std::vector<Arrival> arrivals;
    absl::Status parsed;
    RETURN_IF_ERROR(
        sql_.Query(text + " ORDER BY last_event LIMIT ?", values, [&](const Sql::Row& row) {
          Arrival& arrival = arrivals.emplace_back(Arrival{
              row.Integer(0), row.Integer(1), row.Integer(2), row.Integer(3), row.Integer(4)});
          parsed.Update(ParseStored(row.Bytes(5), &arrival.remarks));
          arrival.head.set_run_id(row.Text(6));
          arrival.head.set_job(row.Text(7));
          if (row.Integer(8) >= 0) arrival.head.set_rank(static_cast<int32_t>(row.Integer(8)));
          arrival.head.set_host(row.Text(9));
        }));
    RETURN_IF_ERROR(parsed);
    return arrivals;
  }

  // The order here gives events their ids, so the kinds that stored remarks have must keep it.
  absl::Status AddEventsOf(const Arrival& arrival) {
    int64_t id = arrival.first_event;
    absl::Status status;
    const auto add = [&](absl::FunctionRef<void(v1::Event&)> fill) {
      if (id++ <= given_ || full_ || !status.ok()) return;
      full_ = response_.events_size() >= PageSize(request_.limit());
      if (full_) return;
      v1::Event& event = *response_.add_events() = arrival.head;
      event.set_id(id - 1);
      fill(event);
      full_ = !room_.Fits(response_.mutable_events(), nullptr);
      if (!full_) given_ = id - 1;
    };
    const v1::Remarks& remarks = arrival.remarks;
    if (remarks.starts_run()) {
      add([&](v1::Event& event) {
        absl::StatusOr<RunRow> run = RunRow::Find(sql_, event.run_id());
        status = run.status();
        if (run.ok()) event.mutable_run_started()->Swap(&run->info);
      });
    }
    const auto form = request_.brief() ? StepReader::Form::kBrief : StepReader::Form::kNamed;
    for (int64_t i = 0; i < arrival.step_count; ++i) {
      add([&](v1::Event& event) {
        status =
            steps_.Read(sql_, arrival.run, arrival.first_position + i, form, event.mutable_step());
      });
    }
    for (const v1::Gap& gap : remarks.gaps())
      add([&](v1::Event& event) { *event.mutable_gap() = gap; });
    for (int i = 0; i < remarks.notices_size(); ++i) {
      add([&](v1::Event& event) {
        event.set_notice(remarks.notices(i));
        if (remarks.typed_notices_size() == remarks.notices_size())
          *event.mutable_typed_notice() = remarks.typed_notices(i);
      });
    }
    for (const v1::Adjustment& adjustment : remarks.adjustments())
      add([&](v1::Event& event) { *event.mutable_adjustment() = adjustment; });
    for (const v1::Finding& finding : remarks.findings())
      add([&](v1::Event& event) { *event.mutable_finding() = finding; });
    for (const v1::Finding& finding : remarks.job_findings())
      add([&](v1::Event& event) { *event.mutable_job_finding() = finding; });
    if (remarks.has_end())
      add([&](v1::Event& event) { *event.mutable_run_ended() = remarks.end(); });
    if (!full_) given_ = arrival.last_event;
    return status;
  }

  Sql& sql_;
  const v1::EventsRequest& request_;
  ReplyRoom room_;
  v1::ListEventsResponse& response_;
  StepReader steps_;
  int64_t given_ = 0;  // The consumer will have had all up to this id.
  bool full_ = false;
};

}  // namespace

absl::Status EventLog::List(const RunReader& reader, const v1::EventsRequest& request, size_t room,
                            v1::ListEventsResponse* response) {
  return reader.Read([&](Sql& sql) { return EventPage(&sql, request, room, response).Fill(); });
}

bool EventLog::Wait(uint64_t id) {
  std::unique_lock lock(mutex_);
  const auto has_news = [&] { return std::cmp_greater(last_event_, id); };
  changed_.wait_for(lock, std::chrono::nanoseconds(asked_ns_ + kPollNs - MonotonicNow()),
                    [&] { return has_news() || asked_ns_ == 0; });
  if (has_news() || MonotonicNow() - asked_ns_ < kPollNs) return has_news();
  asked_ns_ = MonotonicNow();
  lock.unlock();
  absl::StatusOr<Ledger> ledger;
  const absl::Status status =
      database_->Read([&](Sql& sql) { return (ledger = Ledger::Read(sql)).status(); });
  if (!status.ok()) return true;  // The caller's own query will tell it why.
  lock.lock();
  last_event_ = ledger->last_event;
  changed_.notify_all();
  return has_news();
}

void EventLog::Notify() {
  const std::lock_guard lock(mutex_);
  asked_ns_ = 0;
  changed_.notify_one();
}

}  // namespace stepscope
