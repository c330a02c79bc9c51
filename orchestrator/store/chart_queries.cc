#include "orchestrator/store/chart_queries.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "base/status.h"
#include "orchestrator/store/attempts.h"
#include "orchestrator/store/chart_builder.h"
#include "orchestrator/store/rank_positions.h"
#include "orchestrator/store/run_row.h"
#include "orchestrator/store/step_keys.h"
#include "proto/batch.h"
#include "proto/summary.h"

namespace stepscope {
namespace {

constexpr uint32_t kUsualColumns = 1000;
constexpr uint32_t kMaxColumns = 4000;
constexpr size_t kMaxRows = 1024;
// About as many as can be read in half a second.
constexpr int64_t kLatestBatches = 200'000;

struct ChartedRuns {
  std::vector<RunRow> runs;  // Oldest first, without their digests.
  v1::Summary totals;
  bool seem_numbered = false;

  void Add(RunRow run) {
    MergeSummary(run.digest.totals(), &totals);
    for (const v1::SeriesDigest& series : run.digest.series())
      seem_numbered |= series.latest().has_job_index() || series.slowest().has_job_index();
    run.digest = v1::Digest();
    runs.push_back(std::move(run));
  }
};

absl::StatusOr<ChartedRuns> ChooseRuns(Sql& sql, const v1::GetChartRequest& request) {
  if (request.run_id().empty() == request.job().empty())
    return absl::InvalidArgumentError("give either run_id or job");
  ChartedRuns chosen;
  if (request.job().empty()) {
    ASSIGN_OR_RETURN(RunRow run, RunRow::Find(sql, request.run_id()));
    chosen.Add(std::move(run));
    return chosen;
  }
  ASSIGN_OR_RETURN(const JobAttempt attempt, ReadAttempt(sql, request.job(), request.attempt()));
  std::vector<std::pair<int64_t, int64_t>> keys;
  keys.reserve(attempt.runs.size());
  for (const RunRow& run : attempt.runs) keys.emplace_back(run.info.start_unix_ns(), run.key);
  std::ranges::sort(keys);
  for (const auto& [start_ns, key] : std::span(keys).last(std::min(keys.size(), kMaxRows))) {
    ASSIGN_OR_RETURN(RunRow run, RunRow::Find(sql, key));
    chosen.Add(std::move(run));
  }
  return chosen;
}

// One reading of the runs' strips.
class ChartPass {
 public:
  // Without `positions`, a step's position is its index.
  ChartPass(const v1::GetChartRequest& request, RankPositions* positions, v1::Chart* chart)
      : first_(std::min<uint64_t>(request.first_index(), INT64_MAX)),
        last_(std::min<uint64_t>(request.has_last_index() ? request.last_index() : UINT64_MAX,
                                 INT64_MAX)),
        positions_(positions),
        chart_(*chart),
        builder_(request.columns() == 0 ? kUsualColumns
                                        : std::min(request.columns(), kMaxColumns)) {}

  // It leaves out the steps that began before `from_ns`.
  absl::Status AddRun(Sql& sql, const RunRow& run, int64_t from_ns, int64_t first_batch) {
    const auto name = std::ranges::find(run.state.names(), chart_.name());
    if (name == run.state.names().end()) return absl::OkStatus();
    const int64_t series = name - run.state.names().begin();
    const bool by_index = positions_ == nullptr;
    rows_.clear();
    int64_t found = 0;
    bool lacks_start = false;
    const uint64_t rank_count = std::max(run.state.ranks_size(), 1);
    const auto add = [&](const StripStep& step) {
      if (found++ == 0) lacks_start = step.index >= rank_count && step.start_ns >= from_ns;
      // A launcher's ranks keep in step, and its indexes count the steps of all of them.
      const uint64_t unread_count = step.rank < 0 ? step.index
                                    : lacks_start ? step.index / rank_count
                                                  : 0;
      if (step.start_ns >= from_ns) AddStep(run.info, unread_count, step);
    };
    v1::Strip strip;
    bool is_sound = true;
    RETURN_IF_ERROR(sql.Query(
        "SELECT strip FROM strips WHERE run = ? AND batch >= ? AND series = ? AND last_index >= ? "
        "AND first_index <= ? ORDER BY batch",
        {run.key, first_batch, series, by_index ? static_cast<int64_t>(first_) : 0,
         by_index ? static_cast<int64_t>(last_) : INT64_MAX},
        [&](const Sql::Row& row) {
          is_sound &= ParseStored(row.Bytes(0), &strip).ok() && VisitStrip(strip, add);
        }));
    // A row whose key is damaged would otherwise just be missing.
    const bool reads_all = first_batch == 0 && (!by_index || (first_ == 0 && last_ == INT64_MAX));
    const auto lanes = run.state.lane_counts().begin() + series * kLanesPerName;
    is_sound &= !reads_all || found == std::reduce(lanes, lanes + kLanesPerName);
    return is_sound ? absl::OkStatus() : Damaged();
  }

