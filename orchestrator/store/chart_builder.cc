#include "orchestrator/store/chart_builder.h"

#include <algorithm>

#include "proto/summary.h"

namespace stepscope {
namespace {

// Of all rows together, which keeps a reply under gRPC's limit.
constexpr size_t kMaxCells = 20'000;

void SetTimes(const StripTimes& times, v1::Chart::Times* out) {
  out->set_wall_ns(times.wall_ns);
  out->set_cpu_ns(times.cpu_ns);
  out->set_run_queue_ns(times.run_queue_ns);
  out->set_blocked_ns(std::max<int64_t>(times.wall_ns - times.cpu_ns - times.run_queue_ns, 0));
  out->set_peer_wait_ns(times.peer_wait_ns);
}

}  // namespace

void ChartBuilder::Column::Merge(const Column& other) {
  count += other.count;
  failed += other.failed;
  partial += other.partial;
  first_index = std::min(first_index, other.first_index);
  last_index = std::max(last_index, other.last_index);
  first_failed = std::min(first_failed, other.first_failed);
  start_ns = std::min(start_ns, other.start_ns);
  end_ns = std::max(end_ns, other.end_ns);
  total = {SaturatingSum(total.wall_ns, other.total.wall_ns),
           SaturatingSum(total.cpu_ns, other.total.cpu_ns),
           SaturatingSum(total.run_queue_ns, other.total.run_queue_ns),
           SaturatingSum(total.peer_wait_ns, other.total.peer_wait_ns)};
  if (other.slowest.times.wall_ns > slowest.times.wall_ns) {
    slowest = other.slowest;
    slowest_position = other.slowest_position;
  }
  if (other.busiest.own_ns > busiest.own_ns) busiest = other.busiest;
}

size_t ChartBuilder::AddRow(v1::Chart::Row row) {
  rows_.push_back({std::move(row), {}});
  return rows_.size() - 1;
}

void ChartBuilder::Widen() {
  ++shift_;
  for (Row& row : rows_) {
    std::map<uint64_t, Column> wider;
    for (const auto& [place, column] : row.columns) {
      if (const auto [entry, is_new] = wider.try_emplace(place >> 1, column); !is_new)
        entry->second.Merge(column);
    }
    row.columns = std::move(wider);
  }
}

void ChartBuilder::Add(size_t row, uint64_t position, const StripStep& step) {
  first_ = std::min(first_, position);
  last_ = std::max(last_, position);
  for (uint64_t width = 0; (width = (last_ >> shift_) - (first_ >> shift_)) > 0 &&
                           (width >= max_columns_ || width * rows_.size() >= kMaxCells);) {
    Widen();
  }
  const Column one{1,
                   uint64_t{step.failed},
                   uint64_t{step.partial},
                   step.index,
                   step.index,
                   step.failed ? step.index : UINT64_MAX,
                   step.start_ns,
                   step.start_ns + step.times.wall_ns,
                   step.times,
                   step,
                   position,
                   {step.times.wall_ns - step.times.peer_wait_ns, step.index, position}};
  auto& columns = rows_[row].columns;
  const size_t before = columns.size();
  Column& column = columns.try_emplace(columns.end(), position >> shift_, one)->second;
  if (columns.size() == before) column.Merge(one);
}

void ChartBuilder::Finish(v1::Chart* chart) {
  chart->set_steps_per_column(uint64_t{1} << shift_);
  chart->set_first_index(std::min(first_, last_));
  chart->set_last_index(last_);
  std::ranges::stable_sort(
      rows_, {}, [](const Row& row) { return row.head.has_rank() ? row.head.rank() : INT32_MAX; });
  for (Row& row : rows_) {
    if (row.columns.empty()) continue;
    for (const auto& [place, sums] : row.columns) {
      v1::Chart::Column& column = *row.head.add_columns();
      column.set_position(place << shift_);
      column.set_first_index(sums.first_index);
      column.set_last_index(sums.last_index);
      column.set_step_count(sums.count);
      column.set_failed_count(sums.failed);
      column.set_partial_count(sums.partial);
      if (sums.failed > 0) column.set_first_failed_index(sums.first_failed);
      column.set_start_unix_ns(sums.start_ns);
      column.set_end_unix_ns(sums.end_ns);
      SetTimes(sums.total, column.mutable_total());
      column.set_slowest_index(sums.slowest.index);
      if (sums.slowest.job_index) column.set_slowest_job_index(*sums.slowest.job_index);
      if (sums.slowest.outer_index) column.set_slowest_outer_index(*sums.slowest.outer_index);
      column.set_slowest_position(sums.slowest_position);
      column.set_busiest_index(sums.busiest.index);
      column.set_busiest_position(sums.busiest.position);
      SetTimes(sums.slowest.times, column.mutable_slowest());
    }
    *chart->add_rows() = std::move(row.head);
  }
}

}  // namespace stepscope
