#include "tools/report/run_data.h"

#include <algorithm>
#include <ranges>

#include "analysis/conclusions.h"
#include "analysis/step_explanations.h"
#include "base/status.h"
#include "proto/batch.h"
#include "proto/digest.h"

namespace stepscope {
namespace {

// A build or a server can start a process for each step.
constexpr size_t kMaxExitedThreads = 2048;
constexpr int kMaxProcessesWithTasks = 64;

}  // namespace

void RunData::Add(const v1::Batch& batch) {
  if (!outline_.has_run() || KnowsMore(batch.run(), outline_.run()))
    *outline_.mutable_run() = batch.run();
  analysis_.Add(batch);
  if (batch.has_end()) *outline_.mutable_end() = batch.end();
  AddToDigest(batch, &digest_);
  late_probe_gap_count_ +=
      std::ranges::count(batch.gaps(), v1::Gap::CAUSE_PROBES_NOT_ARMED, &v1::Gap::cause);
  outline_.mutable_adjustments()->MergeFrom(batch.adjustments());
  outline_.mutable_notices()->MergeFrom(batch.notices());
  for (v1::Notice& notice : NoticesOf(batch)) *outline_.add_typed_notices() = std::move(notice);
  for (const v1::Thread& thread : batch.threads())
    threads_[{thread.start_unix_ns(), thread.tid()}] = thread;
  for (const v1::WaitingTasks& tasks : batch.waiting_tasks()) {
    auto& all = *outline_.mutable_waiting_tasks();
    const auto known = std::ranges::find(all, tasks.pid(), &v1::WaitingTasks::pid);
    if (known != all.end()) all.erase(known);
    if (all.size() == kMaxProcessesWithTasks) all.erase(all.begin());
    *all.Add() = tasks;
  }
  profile_.Add(batch);
  if (threads_.size() >= omit_threads_at_) OmitIdleExitedThreads();

  const auto& series = batch.run().series();
  for (const v1::Series& one : series) tallies_.try_emplace(one.name());
  for (const v1::Step& step : batch.steps()) {
    const auto own = std::ranges::find(series, step.name(), &v1::Series::name);
    tallies_[step.name()].Add(step, batch.functions(), own->kind() == v1::Series::KIND_WINDOW);
    for (const v1::GilHolder& holder : step.gil_holders()) {
      v1::GilHolder& sum = gil_holders_[{step.name(), holder.tid()}];
      sum.set_tid(holder.tid());
      sum.set_wait_ns(std::min(sum.wait_ns() + holder.wait_ns(), INT64_MAX / 2));
    }
  }
}

void RunData::OmitIdleExitedThreads() {
  std::vector<const v1::Thread*> exited;
  for (const auto& [key, thread] : threads_) {
    if (thread.has_exit_status() || thread.has_exit_signal()) exited.push_back(&thread);
  }
  std::ranges::stable_sort(exited, std::greater(), &v1::Thread::cpu_ns);
  absl::flat_hash_set<int32_t> omitted;
  for (const v1::Thread* thread : exited | std::views::drop(kMaxExitedThreads)) {
    omitted.insert(thread->tid());
    threads_.erase({thread->start_unix_ns(), thread->tid()});
    ++omitted_thread_count_;
  }
  for (const auto& [key, thread] : threads_) omitted.erase(thread.tid());
  profile_.MergeThreads(omitted);
  omit_threads_at_ = threads_.size() + kMaxExitedThreads;
}

absl::Status RunData::Load(BatchSource source, StepChooser is_chosen) {
  analysis_ = RunState(std::make_shared<CodePaths>(), std::move(is_chosen));
  source_ = std::move(source);
  RETURN_IF_ERROR(source_([this](const v1::Batch& batch) { Add(batch); }));
  *outline_.mutable_summary() = Summarize(digest_);
  const v1::Analysis conclusions = Conclude(analysis_);
  *outline_.mutable_findings() = conclusions.findings();
  if (conclusions.has_coverage()) *outline_.mutable_coverage() = conclusions.coverage();
  for (auto& [key, thread] : threads_) *outline_.add_threads() = std::move(thread);
  threads_.clear();
  return absl::OkStatus();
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

bool RunData::HasStartUpWindows(const std::string& series) const {
  return series != outline_.summary().main_series() &&
         std::ranges::any_of(outline_.run().series(), [&](const v1::Series& one) {
           return one.discovered() && one.kind() == v1::Series::KIND_WINDOW && one.name() == series;
         });
}

const StepLengths& RunData::LengthsOf(const std::string& series) const {
  static const auto* const none = new StepLengths();
  const RunState::Series* found = analysis_.FindSeries(series);
  return found == nullptr ? *none : found->lengths;
}

std::map<uint64_t, v1::StepExplanation> RunData::ExplanationsOf(const std::string& series) const {
  const RunState::Series* found = analysis_.FindSeries(series);
  if (found == nullptr || !found->is_loop_or_call()) return {};
  return ExplainSingleSteps(analysis_, *found);
}

}  // namespace stepscope
