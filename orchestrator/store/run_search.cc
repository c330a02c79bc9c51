#include "orchestrator/store/run_search.h"

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "orchestrator/store/attempts.h"
#include "orchestrator/store/job_findings.h"
#include "orchestrator/store/listings.h"
#include "orchestrator/store/paging.h"

namespace stepscope {
namespace {

// Each count of words is another statement to keep prepared.
constexpr size_t kMaxSearchWords = 8;
// A run that has ended badly needs attention for this long.
constexpr int64_t kRecentTroubleNs = kSecond * 24 * 3600;

// Where one of twenty runs matches, sorting the matches takes as long as finding a page by index.
constexpr int64_t kProbedRuns = 1000;
constexpr int64_t kManyMatches = kProbedRuns / 20;

constexpr char kIsStraggler[] = "run IN (SELECT run FROM stragglers)";

// A piece of SQL with its values.
class Clause {
 public:
  void Require(absl::string_view condition, const Sql::Values& values) {
    absl::StrAppend(&text_, text_.empty() ? " WHERE " : " AND ", condition);
    values_.insert(values_.end(), values.begin(), values.end());
  }
  // The same, with a condition that is tried first. It refers to this one's texts.
  Clause After(absl::string_view condition, const Sql::Values& values) const {
    Clause both;
    both.Require(condition, values);
    if (!text_.empty()) both.Require(absl::StripPrefix(text_, " WHERE "), values_);
    return both;
  }
  absl::string_view Keep(absl::string_view text) { return kept_.emplace_back(Searchable(text)); }

  const std::string& text() const { return text_; }
  const Sql::Values& values() const { return values_; }

