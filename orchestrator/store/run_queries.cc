#include "orchestrator/store/run_queries.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/status.h"
#include "orchestrator/store/attempts.h"
#include "orchestrator/store/paging.h"
#include "orchestrator/store/roll_up.h"
#include "proto/digest.h"

namespace stepscope {
namespace {

// So many runs' digests are fetched at a time.
constexpr int64_t kRunsAtOnce = 256;
constexpr size_t kListedAttempts = 100;

// Fills in all but its summary and its list of attempts. Returns those attempts.
absl::StatusOr<std::vector<JobAttempt>> DescribeJob(Sql& sql, const std::string& name,
                                                    v1::Job* job) {
  ASSIGN_OR_RETURN(std::vector<JobAttempt> attempts, ReadAttempts(sql, name));
  job->set_name(name);
  *job->mutable_attempt() = attempts.back().Describe();
  RETURN_IF_ERROR(sql.Query(
      "SELECT count(*), count(DISTINCT nullif(job_rank, -1)), count(DISTINCT node), min(start_ns), "
      "max(start_ns) FROM listings WHERE job = ?",
      {name}, [&](const Sql::Row& row) {
        job->set_run_count(row.Integer(0));
        job->set_rank_count(std::max<uint64_t>(row.Integer(1), job->attempt().rank_count()));
        job->set_host_count(row.Integer(2));
        job->set_first_start_unix_ns(row.Integer(3));
        job->set_last_start_unix_ns(row.Integer(4));
      }));
  return attempts;
}

absl::Status MergeAllDigests(Sql& sql, const v1::Job& job, v1::Digest* digest) {
  Sql::Values after = {job.name(), int64_t{-1}, int64_t{0}, kRunsAtOnce};
  for (uint64_t done = 0; done < job.run_count(); done += kRunsAtOnce) {
    RETURN_IF_ERROR(RunRow::Visit(
        sql, "WHERE job = ? AND (start_ns, run) > (?, ?) ORDER BY start_ns, run LIMIT ?",
        Sql::Values(after), [&](const RunRow& run) {
          MergeDigest(run.digest, digest);
          after[1] = run.info.start_unix_ns();
          after[2] = run.key;
        }));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status GetRun(Sql& sql, const v1::GetRunRequest& request, v1::GetRunResponse* response) {
  ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql, request.run_id()));
  *response->mutable_run() = run.ToStored(request.name());
  return CheckSeriesName(request.name(), run.digest.totals());
}

absl::Status ListJobs(Sql& sql, const v1::PageRequest& request, v1::ListJobsResponse* response) {
  ASSIGN_OR_RETURN(const int64_t total,
                   sql.Integer("SELECT count(DISTINCT job) FROM listings WHERE job > ''"));
  const Page page = Paginate(request, total, response->mutable_pagination());
  std::vector<std::string> names;
  RETURN_IF_ERROR(sql.Query(
      "SELECT job FROM listings WHERE job > '' GROUP BY job ORDER BY max(start_ns) DESC, job "
      "LIMIT ? OFFSET ?",
      {page.limit, std::min(page.offset, total)},
      [&](const Sql::Row& row) { names.push_back(row.Text(0)); }));
  for (const std::string& name : names)
    RETURN_IF_ERROR(DescribeJob(sql, name, response->add_jobs()).status());
  return absl::OkStatus();
}

absl::Status GetJob(Sql& sql, const v1::GetJobRequest& request, v1::GetJobResponse* response) {
  v1::Job& job = *response->mutable_job();
  ASSIGN_OR_RETURN(const std::vector<JobAttempt> attempts, DescribeJob(sql, request.job(), &job));
  for (const JobAttempt& attempt :
       std::span(attempts).last(std::min(attempts.size(), kListedAttempts)))
    *job.add_attempts() = attempt.Describe();
  v1::Digest digest;
  if (request.attempt() == 0) {
    RETURN_IF_ERROR(MergeAllDigests(sql, job, &digest));
  } else {
    ASSIGN_OR_RETURN(const JobAttempt* attempt, FindAttempt(attempts, request.attempt()));
    *job.mutable_attempt() = attempt->Describe();
    for (const RunRow& member : attempt->runs) {
      ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql, member.key));
      MergeDigest(run.digest, &digest);
    }
  }
  *job.mutable_summary() = Summarize(digest, request.name());
  return CheckSeriesName(request.name(), digest.totals());
}

absl::Status ListGaps(Sql& sql, const v1::RunPageRequest& request, v1::ListGapsResponse* response) {
  ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql, request.run_id()));
  const int64_t total = run.state.gap_count();
  const Page page = Paginate(request, total, response->mutable_pagination());
  for (v1::Gap& gap : run.MissingBatches()) *response->add_missing() = std::move(gap);
  absl::Status parsed;
  RETURN_IF_ERROR(
      sql.Query("SELECT gap FROM gaps WHERE run = ? ORDER BY batch, ordinal LIMIT ? OFFSET ?",
                {run.key, page.limit, std::min(page.offset, total)}, [&](const Sql::Row& row) {
                  parsed.Update(ParseStored(row.Bytes(0), response->add_gaps()));
                }));
  return parsed;
}

absl::Status ListRollups(Sql& sql, const v1::RunPageRequest& request, size_t room,
                         v1::ListRollupsResponse* response) {
  ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql, request.run_id()));
  ASSIGN_OR_RETURN(const int64_t total,
                   sql.Integer("SELECT count(*) FROM rollups WHERE run = ?", {run.key}));
  const Page page = Paginate(request, total, response->mutable_pagination());
  absl::Status parsed;
  ReplyRoom reply(room);
  RETURN_IF_ERROR(sql.Query(
      "SELECT start_ns, digest FROM rollups WHERE run = ? ORDER BY start_ns LIMIT ? OFFSET ?",
      {run.key, page.limit, std::min(page.offset, total)}, [&](const Sql::Row& row) {
        v1::Digest digest;
        parsed.Update(UnpackStored(row.Bytes(1), &digest));
        v1::Rollup& rollup = *response->add_rollups();
        rollup.set_start_unix_ns(row.Integer(0));
        rollup.set_end_unix_ns(row.Integer(0) + kRollupNs);
        *rollup.mutable_summary() = Summarize(digest);
        reply.Fits(response->mutable_rollups(), response->mutable_pagination());
      }));
  return parsed;
}

}  // namespace stepscope
