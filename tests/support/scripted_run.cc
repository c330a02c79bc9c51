#include "tests/support/scripted_run.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "gtest/gtest.h"
#include "proto/batch.h"

namespace stepscope {
namespace {

constexpr int64_t kStartNs = 1'798'000'000 * kSecond;
constexpr int64_t kIntervalNs = 10 * kMillisecond;

}  // namespace

ScriptedRun::ScriptedRun(std::function<void(const v1::Batch&)> deliver)
    : deliver_(std::move(deliver)) {
  run_.set_id("scripted");
  run_.set_pid(kMain);
  run_.set_hz(100);
  run_.set_start_unix_ns(kStartNs);
  v1::Series& series = *run_.add_series();
  series.set_name("step");
  series.set_kind(v1::Series::KIND_LOOP);
  AddThread(kMain, kMain);
}

v1::Thread& ScriptedRun::AddThread(int32_t tid, int32_t pid, int32_t parent_pid) {
  clocks_[tid].pid = pid;
  v1::Thread& thread = *batch_.add_threads();
  thread.set_tid(tid);
  thread.set_pid(pid);
  thread.set_parent_pid(parent_pid);
  thread.set_start_unix_ns(kStartNs - 1);
  return thread;
}

void ScriptedRun::StartThread(int32_t tid, int32_t creator_tid) {
  const Clock& creator = clocks_.at(creator_tid);
  v1::Thread& thread = AddThread(tid, creator.pid);
  thread.set_creator_tid(creator_tid);
  thread.set_start_unix_ns(kStartNs + (clocks_[tid].now_ns = creator.now_ns));
}

uint32_t ScriptedRun::NodeOf(const std::string& stack) {
  uint32_t parent = 0;
  std::string path;
  for (const absl::string_view name : absl::StrSplit(stack, ';')) {
    path += ";" + std::string(name);
    uint32_t& node = nodes_[path];
    if (node == 0) {
      node = nodes_.size();
      v1::Function& function = *batch_.add_functions();
      const size_t at = name.find('@');
      function.set_name(std::string(name.substr(0, at)));
      function.set_file(at == name.npos ? "/src/job.py"
                                        : "/usr/lib/python3/" + std::string(name.substr(at + 1)));
      function.set_kind(v1::FUNCTION_KIND_PYTHON);
      v1::Frame& frame = *batch_.add_frames();
      frame.set_function(node - 1);
      frame.set_line(name.size());
      batch_.mutable_stacks()->add_frame(node - 1);
      batch_.mutable_stacks()->add_parent_distance(node - parent);
    }
    parent = node;
  }
  return parent;
}

v1::Sample& ScriptedRun::Do(int32_t tid, const std::string& stack, v1::Reason reason, double ms,
                            int32_t waker_tid) {
  Clock& clock = clocks_.at(tid);
  const auto ns = static_cast<int64_t>(ms * kMillisecond);
  clock.reasons[reason] += ns;
  const bool is_queued = reason == v1::REASON_RUN_QUEUE || reason == v1::REASON_THROTTLED;
  const bool is_on_cpu = reason == v1::REASON_CPU || reason == v1::REASON_SPIN ||
                         reason == v1::REASON_GARBAGE_COLLECTION || reason == v1::REASON_PAGE_FAULT;
  for (int64_t left_ns = ns; left_ns > 0; ++clock.sample_count) {
    const int64_t length_ns = is_on_cpu ? std::min(left_ns, kIntervalNs) : left_ns;
    v1::Sample& sample = *batch_.add_samples();
    sample.set_pid(clock.pid);
    sample.set_tid(tid);
    sample.set_stack(NodeOf(stack));
    sample.set_reason(is_queued ? v1::REASON_CPU : reason);
    sample.set_offset_ns(clock.now_ns + (is_on_cpu ? length_ns : 0));
    if (is_on_cpu) {
      sample.set_state(v1::THREAD_STATE_RUNNING);
      sample.set_cpu_ns(length_ns);
    } else if (is_queued) {
      sample.set_state(v1::THREAD_STATE_PREEMPTED);
      sample.set_throttled(reason == v1::REASON_THROTTLED);
      sample.set_run_queue_ns(length_ns);
      sample.mutable_wait()->set_run_queue_ns(length_ns);
    } else {
      sample.set_state(v1::THREAD_STATE_SLEEPING);
      sample.set_blocked_ns(length_ns);
      sample.mutable_wait()->set_blocked_ns(length_ns);
      sample.mutable_wait()->set_waker_tid(waker_tid);
    }
    clock.now_ns += length_ns;
    left_ns -= length_ns;
  }
  return *batch_.mutable_samples()->rbegin();
}

void ScriptedRun::EndStep(int32_t tid, v1::Boundary boundary) {
  Clock& clock = clocks_.at(tid);
  v1::Step& step = *batch_.add_steps();
  step.set_name("step");
  step.set_index(index_++);
  step.set_pid(clock.pid);
  step.set_tid(tid);
  step.set_start_unix_ns(kStartNs + clock.step_start_ns);
  step.set_wall_ns(clock.now_ns - std::exchange(clock.step_start_ns, clock.now_ns));
  step.set_blocked_ns(step.wall_ns());
  step.set_status(v1::STATUS_OK);
  step.set_boundary(boundary);
  step.set_sample_count(std::exchange(clock.sample_count, 0));
  for (const auto& [reason, ns] : std::exchange(clock.reasons, {})) {
    v1::ReasonTime& time = *step.add_reasons();
    time.set_reason(reason);
    time.set_wall_ns(ns);
  }
  if (edit_) edit_(step);
  if (clock.now_ns - sealed_ns_ >= kSecond && step.status() != v1::STATUS_UNFINISHED) Seal();
}

void ScriptedRun::LeaveUncounted(int32_t tid) {
  Clock& clock = clocks_.at(tid);
  v1::Gap& gap = *batch_.add_gaps();
  gap.set_cause(v1::Gap::CAUSE_PASSES_UNKNOWN);
  gap.set_series("step");
  gap.set_tid(tid);
  gap.set_start_unix_ns(kStartNs + clock.step_start_ns);
  gap.set_end_unix_ns(kStartNs + clock.now_ns);
  LeaveOutsideSteps(tid);
}

void ScriptedRun::LeaveOutsideSteps(int32_t tid) {
  Clock& clock = clocks_.at(tid);
  clock = {.pid = clock.pid, .now_ns = clock.now_ns, .step_start_ns = clock.now_ns};
}

v1::ItemCount& ScriptedRun::CountItems(int32_t tid, uint64_t count) {
  v1::ItemCount& items = *batch_.add_item_counts();
  items.set_counter("step");
  items.set_tid(tid);
  items.set_count(count);
  items.set_first_unix_ns(kStartNs + clocks_.at(tid).step_start_ns);
  items.set_last_unix_ns(kStartNs + clocks_.at(tid).now_ns);
  return items;
}

void ScriptedRun::LeaveOpen(int32_t tid) {
  v1::OpenStep& step = *batch_.add_open_steps();
  step.set_name("step");
  step.set_index(index_);
  step.set_tid(tid);
  step.set_start_unix_ns(kStartNs + clocks_.at(tid).step_start_ns);
}

void ScriptedRun::Seal() {
  for (const auto& [tid, clock] : clocks_) sealed_ns_ = std::max(sealed_ns_, clock.now_ns);
  batch_.set_format_version(kBatchFormatVersion);
  *batch_.mutable_run() = run_;
  batch_.set_sequence(sequence_++);
  batch_.set_sealed_unix_ns(kStartNs + sealed_ns_);
  EXPECT_EQ(ValidateBatch(batch_), absl::OkStatus());
  deliver_(batch_);
  batch_.Clear();
  nodes_.clear();
}

void ScriptedRun::End(v1::RunEnd::Reason reason) {
  batch_.mutable_end()->set_reason(reason);
  Seal();
}

}  // namespace stepscope
