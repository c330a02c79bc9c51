#include "tools/report/run_data.h"

#include <algorithm>

#include "analysis/conclusions.h"
#include "proto/digest.h"

namespace stepscope {

void RunData::Add(const v1::Batch& batch) {
  if (batch.run().series_size() >= outline_.run().series_size())
    *outline_.mutable_run() = batch.run();
  analysis_.Add(batch);
  if (batch.has_end()) *outline_.mutable_end() = batch.end();
  AddToDigest(batch, &digest_);
  outline_.mutable_gaps()->MergeFrom(batch.gaps());
  outline_.mutable_adjustments()->MergeFrom(batch.adjustments());
  outline_.mutable_notices()->MergeFrom(batch.notices());
  for (v1::Notice& notice : NoticesOf(batch)) *outline_.add_typed_notices() = std::move(notice);
  for (const v1::Thread& thread : batch.threads())
    threads_[{thread.start_unix_ns(), thread.tid()}] = thread;
  profile_.Add(batch);

  const auto& series = batch.run().series();
  for (const v1::Series& one : series) names_.try_emplace(one.name());
  for (const v1::Step& step : batch.steps()) {
    names_[step.name()].Observe(step.tid(), NumberOf(step));
    steps_.push_back(
        {.start_unix_ns = step.start_unix_ns(),
         .depth = step.depth(),
         .series = static_cast<uint32_t>(std::ranges::find(series, step.name(), &v1::Series::name) -
                                         series.begin()),
         .index = step.index(),
         .job_index = step.has_job_index() ? std::optional(step.job_index()) : std::nullopt,
         .tid = step.tid(),
         .wall_ns = step.wall_ns(),
         .cpu_ns = step.cpu_ns(),
         .gil_wait_ns = step.gil_wait_ns(),
         .gc_ns = step.gc_ns(),
         .whole = IsWhole(step),
         .partial = step.began_before_attach() || step.status() == v1::STATUS_UNFINISHED,
         .recursive = step.parent().name() == step.name(),
         .sampled = step.boundary() == v1::BOUNDARY_SAMPLED,
         .incomplete = step.incomplete(),
         .table = static_cast<uint32_t>(tables_.size()),
         .packed = step.SerializeAsString()});
    for (const v1::GilHolder& holder : step.gil_holders()) {
      v1::GilHolder& sum = gil_holders_[{step.name(), holder.tid()}];
      sum.set_tid(holder.tid());
      sum.set_wait_ns(std::min(sum.wait_ns() + holder.wait_ns(), INT64_MAX / 2));
    }
  }
  if (!batch.steps().empty()) tables_.push_back(batch.functions());
}

void RunData::Finish() {
  *outline_.mutable_summary() = Summarize(digest_);
  *outline_.mutable_findings() = Conclude(analysis_).findings();
  // The orchestrator orders steps the same way.
  std::ranges::stable_sort(
      steps_, {}, [](const StepEntry& step) { return std::pair(step.start_unix_ns, step.depth); });
  for (auto& [key, thread] : threads_) *outline_.add_threads() = std::move(thread);
  threads_.clear();
}

const v1::GilHolder* RunData::MainGilHolder(const std::string& series) const {
  const v1::GilHolder* longest = nullptr;
  for (const auto& [key, holder] : gil_holders_) {
    if (key.first == series && (longest == nullptr || holder.wait_ns() > longest->wait_ns())) {
      longest = &holder;
    }
  }
  return longest;
}

bool RunData::IsStartUpWindow(const StepEntry& entry) const {
  const v1::Series& series = outline_.run().series(static_cast<int>(entry.series));
  return series.discovered() && series.kind() == v1::Series::KIND_WINDOW &&
         series.name() != outline_.summary().main_series();
}

v1::Step RunData::Unpack(const StepEntry& entry) const {
  v1::Step step;
  step.ParseFromString(entry.packed);
  ExpandStep(tables_[entry.table], &step);
  return step;
}

}  // namespace stepscope
