#include "orchestrator/store/findings.h"

#include <algorithm>
#include <map>

#include "analysis/stragglers.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/packing.h"

namespace stepscope {
namespace {

constexpr int64_t kMaxRuns = 4096;
// Each rank's news would otherwise read all ranks.
constexpr int64_t kRunsComparedAtOnce = 32;
constexpr int64_t kPauseForEachRunNs = 10 * kMillisecond;
constexpr int64_t kFindingRowBytes = 100;
constexpr size_t kHeadlineBytes = 1000;

struct JobPaces {
  std::vector<v1::Pace> paces;  // Those of later runs last.
  int64_t run_count = 0;
};

// By owner, since anyone can give a run any job's name.
absl::StatusOr<std::map<int64_t, JobPaces>> ReadPaces(Sql& sql, const std::string& job) {
  std::map<int64_t, JobPaces> by_owner;
  absl::Status parsed;
  int64_t count = 0;
  RETURN_IF_ERROR(sql.Query(
      "SELECT paces, owner_uid FROM runs r JOIN analyses a ON a.run = r.run WHERE job = ? "
      "ORDER BY start_ns DESC, r.run DESC LIMIT ?",
      {job, kMaxRuns}, [&](const Sql::Row& row) {
        v1::Analysis analysis;
        if (count >= kMaxRuns) return;
        parsed.Update(UnpackStored(row.Bytes(0), &analysis));
        count += analysis.paces_size();
        JobPaces& found = by_owner[row.Integer(1)];
        found.paces.insert(found.paces.end(), analysis.paces().begin(), analysis.paces().end());
        found.run_count += analysis.paces().empty() ? 0 : 1;
      }));
  RETURN_IF_ERROR(parsed);
  for (auto& [owner, found] : by_owner) std::ranges::reverse(found.paces);
  return by_owner;
}

// A job that is stuck with another rank at fault is news again.
std::string NewsKey(const v1::Finding& finding) {
  const bool is_stuck = finding.kind() == v1::Finding::KIND_STUCK && finding.has_rank();
  return is_stuck ? absl::StrCat(finding.id(), "/", finding.rank()) : finding.id();
}

}  // namespace

absl::Status KeepAnalysis(Sql& sql, const v1::Batch& batch, RunRow& run) {
  if (batch.sequence() < run.state.analysis_sequence()) return absl::OkStatus();
  v1::Analysis findings;
  v1::Analysis paces;
  *findings.mutable_findings() = batch.analysis().findings();
  *paces.mutable_paces() = batch.analysis().paces();
  const std::string packed_findings = Pack(findings);
  const std::string packed_paces = Pack(paces);
  run.state.set_analysis_sequence(batch.sequence());
  run.state.set_analysis_bytes(kFindingRowBytes + std::ssize(packed_findings) +
                               std::ssize(packed_paces));
  return sql.Run(
      "INSERT INTO analyses VALUES (?, ?, ?) ON CONFLICT (run) DO UPDATE SET "
      "findings = excluded.findings, paces = excluded.paces",
      {run.key, Sql::Blob{packed_findings}, Sql::Blob{packed_paces}});
}

absl::Status LockJobNews(Sql& sql, const std::string& job) {
  return sql.Run(
      "INSERT INTO job_news VALUES (?, 0, ?) ON CONFLICT (job) DO UPDATE SET job = excluded.job",
      {job, Sql::Blob{}});
}

absl::StatusOr<std::vector<v1::Finding>> TakeJobNews(Sql& sql, const v1::Run& run) {
  const std::string& job = run.job();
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
  ASSIGN_OR_RETURN(auto by_owner, ReadPaces(sql, job));
  const JobPaces& job_paces = by_owner[run.owner_uid()];
  // A launcher's run has compared its own ranks.
  if (job_paces.run_count < 2) return news;
  v1::Analysis standing;
  const std::string owner = absl::StrCat(run.owner_uid(), " ");
  for (const std::string& key : told.raised()) {
    if (!key.starts_with(owner)) standing.add_raised(key);
  }
  for (v1::Finding& finding : CompareRanks(job_paces.paces)) {
    standing.add_raised(owner + NewsKey(finding));
    if (std::ranges::count(told.raised(), owner + NewsKey(finding)) == 0)
      news.push_back(std::move(finding));
  }
  const int64_t pause_ns = job_paces.run_count <= kRunsComparedAtOnce
                               ? -kSecond
                               : job_paces.run_count * kPauseForEachRunNs;
  RETURN_IF_ERROR(sql.Run("UPDATE job_news SET due_ns = $NOW + ?, told = ? WHERE job = ?",
                          {pause_ns, Sql::Blob{WithChecksum(standing)}, job}));
  return news;
}

absl::Status AddFirstFindings(Sql& sql, v1::ListRunsResponse* response) {
  for (v1::StoredRun& run : *response->mutable_runs()) {
    v1::Analysis analysis;
    absl::Status parsed;
    RETURN_IF_ERROR(sql.Query(
        "SELECT findings FROM runs r JOIN analyses a ON a.run = r.run WHERE id = ?", {run.id()},
        [&](const Sql::Row& row) { parsed = UnpackStored(row.Bytes(0), &analysis); }));
    RETURN_IF_ERROR(parsed);
    if (analysis.findings().empty()) continue;
    run.mutable_first_finding()->set_kind(analysis.findings(0).kind());
    run.mutable_first_finding()->set_text(ValidUtf8(analysis.findings(0).text(), kHeadlineBytes));
  }
  return absl::OkStatus();
}

absl::Status ListFindings(Sql& sql, const v1::ListFindingsRequest& request,
                          v1::ListFindingsResponse* response) {
  if (request.run_id().empty() == request.job().empty())
    return absl::InvalidArgumentError("give either run_id or job");
  if (request.run_id().empty()) {
    ASSIGN_OR_RETURN(const int64_t runs,
                     sql.Integer("SELECT count(*) FROM runs WHERE job = ?", {request.job()}));
    if (runs == 0) return NoSuchJob();
    ASSIGN_OR_RETURN(const auto by_owner, ReadPaces(sql, request.job()));
    for (const auto& [owner, job_paces] : by_owner) {
      for (v1::Finding& finding : CompareRanks(job_paces.paces))
        *response->add_findings() = std::move(finding);
    }
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql, request.run_id()));
  v1::Analysis analysis;
  absl::Status parsed;
  RETURN_IF_ERROR(
      sql.Query("SELECT findings FROM analyses WHERE run = ?", {run.key},
                [&](const Sql::Row& row) { parsed = UnpackStored(row.Bytes(0), &analysis); }));
  response->mutable_findings()->Swap(analysis.mutable_findings());
  return parsed;
}

}  // namespace stepscope
