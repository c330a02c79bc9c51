#include "orchestrator/store/job_findings.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "analysis/rank_comparison.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "orchestrator/store/attempts.h"
#include "orchestrator/store/findings.h"
#include "proto/batch.h"

namespace stepscope {
namespace {

constexpr size_t kMaxPaces = 4096;
// Each rank's news would otherwise read all ranks.
constexpr int64_t kRunsComparedAtOnce = 32;
constexpr int64_t kPauseForEachRunNs = 10 * kMillisecond;
// A run tells of its ranks this often, so news that a pause has passed over is soon taken up.
constexpr int64_t kLongestPauseNs = 10 * kSecond;
constexpr size_t kHeadlineBytes = 1000;
constexpr int kMaxStuckRunsShown = 3;

absl::StatusOr<ComparedRanks> CompareAttempt(Sql& sql, const JobAttempt& attempt) {
  std::multimap<std::pair<int64_t, int64_t>, const RunRow*> by_news;
  int64_t restart_ns = 0;
  for (const RunRow& run : attempt.runs) {
    by_news.emplace(std::pair(run.updated_ns, run.info.start_unix_ns()), &run);
    restart_ns = std::max(restart_ns, run.state.restart_unix_ns());
  }
  std::vector<v1::Pace> paces;
  for (const RunRow* run : by_news | std::views::values) {
    if (paces.size() >= kMaxPaces || run->Ranks().empty()) continue;
    ASSIGN_OR_RETURN(v1::Analysis analysis, ReadRunPaces(sql, run->key));
    if (analysis.paces().empty()) analysis.add_paces()->set_rank(run->Ranks()[0].rank());
    for (v1::Pace& pace : *analysis.mutable_paces()) {
      // One launcher has started its ranks anew, and this one has died or has yet to say so.
      if (!pace.stretches().empty() && pace.stretches().rbegin()->end_unix_ns() < restart_ns &&
          run->state.restart_unix_ns() < restart_ns)
        continue;
      pace.set_run_id(run->info.id());
      paces.push_back(std::move(pace));
    }
  }
  return CompareRanks(paces);
}

// A job that is stuck with another rank at fault is news again, and so is a straggler that had
// caught up.
std::vector<std::string> NewsKeys(const JobAttempt& attempt, const v1::Finding& finding) {
  const bool is_stuck = finding.kind() == v1::Finding::KIND_STUCK && finding.has_rank();
  const std::string key = absl::StrCat("#", attempt.key(), " ", finding.id(),
                                       is_stuck ? absl::StrCat("/", finding.rank()) : "");
  if (finding.is_over()) return {key};
  return {key, key + " now"};
}

// What subscribers have had of the job's other attempts, as far as those can still have news.
v1::Analysis ToldOfOthers(const v1::Analysis& told, const std::vector<JobAttempt>& attempts,
                          const JobAttempt& own) {
  std::set<std::string> open;
  for (const JobAttempt& attempt : attempts) {
    const auto has_ended = [](const RunRow& run) { return run.state.has_end(); };
    if (&attempt != &own && !std::ranges::all_of(attempt.runs, has_ended))
      open.insert(absl::StrCat("#", attempt.key()));
  }
  v1::Analysis kept;
  for (const std::string& key : told.raised()) {
    if (open.contains(key.substr(0, key.find(' ')))) kept.add_raised(key);
  }
  return kept;
}

v1::Finding HeadlineOf(const v1::Finding& finding) {
  v1::Finding headline;
  headline.set_kind(finding.kind());
  headline.set_text(ValidUtf8(finding.text(), kHeadlineBytes));
  return headline;
}

absl::Status NoteStragglers(Sql& sql, const JobAttempt& attempt,
                            const std::vector<v1::Finding>& findings) {
  const std::string& job = attempt.runs[0].info.job();
  std::set<int64_t> noted;
  RETURN_IF_ERROR(sql.Query("SELECT run FROM stragglers WHERE job = ?", {job},
                            [&](const Sql::Row& row) { noted.insert(row.Integer(0)); }));
  for (const RunRow& run : attempt.runs) {
    if (noted.contains(run.key))
      RETURN_IF_ERROR(sql.Run("DELETE FROM stragglers WHERE run = ?", {run.key}));
    const auto own = std::ranges::find_if(findings, [&](const v1::Finding& finding) {
      return finding.kind() == v1::Finding::KIND_STRAGGLER && finding.run_id() == run.info.id();
    });
    if (own == findings.end()) continue;
    RETURN_IF_ERROR(sql.Run("INSERT INTO stragglers VALUES (?, ?, ?)",
                            {run.key, job, Sql::Blob{WithChecksum(HeadlineOf(*own))}}));
  }
  return absl::OkStatus();
}

// Ranks are compared only if half of them stand still. Otherwise the stuck runs speak for
// themselves.
absl::Status AddStuckRuns(Sql& sql, const JobAttempt& attempt, v1::ListFindingsResponse* response) {
  for (const RunRow& run : attempt.runs) {
    if ((run.state.finding_kinds() & kStuckKinds) == 0 ||
        response->findings_size() == kMaxStuckRunsShown)
      continue;
    ASSIGN_OR_RETURN(const v1::Analysis analysis, ReadRunFindings(sql, run.key));
    const auto own = std::ranges::find_if(analysis.findings(), [](const v1::Finding& finding) {
      return (BitOf(finding.kind()) & kStuckKinds) != 0;
    });
    if (own == analysis.findings().end()) continue;
    v1::Finding& finding = *response->add_findings() = *own;
    finding.set_id(absl::StrCat(run.info.id(), "/", finding.id()));
    finding.set_run_id(run.info.id());
    if (run.info.has_rank()) finding.set_rank(run.info.rank());
    finding.set_text(absl::StrCat(run.info.has_rank() ? absl::StrCat("Rank ", run.info.rank())
                                                      : absl::StrCat("Process ", run.info.pid()),
                                  " on ", NodeOf(run.info), ": ", finding.text()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status LockJobNews(Sql& sql, const std::string& job) {
  return sql.Run(
      "INSERT INTO job_news VALUES (?, 0, ?) ON CONFLICT (job) DO UPDATE SET job = excluded.job",
      {job, Sql::Blob{}});
}

absl::StatusOr<std::vector<v1::Finding>> TakeJobNews(Sql& sql, const RunRow& run) {
  const std::string& job = run.info.job();
  std::vector<v1::Finding> news;
  v1::Analysis told;
  absl::Status parsed;
  bool is_due = false;
  RETURN_IF_ERROR(sql.Query("SELECT told FROM job_news WHERE job = ? AND due_ns <= $NOW", {job},
                            [&](const Sql::Row& row) {
                              is_due = true;
                              parsed = ParseStored(row.Bytes(0), &told);
                            }));
  RETURN_IF_ERROR(parsed);
  if (!is_due) return news;
  // The news is stored with this run, so it must hold nothing of another owner's.
  ASSIGN_OR_RETURN(const std::vector<JobAttempt> attempts, ReadAttemptsByOwner(sql, job));
  const auto attempt = std::ranges::find_if(attempts, [&](const JobAttempt& one) {
    return std::ranges::find(one.runs, run.key, &RunRow::key) != one.runs.end();
  });
  // A launcher's run has compared its own ranks.
  if (attempt == attempts.end() || attempt->runs.size() < 2) return news;
  ASSIGN_OR_RETURN(const ComparedRanks compared, CompareAttempt(sql, *attempt));
  RETURN_IF_ERROR(NoteStragglers(sql, *attempt, compared.findings));
  v1::Analysis standing = ToldOfOthers(told, attempts, *attempt);
  for (const v1::Finding& finding : compared.findings) {
    const std::vector<std::string> keys = NewsKeys(*attempt, finding);
    if (IsTooSmallForAnEvent(finding) && !run.state.has_end() &&
        std::ranges::count(told.raised(), keys.back()) == 0)
      continue;
    standing.mutable_raised()->Add(keys.begin(), keys.end());
    if (std::ranges::count(told.raised(), keys.back()) == 0) news.push_back(finding);
  }
  const int64_t run_count = std::ssize(attempt->runs);
  const int64_t pause_ns = run_count <= kRunsComparedAtOnce
                               ? -kSecond
                               : std::min(run_count * kPauseForEachRunNs, kLongestPauseNs);
  RETURN_IF_ERROR(sql.Run("UPDATE job_news SET due_ns = $NOW + ?, told = ? WHERE job = ?",
                          {pause_ns, Sql::Blob{WithChecksum(standing)}, job}));
  return news;
}

absl::Status AddFirstFinding(Sql& sql, const RunRow& run, v1::StoredRun* stored) {
  ASSIGN_OR_RETURN(const v1::Analysis analysis, ReadRunFindings(sql, run.key));
  if (!analysis.findings().empty())
    *stored->mutable_first_finding() = HeadlineOf(analysis.findings(0));
  constexpr uint64_t kGraver = kStuckKinds | BitOf(v1::Finding::KIND_OUT_OF_MEMORY);
  if ((BitOf(stored->first_finding().kind()) & kGraver) != 0) return absl::OkStatus();
  absl::Status parsed;
  RETURN_IF_ERROR(sql.Query("SELECT finding FROM stragglers WHERE run = ?", {run.key},
                            [&](const Sql::Row& row) {
                              parsed = ParseStored(row.Bytes(0), stored->mutable_first_finding());
                            }));
  return parsed;
}

absl::Status ListFindings(Sql& sql, const v1::ListFindingsRequest& request,
                          v1::ListFindingsResponse* response) {
  if (request.run_id().empty() == request.job().empty())
    return absl::InvalidArgumentError("give either run_id or job");
  if (request.job().empty()) {
    ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql, request.run_id()));
    ASSIGN_OR_RETURN(v1::Analysis analysis, ReadRunFindings(sql, run.key));
    response->mutable_findings()->Swap(analysis.mutable_findings());
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const JobAttempt attempt, ReadAttempt(sql, request.job(), request.attempt()));
  ASSIGN_OR_RETURN(const ComparedRanks compared, CompareAttempt(sql, attempt));
  if (std::ranges::count(compared.findings, v1::Finding::KIND_STUCK, &v1::Finding::kind) == 0)
    RETURN_IF_ERROR(AddStuckRuns(sql, attempt, response));
  response->mutable_findings()->Add(compared.findings.begin(), compared.findings.end());
  *response->mutable_comparison() = compared.comparison;
  return absl::OkStatus();
}

}  // namespace stepscope
