#include "orchestrator/store/run_queries.h"

#include "base/status.h"
#include "orchestrator/store/paging.h"
#include "orchestrator/store/roll_up.h"
#include "proto/digest.h"

namespace stepscope {
namespace {

constexpr char kSelectJobs[] =
    "SELECT job, count(*), count(DISTINCT nullif(job_rank, -1)), count(DISTINCT host), "
    "min(start_ns), max(start_ns) FROM runs ";
// So many runs' digests are fetched at a time.
constexpr int64_t kRunsAtOnce = 256;

void FillJob(const Sql::Row& row, v1::Job* job) {
  job->set_name(row.Text(0));
  job->set_run_count(row.Integer(1));
  job->set_rank_count(row.Integer(2));
  job->set_host_count(row.Integer(3));
  job->set_first_start_unix_ns(row.Integer(4));
  job->set_last_start_unix_ns(row.Integer(5));
}

}  // namespace

absl::Status ListRuns(Sql& sql, const v1::ListRunsRequest& request, size_t room,
                      v1::ListRunsResponse* response) {
  std::string where;
  Sql::Values values;
  const auto require = [&](bool is_set, const char* column, Sql::Value value) {
    if (!is_set) return;
    absl::StrAppend(&where, where.empty() ? "WHERE " : " AND ", column, " = ?");
    values.push_back(value);
  };
  require(!request.job().empty(), "job", request.job());
  require(!request.host().empty(), "host", request.host());
  require(request.has_rank(), "job_rank", int64_t{request.rank()});
  ASSIGN_OR_RETURN(const int64_t total, sql.Integer("SELECT count(*) FROM runs " + where, values));
  const Page page = Paginate(request, total, response->mutable_pagination());
  values.insert(values.end(), {page.limit, std::min(page.offset, total)});
  ReplyRoom reply(room);
  return RunRow::Visit(
      sql, where + " ORDER BY start_ns DESC, run DESC LIMIT ? OFFSET ?", values, [&](RunRow& run) {
        v1::Summary& summary = *(*response->add_runs() = run.ToStored("")).mutable_summary();
        summary.clear_latest_step();
        summary.clear_slowest_step();
        summary.clear_top_functions();
        reply.Fits(response->mutable_runs(), response->mutable_pagination());
      });
}

absl::Status GetRun(Sql& sql, const v1::GetRunRequest& request, v1::GetRunResponse* response) {
  ASSIGN_OR_RETURN(const RunRow run, RunRow::Find(sql, request.run_id()));
  *response->mutable_run() = run.ToStored(request.name());
  return CheckSeriesName(request.name(), run.digest.totals());
}

absl::Status ListJobs(Sql& sql, const v1::PageRequest& request, v1::ListJobsResponse* response) {
  ASSIGN_OR_RETURN(const int64_t total,
                   sql.Integer("SELECT count(DISTINCT job) FROM runs WHERE job > ''"));
  const Page page = Paginate(request, total, response->mutable_pagination());
  return sql.Query(absl::StrCat(kSelectJobs,
                                "WHERE job > '' GROUP BY job ORDER BY max(start_ns) DESC, job "
                                "LIMIT ? OFFSET ?"),
                   {page.limit, std::min(page.offset, total)},
                   [&](const Sql::Row& row) { FillJob(row, response->add_jobs()); });
}

absl::Status GetJob(Sql& sql, const v1::GetJobRequest& request, v1::GetJobResponse* response) {
  RETURN_IF_ERROR(sql.Query(absl::StrCat(kSelectJobs, "WHERE job = ? GROUP BY job"),
                            {request.job()},
                            [&](const Sql::Row& row) { FillJob(row, response->mutable_job()); }));
  if (request.job().empty() || !response->has_job()) return NoSuchJob();
  v1::Digest digest;
  Sql::Values after = {request.job(), int64_t{-1}, int64_t{0}, kRunsAtOnce};
  for (uint64_t done = 0; done < response->job().run_count(); done += kRunsAtOnce) {
    RETURN_IF_ERROR(RunRow::Visit(
        sql, "WHERE job = ? AND (start_ns, run) > (?, ?) ORDER BY start_ns, run LIMIT ?",
        Sql::Values(after), [&](const RunRow& run) {
          MergeDigest(run.digest, &digest);
          after[1] = run.info.start_unix_ns();
          after[2] = run.key;
        }));
  }
  *response->mutable_job()->mutable_summary() = Summarize(digest, request.name());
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
