#include "orchestrator/store/chart_queries.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/status.h"
#include "orchestrator/store/chart_builder.h"
#include "orchestrator/store/run_row.h"
#include "orchestrator/store/step_keys.h"
#include "proto/summary.h"

namespace stepscope {
namespace {

constexpr uint32_t kUsualColumns = 1000;
constexpr uint32_t kMaxColumns = 4000;
constexpr int64_t kMaxRows = 1024;

// The newest runs of a job, oldest first, without their digests.
absl::StatusOr<std::vector<RunRow>> ChooseRuns(Sql& sql, const v1::GetChartRequest& request,
                                               v1::Summary* totals) {
  const bool is_job = request.run_id().empty();
  if (is_job == request.job().empty())
    return absl::InvalidArgumentError("give either run_id or job");
  std::vector<RunRow> runs;
  RETURN_IF_ERROR(RunRow::Visit(
      sql,
      is_job ? "WHERE job = ? ORDER BY start_ns DESC, run DESC LIMIT ?" : "WHERE id = ? LIMIT ?",
      {is_job ? request.job() : request.run_id(), kMaxRows}, [&](RunRow& run) {
        MergeSummary(run.digest.totals(), totals);
        run.digest = v1::Digest();
        runs.push_back(std::move(run));
      }));
  if (runs.empty()) return is_job ? NoSuchJob() : NoSuchRun();
  std::ranges::reverse(runs);
  return runs;
}

absl::Status AddRun(Sql& sql, const RunRow& run, const v1::GetChartRequest& request,
                    ChartBuilder& builder, v1::Chart* chart) {
  const auto name = std::ranges::find(run.state.names(), chart->name());
  if (name == run.state.names().end()) return absl::OkStatus();
  const uint64_t first = std::min<uint64_t>(request.first_index(), INT64_MAX);
  const uint64_t last =
      std::min<uint64_t>(request.has_last_index() ? request.last_index() : UINT64_MAX, INT64_MAX);
  const bool by_rank = request.by_rank() || !request.job().empty();
  struct Rank {
    size_t row = 0;
    uint64_t step_count = 0;
  };
  std::map<int32_t, Rank> ranks;
  int64_t found = 0;
  const auto add = [&](const StripStep& step) {
    ++found;
    if (step.rank >= 0) chart->set_has_ranks(true);
    const int32_t own_rank = by_rank ? step.rank : -1;
    auto rank = ranks.find(own_rank);
    if (rank == ranks.end()) {
      if (builder.row_count() >= kMaxRows) return;
      v1::Chart::Row row;
      row.set_run_id(run.info.id());
      row.set_host(run.info.host());
      if (own_rank >= 0 || run.info.has_rank())
        row.set_rank(own_rank >= 0 ? own_rank : run.info.rank());
      rank = ranks.emplace(own_rank, Rank{builder.AddRow(std::move(row))}).first;
    }
    const uint64_t position = own_rank >= 0 ? rank->second.step_count++ : step.index;
    if (position >= first && position <= last) builder.Add(rank->second.row, position, step);
  };
  const int64_t series = name - run.state.names().begin();
  const bool reads_all = by_rank || (first == 0 && last == INT64_MAX);
  v1::Strip strip;
  bool is_sound = true;
  RETURN_IF_ERROR(sql.Query(
      "SELECT strip FROM strips WHERE run = ? AND series = ? AND last_index >= ? AND first_index "
      "<= ? ORDER BY batch",
      {run.key, series, by_rank ? 0 : static_cast<int64_t>(first),
       by_rank ? INT64_MAX : static_cast<int64_t>(last)},
      [&](const Sql::Row& row) {
        is_sound &= ParseStored(row.Bytes(0), &strip).ok() && VisitStrip(strip, add);
      }));
  // A row whose key is damaged would otherwise just be missing.
  const auto lanes = run.state.lane_counts().begin() + series * kLanesPerName;
  is_sound &= !reads_all || found == std::reduce(lanes, lanes + kLanesPerName);
  return is_sound ? absl::OkStatus() : Damaged();
}

}  // namespace

absl::Status GetChart(Sql& sql, const v1::GetChartRequest& request,
                      v1::GetChartResponse* response) {
  v1::Summary totals;
  ASSIGN_OR_RETURN(const std::vector<RunRow> runs, ChooseRuns(sql, request, &totals));
  RETURN_IF_ERROR(CheckSeriesName(request.name(), totals));
  v1::Chart* chart = response->mutable_chart();
  const v1::SeriesSummary* main = MainSeries(totals);
  chart->set_name(request.name().empty() && main != nullptr ? main->name() : request.name());
  ChartBuilder builder(request.columns() == 0 ? kUsualColumns
                                              : std::min(request.columns(), kMaxColumns));
  for (const RunRow& run : runs) RETURN_IF_ERROR(AddRun(sql, run, request, builder, chart));
  builder.Finish(chart);
  return absl::OkStatus();
}

}  // namespace stepscope
