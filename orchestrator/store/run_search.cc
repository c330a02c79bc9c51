#include "orchestrator/store/run_search.h"

#include <deque>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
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

constexpr char kIsStraggler[] = "run IN (SELECT run FROM stragglers)";

// A piece of SQL with its values.
class Clause {
 public:
  void Require(absl::string_view condition, const Sql::Values& values) {
    absl::StrAppend(&text_, text_.empty() ? " WHERE " : " AND ", condition);
    values_.insert(values_.end(), values.begin(), values.end());
  }
  // In the form that `words` has.
  absl::string_view Keep(absl::string_view text) {
    return kept_.emplace_back(absl::AsciiStrToLower(Printable(text)));
  }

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
  where.Require("owner_uid = ? AND born_ns BETWEEN ? AND ?",
                {int64_t{attempt.runs[0].info.owner_uid()}, attempt.runs.front().listing().born_ns,
                 attempt.runs.back().listing().born_ns});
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
  for (const absl::string_view word : words)
    where.Require("$FIND(words, ?) > 0", {where.Keep(word)});
  if (!request.command().empty()) {
    where.Require("$FIND(substr(words, CAST(command_at AS INTEGER)), ?) > 0",
                  {where.Keep(request.command())});
  }
  return absl::OkStatus();
}

// As ListRunsRequest.ORDER_ATTENTION says. Its values are two times: that since which trouble is
// recent, and that since which a run that is not silent has been seen.
std::string Urgency() {
  constexpr uint64_t kGrave =
      BitOf(v1::Finding::KIND_STRAGGLER) | BitOf(v1::Finding::KIND_OUT_OF_MEMORY);
  return absl::StrCat(
      "CASE WHEN state = ", v1::StoredRun::STATE_FINISHED,
      " OR state = ", v1::StoredRun::STATE_ENDED, " OR seen_ns < ? THEN 4 WHEN NOT ", IsOpen(),
      " OR seen_ns < ? THEN 2 WHEN state = ", v1::StoredRun::STATE_STUCK,
      " THEN 0 WHEN (findings & ", kGrave, ") <> 0 OR ", kIsStraggler, " THEN 1 ELSE 3 END, ");
}

absl::StatusOr<std::vector<int64_t>> FindPage(Sql& sql, const v1::ListRunsRequest& request,
                                              v1::Pagination* pagination) {
  ASSIGN_OR_RETURN(const int64_t now_ns, sql.Integer("SELECT $NOW"));
  Clause where;
  RETURN_IF_ERROR(RequireAll(sql, request, now_ns, where));
  ASSIGN_OR_RETURN(const int64_t total,
                   sql.Integer("SELECT count(*) FROM listings" + where.text(), where.values()));
  const Page page = Paginate(request, total, pagination);
  std::vector<int64_t> keys;
  if (page.offset >= total) return keys;
  const bool by_urgency = request.order() == v1::ListRunsRequest::ORDER_ATTENTION;
  Sql::Values values = where.values();
  if (by_urgency) values.insert(values.end(), {now_ns - kRecentTroubleNs, now_ns - kRunSilenceNs});
  values.insert(values.end(), {std::min(page.limit, total - page.offset), page.offset});
  RETURN_IF_ERROR(sql.Query(
      absl::StrCat("SELECT run FROM listings", where.text(), " ORDER BY ",
                   by_urgency ? Urgency() : "", "start_ns DESC, run DESC LIMIT ? OFFSET ?"),
      values, [&](const Sql::Row& row) { keys.push_back(row.Integer(0)); }));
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
