#include "proto/summary.h"

#include <algorithm>
#include <utility>

#include "proto/batch.h"

namespace stepscope {
namespace {

constexpr int kMaxCountersOfRun = 64;
constexpr int kMaxCountersOfSeries = 16;

using Counters = google::protobuf::RepeatedPtrField<v1::Counter>;

void AddToCounter(const std::string& name, uint64_t count, int most, Counters* counters) {
  const auto known = std::ranges::find(*counters, name, &v1::Counter::name);
  if (known == counters->end() && counters->size() >= most) return;
  v1::Counter& counter = known == counters->end() ? *counters->Add() : *known;
  counter.set_name(name);
  counter.set_total(counter.total() + std::min(count, UINT64_MAX - counter.total()));
}

void AddCounters(const Counters& other, int most, Counters* counters) {
  for (const v1::Counter& counter : other)
    AddToCounter(counter.name(), counter.total(), most, counters);
}

void AddNumbers(const google::protobuf::Message& other, google::protobuf::Message* sum) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& access = *other.GetReflection();
  std::vector<const Field*> fields;
  access.ListFields(other, &fields);
  for (const Field* field : fields) {
    if (field->cpp_type() == Field::CPPTYPE_UINT64) {
      access.SetUInt64(sum, field, access.GetUInt64(*sum, field) + access.GetUInt64(other, field));
    } else if (field->cpp_type() == Field::CPPTYPE_INT64) {
      access.SetInt64(sum, field,
                      SaturatingSum(access.GetInt64(*sum, field), access.GetInt64(other, field)));
    }
  }
}

v1::SeriesSummary& SeriesNamed(const std::string& name, v1::Summary& summary) {
  for (v1::SeriesSummary& series : *summary.mutable_series()) {
    if (series.name() == name) return series;
  }
  summary.add_series()->set_name(name);
  return *summary.mutable_series()->rbegin();
}

// Takes a Series or a SeriesSummary.
template <typename Series>
v1::SeriesSummary& Describe(const Series& series, v1::Summary& summary) {
  v1::SeriesSummary& totals = SeriesNamed(series.name(), summary);
  totals.set_kind(series.kind());
  totals.set_discovered(series.discovered());
  return totals;
}

template <typename Totals>
void CountStep(const v1::Step& step, Totals& totals) {
  totals.set_step_count(totals.step_count() + 1);
  if (step.status() == v1::STATUS_FAILED) totals.set_failed_count(totals.failed_count() + 1);
  if (step.status() == v1::STATUS_UNFINISHED) {
    totals.set_unfinished_count(totals.unfinished_count() + 1);
  }
}

}  // namespace