 private:
  std::string text_;
  Sql::Values values_;
  std::deque<std::string> kept_;
};

std::string IsOpen() { return absl::StrCat("state <= ", v1::StoredRun::STATE_STUCK); }

void RequireState(v1::StoredRun::State state, int64_t now_ns, Clause& where) {
  if (state == v1::StoredRun::STATE_SILENT)
    return where.Require(IsOpen() + " AND seen_ns < ?", {now_ns - kRunSilenceNs});
  const bool is_open = state == v1::StoredRun::STATE_LIVE || state == v1::StoredRun::STATE_STUCK;
  where.Require("state = ? AND seen_ns >= ?",
                {int64_t{state}, is_open ? now_ns - kRunSilenceNs : 0});
}

absl::Status RequireAttempt(Sql& sql, const v1::ListRunsRequest& request, Clause& where) {
  if (request.job().empty())
    return absl::InvalidArgumentError("an attempt is one of a job's; give the job too");
  ASSIGN_OR_RETURN(const JobAttempt attempt, ReadAttempt(sql, request.job(), request.attempt()));
  const auto [one, other] = std::ranges::minmax_element(
      attempt.runs, {}, [](const RunRow& run) { return run.info.owner_uid(); });
  where.Require("owner_uid IN (?, ?) AND born_ns BETWEEN ? AND ?",
                {int64_t{one->info.owner_uid()}, int64_t{other->info.owner_uid()},
                 attempt.runs.front().listing().born_ns, attempt.runs.back().listing().born_ns});
  return absl::OkStatus();
}

// The cheap conditions come first.
absl::Status RequireAll(Sql& sql, const v1::ListRunsRequest& request, int64_t now_ns,
                        Clause& where) {
  const std::vector<absl::string_view> words =
      absl::StrSplit(request.search(), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  if (words.size() > kMaxSearchWords)
    return absl::InvalidArgumentError("the search has over 8 words; give fewer, or use command");
  if (!request.job().empty()) where.Require("job = ?", {request.job()});
  if (request.attempt() != 0) RETURN_IF_ERROR(RequireAttempt(sql, request, where));
  if (request.has_rank()) where.Require("job_rank = ?", {int64_t{request.rank()}});
  for (const std::string* name : {&request.host(), &request.node()}) {
    if (!name->empty()) where.Require("(host = ? OR node = ?)", {*name, *name});
  }
  if (request.state() != v1::StoredRun::STATE_UNSPECIFIED)
    RequireState(request.state(), now_ns, where);
  if (request.finding() != v1::Finding::KIND_UNSPECIFIED) {
    const bool of_job = request.finding() == v1::Finding::KIND_STRAGGLER;
    where.Require(
        absl::StrCat("((findings & ?) <> 0", of_job ? " OR " : "", of_job ? kIsStraggler : "", ")"),
        {static_cast<int64_t>(BitOf(request.finding()))});
  }
  for (const absl::string_view word : words) {
    const absl::string_view text = where.Keep(word);
    where.Require("($FIND(command, ?) > 0 OR $FIND(labels, ?) > 0)", {text, text});
  }
  if (!request.command().empty())
    where.Require("$FIND(command, ?) > 0", {where.Keep(request.command())});
  return absl::OkStatus();
}

// Appends the runs that `where` finds, until there are `count` keys. INT64_MAX takes all.
absl::Status AddKeys(Sql& sql, const Clause& where, const std::string& order,
                     const Sql::Values& order_values, int64_t count, std::vector<int64_t>* keys) {
  if (std::ssize(*keys) >= count) return absl::OkStatus();
  Sql::Values values = where.values();
  values.insert(values.end(), order_values.begin(), order_values.end());
  values.emplace_back(count - std::ssize(*keys));
  // A walk through the whole index takes twice as long as one through the table.
  const char* start = count == INT64_MAX ? "start_ns + 0" : "start_ns";
  return sql.Query(absl::StrCat("SELECT run FROM listings", where.text(), " ORDER BY ", order,
                                start, " DESC, run DESC LIMIT ?"),
                   values, [&](const Sql::Row& row) { keys->push_back(row.Integer(0)); });
}

// As ListRunsRequest.ORDER_ATTENTION says. Few runs need any, so only those are sorted by it.
absl::Status AddKeysByUrgency(Sql& sql, const Clause& where, int64_t now_ns, int64_t count,
                              std::vector<int64_t>* keys) {
  constexpr uint64_t kGrave =
      BitOf(v1::Finding::KIND_STRAGGLER) | BitOf(v1::Finding::KIND_OUT_OF_MEMORY);
  const std::string is_urgent = absl::StrCat("(state NOT IN (", v1::StoredRun::STATE_FINISHED, ", ",
                                             v1::StoredRun::STATE_ENDED, ") AND seen_ns >= ?)");
  const std::string urgency = absl::StrCat(
      "CASE WHEN NOT ", IsOpen(),
      " OR seen_ns < ? THEN 2 WHEN state = ", v1::StoredRun::STATE_STUCK,
      " THEN 0 WHEN (findings & ", kGrave, ") <> 0 OR ", kIsStraggler, " THEN 1 ELSE 3 END, ");
  const Sql::Values recent = {now_ns - kRecentTroubleNs};
  RETURN_IF_ERROR(
      AddKeys(sql, where.After(is_urgent, recent), urgency, {now_ns - kRunSilenceNs}, count, keys));
  return AddKeys(sql, where.After("NOT " + is_urgent, recent), "", {}, count, keys);
}

// A search has time to read all runs only once. If few match, that reading gives them all. If many
// do, it counts them, and an index soon gives a page. The newest runs tell which is likely.
absl::StatusOr<std::vector<int64_t>> FindPage(Sql& sql, const v1::ListRunsRequest& request,
                                              v1::Pagination* pagination) {
  ASSIGN_OR_RETURN(const int64_t now_ns, sql.Integer("SELECT $NOW"));
  Clause where;
  RETURN_IF_ERROR(RequireAll(sql, request, now_ns, where));
  std::vector<int64_t> keys;
  const auto find = [&](int64_t count) {
    return request.order() == v1::ListRunsRequest::ORDER_ATTENTION
               ? AddKeysByUrgency(sql, where, now_ns, count, &keys)
               : AddKeys(sql, where, "", {}, count, &keys);
  };
  Sql::Values probe = {kProbedRuns};
  probe.insert(probe.end(), where.values().begin(), where.values().end());
  ASSIGN_OR_RETURN(int64_t total,
                   sql.Integer("SELECT count(*) FROM (SELECT * FROM listings ORDER BY start_ns "
                               "DESC, run DESC LIMIT ?) AS newest" +
                                   where.text(),
                               probe));
  if (total < kManyMatches) {
    RETURN_IF_ERROR(find(INT64_MAX));
    total = std::ssize(keys);
  } else {
    ASSIGN_OR_RETURN(total,
                     sql.Integer("SELECT count(*) FROM listings" + where.text(), where.values()));
  }
  const Page page = Paginate(request, total, pagination);
  if (page.offset >= total) return std::vector<int64_t>();
  const int64_t end = page.offset + std::min(page.limit, total - page.offset);
  if (keys.empty()) RETURN_IF_ERROR(find(end));
  keys.resize(std::min(end, std::ssize(keys)));
  keys.erase(keys.begin(), keys.begin() + std::min(page.offset, std::ssize(keys)));
  return keys;
}

}  // namespace

absl::Status ListRuns(Sql& sql, const v1::ListRunsRequest& request, size_t room,
                      v1::ListRunsResponse* response) {
  ASSIGN_OR_RETURN(const std::vector<int64_t> keys,
                   FindPage(sql, request, response->mutable_pagination()));
  ReplyRoom reply(room);
  for (const int64_t key : keys) {
    ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql, key));
    v1::StoredRun& stored = *response->add_runs() = run.ToStored("");
    stored.mutable_summary()->clear_latest_step();
    stored.mutable_summary()->clear_slowest_step();
    stored.mutable_summary()->clear_top_functions();
    if (request.with_findings()) RETURN_IF_ERROR(AddFirstFinding(sql, run, &stored));
    if (!reply.Fits(response->mutable_runs(), response->mutable_pagination())) break;
  }
  return absl::OkStatus();
}

}  // namespace stepscope
