#include "orchestrator/store/view_queries.h"

#include <algorithm>
#include <set>

#include "analysis/difference.h"
#include "analysis/step_explanations.h"
#include "base/status.h"
#include "exporter/formats/convert.h"
#include "orchestrator/store/batch_scan.h"
#include "orchestrator/store/call_tree_builder.h"
#include "orchestrator/store/chart_queries.h"
#include "orchestrator/store/resource_tracks.h"
#include "orchestrator/store/step_blocks.h"
#include "orchestrator/store/timeline_builder.h"
#include "profile/reasons.h"
#include "proto/batch.h"
#include "proto/summary.h"

namespace stepscope {
namespace {

using IsCancelled = std::function<bool()>;

constexpr uint32_t kMaxStripColumns = 1000;
constexpr int64_t kMaxComparedSteps = 100'000;
// The level of a usual step is taken from 24 on each side.
constexpr uint64_t kStepsAround = 32;
// An export is made in memory.
constexpr int64_t kMaxExportedItems = 2'000'000;
constexpr int64_t kMaxExportBytes = 256 << 20;

absl::Status TooLong() {
  return absl::DeadlineExceededError(
      "that took too long; ask for fewer steps, or fetch the run and use the command");
}

absl::StatusOr<RunRow> FindRun(const RunReader& database, const std::string& id) {
  absl::StatusOr<RunRow> run;
  RETURN_IF_ERROR(database.Read([&](Sql& sql) { return (run = RunRow::Find(sql, id)).status(); }));
  return run;
}

struct Sequences {
  int64_t first = 0;
  int64_t last = INT64_MAX;
};

// Until `visit` returns false.
absl::Status VisitBatches(const RunReader& database, const RunRow& run, Sequences range,
                          const IsCancelled& is_cancelled,
                          absl::FunctionRef<bool(v1::Batch&)> visit) {
  while (!is_cancelled()) {
    absl::StatusOr<v1::Batch> batch;
    const absl::Status status = database.Read(
        [&](Sql& sql) { return (batch = ReadBatchFrom(sql, run.key, range.first)).status(); });
    if (!status.ok()) return absl::IsNotFound(status) ? absl::OkStatus() : status;
    range.first = static_cast<int64_t>(batch->sequence()) + 1;
    *batch->mutable_run() = run.info;
    if (range.first - 1 > range.last || !visit(*batch)) return absl::OkStatus();
  }
  return TooLong();
}

// The batches that have the range's steps, or samples from their time. Names the range's series.
absl::StatusOr<Sequences> SequencesOf(Sql& sql, const RunRow& run, StepRange* range) {
  v1::GetChartRequest request;
  request.set_run_id(run.info.id());
  request.set_name(range->name);
  request.set_first_index(range->first.value_or(0));
  request.set_last_index(range->last.value_or(INT64_MAX));
  request.set_columns(1);
  v1::GetChartResponse response;
  RETURN_IF_ERROR(GetChart(sql, request, &response));
  range->name = response.chart().name();
  if (range->IsWholeRun())
    return Sequences{0, static_cast<int64_t>(run.state.received().rbegin()->next()) - 1};
  if (response.chart().rows().empty())
    return absl::NotFoundError("the run has no steps in that range; list its steps");
  const v1::Chart::Column& all = response.chart().rows(0).columns(0);
  Sequences found{INT64_MAX, 0};
  const auto widen = [&](const Sql::Row& row) {
    if (row.Integer(0) > 0)
      found = {std::min(found.first, row.Integer(1)), std::max(found.last, row.Integer(2))};
  };
  RETURN_IF_ERROR(sql.Query(
      "SELECT count(*), min(batch), max(batch) FROM strips WHERE run = ? AND series = ? AND "
      "last_index >= ? AND first_index <= ?",
      {run.key,
       int64_t{std::ranges::find(run.state.names(), range->name) - run.state.names().begin()},
       static_cast<int64_t>(all.first_index()), static_cast<int64_t>(all.last_index())},
      widen));
  RETURN_IF_ERROR(
      sql.Query("SELECT count(*), min(batch), max(batch) FROM batches WHERE run = ? AND "
                "last_sample_ns BETWEEN ? AND ? AND first_sample_ns < ?",
                {run.key, all.start_unix_ns(),
                 SaturatingSum(all.end_unix_ns(), run.state.longest_batch_ns()), all.end_unix_ns()},
                widen));
  return found;
}

// A thread is described only as it starts and ends, which may be in batches that are not read.
absl::Status NameThreads(Sql& sql, const RunRow& run, std::set<int32_t>* named, v1::Batch* batch) {
  for (const v1::Sample& sample : batch->samples()) {
    if (!named->insert(sample.tid()).second) continue;
    v1::Thread* thread = batch->add_threads();
    thread->set_pid(sample.pid());
    thread->set_tid(sample.tid());
    ASSIGN_OR_RETURN(*thread->mutable_name(),
                     ReadThreadName(sql, run, sample.tid(), batch->sealed_unix_ns()));
  }
  return absl::OkStatus();
}

// Returns whether it stopped short.
absl::StatusOr<bool> Replay(const RunReader& database, const RunRow& run,
                            const IsCancelled& is_cancelled, RunState* state) {
  int64_t steps = 0;
  bool is_cut = false;
  RETURN_IF_ERROR(VisitBatches(database, run, {}, is_cancelled, [&](const v1::Batch& batch) {
    if (steps >= kMaxComparedSteps) return !(is_cut = true);
    steps += batch.steps_size();
    state->Add(batch);
    return true;
  }));
  return is_cut;
}

absl::Status CheckStretch(int64_t from_ns, int64_t to_ns) {
  if (from_ns > 0 && to_ns > from_ns && to_ns <= INT64_MAX / 2) return absl::OkStatus();
  return absl::InvalidArgumentError("that needs a stretch of time; give from, and a later to");
}

uint32_t ColumnsFor(uint32_t asked) {
  return asked == 0 ? kMaxStripColumns : std::min(asked, kMaxStripColumns);
}

absl::Status VisitStretch(const RunReader& database, const RunRow& run, int64_t from_ns,
                          int64_t to_ns, const IsCancelled& is_cancelled,
                          absl::FunctionRef<void(const v1::Batch&)> visit) {
  BatchScan scan(run, from_ns, to_ns);
  for (absl::StatusOr<bool> more = true; *more;) {
    if (is_cancelled()) return TooLong();
    RETURN_IF_ERROR(
        database.Read([&](Sql& sql) { return (more = scan.Next(sql, visit)).status(); }));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status GetResources(const RunReader& database, const v1::GetResourcesRequest& request,
                          const IsCancelled& is_cancelled, v1::GetResourcesResponse* response) {
  const int64_t from_ns = request.from_unix_ns();
  const int64_t to_ns = request.to_unix_ns();
  RETURN_IF_ERROR(CheckStretch(from_ns, to_ns));
  ASSIGN_OR_RETURN(const RunRow run, FindRun(database, request.run_id()));
  ResourceTracks tracks(from_ns, to_ns, ColumnsFor(request.columns()));
  CallTreeBuilder growth;
  RETURN_IF_ERROR(
      VisitStretch(database, run, from_ns, to_ns, is_cancelled, [&](const v1::Batch& batch) {
        tracks.Add(batch, run.info.start_unix_ns());
        growth.AddGrowth(batch, run.info.start_unix_ns(), from_ns, to_ns);
      }));
  tracks.Finish(response);
  *response->mutable_growth() = growth.Finish(kMaxTreeNodes, kMaxTreeBytes);
  return database.Read([&](Sql& sql) -> absl::Status {
    for (v1::ResourceTrack& track : *response->mutable_tracks()) {
      if (track.kind() != v1::ResourceTrack::KIND_MEMORY) continue;
      ASSIGN_OR_RETURN(*track.mutable_name(), ReadThreadName(sql, run, track.id(), to_ns));
    }
    return absl::OkStatus();
  });
}

absl::Status GetTimeline(const RunReader& database, const v1::GetTimelineRequest& request,
                         const IsCancelled& is_cancelled, v1::GetTimelineResponse* response) {
  const int64_t from_ns = request.from_unix_ns();
  const int64_t to_ns = request.to_unix_ns();
  RETURN_IF_ERROR(CheckStretch(from_ns, to_ns));
  ASSIGN_OR_RETURN(const RunRow run, FindRun(database, request.run_id()));
  TimelineBuilder builder(from_ns, to_ns, ColumnsFor(request.columns()), TrackOf(request));
  CallTreeBuilder tree;
  const auto share = [&](const v1::Sample& sample) {
    if (request.stacks_of() != 0 && sample.tid() != request.stacks_of()) return 0.0;
    if (IsSuspended(sample.reason())) return 0.0;
    const int64_t start_ns = run.info.start_unix_ns() + sample.offset_ns();
    const int64_t length_ns = std::max<int64_t>(LengthOf(sample), 1);
    return static_cast<double>(std::min(start_ns + length_ns, to_ns) -
                               std::max(start_ns, from_ns)) /
           static_cast<double>(length_ns);
  };
  RETURN_IF_ERROR(
      VisitStretch(database, run, from_ns, to_ns, is_cancelled, [&](const v1::Batch& batch) {
        builder.Add(batch, run.info.start_unix_ns());
        if (request.has_stacks_of()) tree.Add(batch, share);
      }));
  if (request.has_stacks_of())
    *response->mutable_stacks() = tree.Finish(kMaxTreeNodes, kMaxTreeBytes);
  builder.Finish(response->mutable_timeline());
  return database.Read([&](Sql& sql) -> absl::Status {
    for (v1::Timeline::Track& track : *response->mutable_timeline()->mutable_tracks()) {
      ASSIGN_OR_RETURN(*track.mutable_name(), ReadThreadName(sql, run, track.tid(), to_ns));
    }
    return absl::OkStatus();
  });
}

absl::Status CompareStoredRuns(const RunReader& database, const v1::CompareRequest& request,
                               const IsCancelled& is_cancelled, v1::CompareResponse* response) {
  if (request.before().empty() || request.after().empty())
    return absl::InvalidArgumentError(
        "a comparison takes two runs; give their ids as before and after");
  ASSIGN_OR_RETURN(const RunRow before_run, FindRun(database, request.before()));
  ASSIGN_OR_RETURN(const RunRow after_run, FindRun(database, request.after()));
  const auto paths = std::make_shared<CodePaths>(CodePaths::Matching::kByFileName);
  RunState before(paths);
  RunState after(paths);
  ASSIGN_OR_RETURN(const bool before_is_cut, Replay(database, before_run, is_cancelled, &before));
  ASSIGN_OR_RETURN(const bool after_is_cut, Replay(database, after_run, is_cancelled, &after));
  response->set_partial(before_is_cut || after_is_cut);
  ASSIGN_OR_RETURN(*response->mutable_difference(),
                   CompareRuns({before, "run " + request.before()},
                               {after, "run " + request.after()}, request.name()));
  return absl::OkStatus();
}

absl::Status ExplainStoredSteps(const RunReader& database, const v1::ExplainStepsRequest& request,
                                const IsCancelled& is_cancelled,
                                v1::ExplainStepsResponse* response) {
  const uint64_t first = request.first_index();
  const uint64_t last = request.has_last_index() ? request.last_index() : first;
  if (last < first || last > INT64_MAX / 2)
    return absl::InvalidArgumentError(
        "the range is out of order or too large; give a lastIndex from firstIndex up");
  ASSIGN_OR_RETURN(const RunRow run, FindRun(database, request.run_id()));
  StepRange range{request.name(), first - std::min(first, kStepsAround), last + kStepsAround};
  absl::StatusOr<Sequences> sequences;
  RETURN_IF_ERROR(database.Read(
      [&](Sql& sql) { return (sequences = SequencesOf(sql, run, &range)).status(); }));
  RunState state(std::make_shared<CodePaths>(), [&](const v1::Step& step) {
    return step.index() >= first && step.index() <= last;
  });
  std::set<int32_t> named;
  absl::Status status;
  RETURN_IF_ERROR(VisitBatches(database, run, *sequences, is_cancelled, [&](v1::Batch& batch) {
    status = database.Read([&](Sql& sql) { return NameThreads(sql, run, &named, &batch); });
    if (status.ok()) state.Add(batch);
    return status.ok();
  }));
  RETURN_IF_ERROR(status);
  const RunState::Series* series = state.FindSeries(range.name);
  if (auto explanation = series == nullptr ? std::nullopt : ExplainChosenSteps(state, *series))
    *response->mutable_explanation() = *std::move(explanation);
  return absl::OkStatus();
}

absl::Status ExportStoredRun(const RunReader& database, const v1::ExportRequest& request,
                             const IsCancelled& is_cancelled, std::ostream& out) {
  ASSIGN_OR_RETURN(const FileFormat* format, FindFileFormat(request.format()));
  if (!request.value().empty() && request.value() != "cpu" && request.value() != "wall")
    return absl::InvalidArgumentError("the value is unknown; give cpu or wall");
  ASSIGN_OR_RETURN(const RunRow run, FindRun(database, request.run_id()));
  StepRange range{request.name()};
  if (request.has_first_index()) range.first = request.first_index();
  if (request.has_last_index()) range.last = request.last_index();
  absl::StatusOr<Sequences> sequences;
  RETURN_IF_ERROR(database.Read(
      [&](Sql& sql) { return (sequences = SequencesOf(sql, run, &range)).status(); }));
  std::set<int32_t> named;
  const BatchSource source = [&](const std::function<void(const v1::Batch&)>& visit) {
    int64_t items = 0;
    absl::Status status;
    RETURN_IF_ERROR(VisitBatches(database, run, *sequences, is_cancelled, [&](v1::Batch& batch) {
      items += batch.samples_size() + batch.steps_size();
      status = items > kMaxExportedItems || out.tellp() > kMaxExportBytes
                   ? absl::OutOfRangeError(
                         "that is too much for one download; choose fewer steps, or use stepscope "
                         "fetch and stepscope export")
                   : database.Read([&](Sql& sql) { return NameThreads(sql, run, &named, &batch); });
      if (status.ok()) visit(batch);
      return status.ok();
    }));
    return status;
  };
  ASSIGN_OR_RETURN(const bool has_samples,
                   ConvertRun(source, range, *format, request.value() == "cpu", out));
  return has_samples ? absl::OkStatus()
                     : absl::NotFoundError(
                           "no sample fell in those steps, so there is nothing to export; choose "
                           "more steps, or record with a higher --hz");
}

}  // namespace stepscope