void AddToSummary(const v1::Batch& batch, v1::Summary* summary) {
  const uint64_t expected =
      std::max(summary->batch_count() + summary->missing_batch_count(), NextSequence(batch));
  summary->set_batch_count(summary->batch_count() + NextSequence(batch) - batch.sequence());
  summary->set_dropped_batch_count(summary->dropped_batch_count() + batch.dropped_batch_count());
  summary->set_missing_batch_count(expected - std::min(expected, summary->batch_count()));
  summary->set_duration_ns(
      std::max(summary->duration_ns(), batch.sealed_unix_ns() - batch.run().start_unix_ns()));

  for (const v1::Series& series : batch.run().series()) Describe(series, *summary);
  for (const v1::Step& step : batch.steps()) {
    v1::SeriesSummary& series = SeriesNamed(step.name(), *summary);
    CountStep(step, *summary);
    CountStep(step, series);
    series.set_wall_ns(SaturatingSum(series.wall_ns(), step.wall_ns()));
    series.set_cpu_ns(SaturatingSum(series.cpu_ns(), step.cpu_ns()));
    series.set_run_queue_ns(SaturatingSum(series.run_queue_ns(), step.run_queue_ns()));
    series.set_blocked_ns(SaturatingSum(series.blocked_ns(), step.blocked_ns()));
    series.set_gil_wait_ns(SaturatingSum(series.gil_wait_ns(), step.gil_wait_ns()));
    series.set_gc_ns(SaturatingSum(series.gc_ns(), step.gc_ns()));
    for (const v1::Attribute& one : step.attributes()) {
      if (!one.has_count()) continue;
      AddToCounter(one.name(), one.count(), kMaxCountersOfRun, summary->mutable_counters());
      AddToCounter(one.name(), one.count(), kMaxCountersOfSeries, series.mutable_counters());
    }
  }
  for (const v1::Sample& sample : batch.samples()) {
    if (sample.state() == v1::THREAD_STATE_RUNNING) {
      summary->set_sample_count(summary->sample_count() + 1);
    } else {
      summary->set_wait_sample_count(summary->wait_sample_count() + 1);
    }
    if (sample.python_incomplete()) {
      summary->set_incomplete_python_stack_count(summary->incomplete_python_stack_count() + 1);
    }
    if (sample.stack_end() != v1::STACK_END_ROOT) {
      summary->set_cut_stack_count(summary->cut_stack_count() + 1);
    }
  }
  if (batch.has_cost() && NextSequence(batch) == expected) *summary->mutable_cost() = batch.cost();
  summary->set_adjustment_count(summary->adjustment_count() + batch.adjustments_size());
  for (const v1::Gap& gap : batch.gaps()) {
    const bool has_length = gap.start_unix_ns() >= 0 && gap.end_unix_ns() > gap.start_unix_ns();
    const int64_t length_ns = has_length ? gap.end_unix_ns() - gap.start_unix_ns() : 0;
    if (gap.cause() == v1::Gap::CAUSE_DAEMON_DOWN)
      summary->set_daemon_down_ns(SaturatingSum(summary->daemon_down_ns(), length_ns));
    for (v1::SeriesSummary& series : *summary->mutable_series()) {
      if (gap.cause() == v1::Gap::CAUSE_PASSES_UNKNOWN && gap.series() == series.name())
        series.set_uncounted_ns(SaturatingSum(series.uncounted_ns(), length_ns));
    }
    summary->set_lost_sample_count(summary->lost_sample_count() + gap.lost_sample_count());
    summary->set_lost_event_count(summary->lost_event_count() + gap.lost_event_count());
    summary->set_lost_step_count(summary->lost_step_count() + gap.lost_step_count());
  }
}

const v1::SeriesSummary* MainSeries(const v1::Summary& summary) {
  const auto claim = [&](const v1::SeriesSummary& series) -> std::pair<int, int64_t> {
    const bool is_much = series.wall_ns() >= summary.duration_ns() / 4;
    // A step that is named around the whole job says less than those that repeat in it.
    if (series.kind() == v1::Series::KIND_NAMED)
      return {is_much ? (series.step_count() >= 3 ? 5 : 4) : 1, series.wall_ns()};
    if (!series.discovered()) return {6, 0};
    if (series.kind() == v1::Series::KIND_WINDOW) return {0, 0};
    if (series.kind() == v1::Series::KIND_PROCESS) return {2, 0};
    return {is_much ? 3 : 1, series.wall_ns()};
  };
  const v1::SeriesSummary* main = nullptr;
  for (const v1::SeriesSummary& series : summary.series()) {
    if (series.step_count() > 0 && (main == nullptr || claim(series) > claim(*main)))
      main = &series;
  }
  return main;
}

void MergeSummary(const v1::Summary& other, v1::Summary* summary) {
  const int64_t longest_ns = std::max(summary->duration_ns(), other.duration_ns());
  AddNumbers(other, summary);
  summary->set_duration_ns(longest_ns);
  AddNumbers(other.cost(), summary->mutable_cost());
  AddCounters(other.counters(), kMaxCountersOfRun, summary->mutable_counters());
  for (const v1::SeriesSummary& series : other.series()) {
    if (summary->series_size() < kMaxSeriesPerRun ||
        std::ranges::count(summary->series(), series.name(), &v1::SeriesSummary::name) > 0) {
      v1::SeriesSummary& sum = Describe(series, *summary);
      AddNumbers(series, &sum);
      AddCounters(series.counters(), kMaxCountersOfSeries, sum.mutable_counters());
    }
  }
}

}  // namespace stepscope