  void Finish() { builder_.Finish(&chart_); }

 private:
  void AddStep(const v1::Run& run, uint64_t unread_count, const StripStep& step) {
    if (step.rank >= 0) chart_.set_has_ranks(true);
    const int32_t own_rank = positions_ != nullptr && step.rank >= 0 ? step.rank
                             : run.has_rank()                        ? run.rank()
                                                                     : -1;
    auto row = rows_.find(own_rank);
    if (row == rows_.end()) {
      if (builder_.row_count() >= kMaxRows) return;
      v1::Chart::Row head;
      head.set_run_id(run.id());
      head.set_host(NodeOf(run));
      if (own_rank >= 0) head.set_rank(own_rank);
      row = rows_.emplace(own_rank, builder_.AddRow(std::move(head))).first;
    }
    const std::optional<uint64_t> position =
        positions_ == nullptr
            ? step.index
            : positions_->Place(row->second, run.start_unix_ns(), unread_count, step);
    if (position && *position >= first_ && *position <= last_)
      builder_.Add(row->second, *position, step);
  }

  const uint64_t first_;
  const uint64_t last_;
  RankPositions* positions_;
  v1::Chart& chart_;
  ChartBuilder builder_;
  std::map<int32_t, size_t> rows_;  // Of the present run, by rank.
};

int64_t BatchCountOf(const RunRow& run) {
  const auto& received = run.state.received();
  return received.empty() ? 0 : static_cast<int64_t>(received.rbegin()->next());
}

absl::Status FillChart(Sql& sql, const v1::GetChartRequest& request, const ChartedRuns& chosen,
                       RankPositions* positions, v1::Chart* chart) {
  ChartPass pass(request, positions, chart);
  for (const RunRow& run : chosen.runs) {
    const int64_t first_batch =
        request.latest()
            ? std::max<int64_t>(BatchCountOf(run) - kLatestBatches / std::ssize(chosen.runs), 0)
            : 0;
    if (first_batch > 0) chart->set_lacks_earlier_steps(true);
    // A launcher's earlier ranks belong to another attempt.
    const int64_t from_ns = positions == nullptr ? 0 : run.state.restart_unix_ns();
    RETURN_IF_ERROR(pass.AddRun(sql, run, from_ns, first_batch));
  }
  pass.Finish();
  if (positions != nullptr) chart->set_positions(positions->kind());
  return absl::OkStatus();
}

}  // namespace

absl::Status GetChart(Sql& sql, const v1::GetChartRequest& request,
                      v1::GetChartResponse* response) {
  ASSIGN_OR_RETURN(const ChartedRuns chosen, ChooseRuns(sql, request));
  RETURN_IF_ERROR(CheckSeriesName(request.name(), chosen.totals));
  v1::Chart* chart = response->mutable_chart();
  const v1::SeriesSummary* main = MainSeries(chosen.totals);
  chart->set_name(request.name().empty() && main != nullptr ? main->name() : request.name());
  if (!request.by_rank() && request.job().empty())
    return FillChart(sql, request, chosen, nullptr, chart);
  RankPositions guess(chosen.seem_numbered ? v1::Chart::POSITIONS_JOB_NUMBERS
                                           : v1::Chart::POSITIONS_COUNTED);
  RETURN_IF_ERROR(FillChart(sql, request, chosen, &guess, chart));
  std::optional<RankPositions> revised = guess.Revised();
  if (!revised) return absl::OkStatus();
  chart->clear_rows();
  return FillChart(sql, request, chosen, &*revised, chart);
}

}  // namespace stepscope
