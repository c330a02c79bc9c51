#include "exporter/batch_builder.h"

#include <algorithm>

#include "base/text.h"
#include "exporter/proto_enums.h"
#include "proto/batch.h"
#include "render/notices.h"

namespace stepscope {
namespace {

constexpr size_t kMaxThreadNameBytes = 64;
constexpr size_t kMaxTextBytes = 256;

template <typename Message>
void SetTimes(const TimeSplit& time, Message* out) {
  out->set_cpu_ns(time.cpu_ns);
  out->set_run_queue_ns(time.run_queue_ns);
  out->set_blocked_ns(time.blocked_ns);
}

template <typename Message>
void SetThread(const ThreadId& thread, Message* out) {
  out->set_pid(thread.pid);
  out->set_tid(thread.tid);
}

// Takes a Step or an OpenStep.
template <typename Message>
void SetIdentity(const Step& step, Message* out) {
  out->set_index(step.id.index);
  SetThread(step.thread, out);
  out->set_track_id(step.track != 0 ? step.track : static_cast<uint64_t>(step.thread.tid));
  if (step.job_index) out->set_job_index(*step.job_index);
  if (step.outer_index) out->set_outer_index(*step.outer_index);
}

v1::Series::Kind KindOf(const SeriesFound& series) {
  constexpr v1::Series::Kind kKinds[] = {v1::Series::KIND_LOOP, v1::Series::KIND_PROCESS,
                                         v1::Series::KIND_NAMED, v1::Series::KIND_CALL};
  return kKinds[static_cast<size_t>(series.kind)];
}

v1::Gap::Cause CauseOf(const Gap& gap) {
  return gap.cause == Gap::Cause::kPassesUnknown ? v1::Gap::CAUSE_PASSES_UNKNOWN
                                                 : AfterUnspecified<v1::Gap::Cause>(gap.cause);
}

void SetReasonsAndMemory(const Step& step, v1::Step* out) {
  for (size_t reason = 0; reason < kReasonCount; ++reason) {
    if (step.reasons[reason] == 0) continue;
    v1::ReasonTime& time = *out->add_reasons();
    time.set_reason(AfterUnspecified<v1::Reason>(reason));
    time.set_wall_ns(step.reasons[reason]);
  }
  out->set_page_faults(step.memory.faults);
  out->set_major_page_faults(step.memory.major_faults);
  out->set_resident_bytes(step.memory.resident_pages * kPageBytes);
  out->set_memory_growth_bytes(step.memory_growth_bytes);
}

void SetTarget(const WaitTarget& target, v1::Wait* out) {
  if (!target.name.empty()) out->set_target(ValidUtf8(target.name, kMaxTextBytes));
  out->set_writing(target.writing);
  out->set_for_clients(target.for_clients);
  out->set_private_lock(target.private_lock);
  out->set_timed(target.timed);
  out->mutable_holders()->Add(target.holders.begin(), target.holders.end());
}

void SetLabels(const StepLabels& labels, v1::Step* out) {
  out->set_exception_type(labels.exception_type);
  out->set_exception_message(labels.exception_message);
  for (const auto& [name, value] : labels.attributes) {
    v1::Attribute& attribute = *out->add_attributes();
    attribute.set_name(name);
    if (const auto* text = std::get_if<std::string>(&value)) attribute.set_text(*text);
    if (const auto* integer = std::get_if<int64_t>(&value)) attribute.set_integer(*integer);
    if (const auto* number = std::get_if<double>(&value)) attribute.set_number(*number);
    if (const auto* flag = std::get_if<bool>(&value)) attribute.set_flag(*flag);
    if (const auto* count = std::get_if<uint64_t>(&value)) attribute.set_count(*count);
  }
}
static_assert(StepLabels::kMaxAttributes == kMaxAttributesPerStep &&
              StepLabels::kMaxNameBytes == kMaxAttributeNameBytes);

void SetFacts(const ThreadFacts& facts, v1::Thread* out) {
  out->set_allowed_cpus(ValidUtf8(facts.allowed_cpus, kMaxTextBytes));
  out->set_allowed_cpu_count(facts.allowed_cpu_count);
  out->set_host_cpu_count(facts.host_cpu_count);
  out->set_quota_millicpus(facts.quota_millicpus);
  out->set_quota_cgroup(ValidUtf8(facts.quota_cgroup, kMaxTextBytes));
  if (facts.rank) out->set_rank(*facts.rank);
  if (facts.rank) out->set_world_size(facts.world_size);
}

}  // namespace

BatchBuilder::BatchBuilder(v1::Run run, std::function<void(v1::Batch&)> deliver,
                           uint64_t first_sequence)
    : run_(std::move(run)), deliver_(std::move(deliver)), sequence_(first_sequence) {
  Reset();
}

void BatchBuilder::Reset() {
  arena_ = std::make_unique<google::protobuf::Arena>();
  batch_ = google::protobuf::Arena::CreateMessage<v1::Batch>(arena_.get());
  batch_->set_format_version(kBatchFormatVersion);
  batch_->set_sequence(sequence_++);
  *batch_->mutable_run() = run_;
  tables_ = std::make_unique<BatchTables>(batch_);
  item_bytes_ = 0;
  uncounted_.clear();
}

void BatchBuilder::Seal(int64_t now_ns) {
  latest_ns_ = std::max(latest_ns_, now_ns);
  batch_->set_sealed_unix_ns(Unix(latest_ns_));
  if (cost_) *batch_->mutable_cost() = *cost_;
  deliver_(*batch_);
  Reset();
}

void BatchBuilder::SealLast(int64_t now_ns, const v1::RunEnd& end) {
  *batch_->mutable_end() = end;
  if (end.reason() == v1::RunEnd::REASON_TARGET_EXITED) batch_->mutable_end()->MergeFrom(exit_);
  Seal(now_ns);
}

void BatchBuilder::Added(const google::protobuf::Message& item, int64_t time_ns) {
  item_bytes_ += item.ByteSizeLong() + 4;
  if (item_bytes_ + tables_->bytes() >= kSealBytes) Seal(time_ns);
}

void BatchBuilder::Fill(const FunctionTime& time, v1::FunctionTime* out) {
  out->set_function(tables_->FunctionIndex(*time.function));
  out->set_wall_ns(time.wall_ns);
  out->set_cpu_ns(time.cpu_ns);
  out->set_self_wall_ns(time.self_wall_ns);
  out->set_self_cpu_ns(time.self_cpu_ns);
}

void BatchBuilder::OnStep(const Step& step) {
  const auto name_of = [this](const StepRef& id) {
    return run_.series(static_cast<int>(id.series)).name();
  };
  v1::Step* out = batch_->add_steps();
  out->set_name(name_of(step.id));
  SetIdentity(step, out);
  out->set_start_unix_ns(Unix(step.start_ns));
  out->set_wall_ns(step.time.wall_ns());
  SetTimes(step.time, out);
  out->set_status(AfterUnspecified<v1::Status>(step.status));
  if (!step.failure.empty()) out->set_failure(step.failure);
  out->set_boundary(step.sampled_boundary ? v1::BOUNDARY_SAMPLED : v1::BOUNDARY_EXACT);
  out->set_boundary_error_ns(step.boundary_error_ns);
  out->set_began_before_attach(step.began_before_attach);
  out->set_incomplete(step.incomplete);
  out->set_sample_count(step.sample_count);
  out->set_depth(step.depth);
  out->set_track_kind(static_cast<v1::TrackKind>(step.track_kind));
  out->set_longest_run_ns(step.longest_run_ns);
  if (step.parent) {
    out->mutable_parent()->set_name(name_of(*step.parent));
    out->mutable_parent()->set_index(step.parent->index);
  }
  for (const FunctionTime& time : step.functions) Fill(time, out->add_functions());
  out->set_other_cpu_ns(step.other_cpu_ns);
  for (const OtherThread& other : step.other_threads) {
    v1::OtherThread* thread = out->add_other_threads();
    SetThread(other.thread, thread);
    thread->set_name(ValidUtf8(other.name, kMaxThreadNameBytes));
    thread->set_cpu_ns(other.cpu_ns);
    thread->set_blocked_ns(other.blocked_ns);
    for (const FunctionTime& time : other.functions) Fill(time, thread->add_functions());
  }
  out->set_gil_wait_ns(step.gil_wait_ns);
  out->set_gc_ns(step.gc_ns);
  for (const GilHolder& holder : step.gil_holders) {
    v1::GilHolder* thread = out->add_gil_holders();
    thread->set_tid(holder.thread.tid);
    thread->set_name(ValidUtf8(holder.name, kMaxThreadNameBytes));
    thread->set_wait_ns(holder.wait_ns);
  }
  SetReasonsAndMemory(step, out);
  if (step.rank && !run_.has_rank()) out->set_rank(*step.rank);
  if (!step.command.empty()) out->set_command(ValidUtf8(step.command, kMaxTextBytes));
  if (step.exit_status) out->set_exit_status(*step.exit_status);
  if (step.labels != nullptr) SetLabels(*step.labels, out);
  Added(*out, step.start_ns + step.time.wall_ns());
}

void BatchBuilder::AddOpenSteps(std::span<const Step* const> steps) {
  for (const Step* step : steps.first(std::min(steps.size(), kMaxOpenSteps))) {
    v1::OpenStep* out = batch_->add_open_steps();
    out->set_name(run_.series(static_cast<int>(step->id.series)).name());
    SetIdentity(*step, out);
    out->set_boundary_error_ns(step->boundary_error_ns);
    out->set_start_unix_ns(Unix(step->start_ns));
  }
}

void BatchBuilder::OnSeries(const SeriesFound& series) {
  // A run that has been resumed may have it already.
  if (std::cmp_less(series.series, run_.series_size())) return;
  v1::Series& out = *run_.add_series();
  out.set_name(series.name);
  out.set_kind(KindOf(series));
  out.set_requests(series.requests);
  out.set_discovered(series.kind != SeriesFound::Kind::kNamed);
  out.set_flag(series.flag);
  out.set_function(ValidUtf8(series.function, kMaxTextBytes));
  out.set_counter(ValidUtf8(series.counter, kMaxTextBytes));
  for (const std::string& other : series.runners_up)
    out.add_runners_up(ValidUtf8(other, kMaxTextBytes));
  *batch_->mutable_run() = run_;
}

void BatchBuilder::OnSample(const Sample& sample, uint32_t series_mask) {
  AddSample(sample, series_mask, batch_->add_samples());
}

void BatchBuilder::OnSuspension(const Sample& suspension, uint32_t series_mask) {
  AddSample(suspension, series_mask, batch_->add_suspensions());
}

void BatchBuilder::OnWaitingTasks(const WaitingTasks& tasks) {
  v1::WaitingTasks* out = batch_->add_waiting_tasks();
  out->set_pid(tasks.pid);
  out->set_time_unix_ns(Unix(tasks.time_ns));
  out->set_task_count(tasks.task_count);
  for (const WaitingTasks::Group& group : tasks.groups) {
    v1::WaitingTasks::Group& added = *out->add_groups();
    added.set_task_count(group.task_count);
    added.set_task_name(ValidUtf8(group.task_name, kMaxThreadNameBytes));
    added.set_waiting_ns(group.waiting_ns);
    for (const FramePtr& frame : group.chain) {
      v1::Place& place = *added.add_chain();
      place.set_function(ValidUtf8(frame->function->name, kMaxTextBytes));
      place.set_file(ValidUtf8(frame->function->file, kMaxTextBytes));
      place.set_line(frame->line);
    }
  }
  Added(*out, latest_ns_);
}

void BatchBuilder::AddSample(const Sample& sample, uint32_t series_mask, v1::Sample* out) {
  SetThread(sample.thread, out);
  out->set_offset_ns(Offset(sample.at.time_ns));
  out->set_stack(tables_->StackNode(sample.stack));
  out->set_stack_end(static_cast<v1::StackEnd>(sample.stack->end));
  out->set_used_frame_pointers(sample.stack->doubts.used_frame_pointers);
  out->set_searched_for_caller(sample.stack->doubts.searched_for_caller);
  out->set_python_incomplete(sample.stack->doubts.python_incomplete);
  out->set_collecting_garbage(sample.activity.collecting_garbage);
  out->set_holds_gil(sample.activity.holds_gil);
  out->set_state(AfterUnspecified<v1::ThreadState>(sample.state));
  SetTimes(sample.weight, out);
  out->set_series_mask(series_mask);
  out->set_reason(AfterUnspecified<v1::Reason>(sample.reason()));
  if (sample.awaits_device)
    out->set_device_call(static_cast<v1::DeviceCall>(sample.stack->device_call));
  out->set_throttled(sample.throttled);
  out->set_gauge_ns(sample.gauge_ns);
  out->set_track_id(sample.track);
  if (sample.state != ThreadState::kRunning) {
    v1::Wait& wait = *out->mutable_wait();
    wait.set_blocked_ns(sample.wait.blocked_ns);
    wait.set_run_queue_ns(sample.wait.run_queue_ns);
    if (sample.syscall >= 0) wait.set_syscall(sample.syscall);
    wait.set_waker_pid(sample.waker.pid);
    wait.set_waker_tid(sample.waker.tid);
    wait.set_ongoing(sample.ongoing);
    wait.set_stack_borrowed(sample.stack_borrowed);
    wait.set_for_gil(sample.activity.waiting_for_gil);
    wait.set_gil_holder_tid(sample.activity.gil_holder.tid);
    if (sample.target != nullptr) SetTarget(*sample.target, &wait);
  }
  Added(*out, sample.end().time_ns);
}

void BatchBuilder::OnMemorySample(const MemorySample& sample) {
  v1::MemorySample* out = batch_->add_memory_samples();
  SetThread(sample.thread, out);
  out->set_offset_ns(Offset(sample.time_ns));
  out->set_stack(tables_->StackNode(sample.stack));
  out->set_fate(AfterUnspecified<v1::MemorySample::Fate>(sample.fate));
  out->set_bytes(sample.bytes);
  out->set_from_allocator(sample.from_allocator);
  Added(*out, latest_ns_);
}

void BatchBuilder::OnMemoryReading(const MemoryReading& reading) {
  v1::MemoryReading* out = batch_->add_memory_readings();
  out->set_pid(reading.pid);
  out->set_offset_ns(Offset(reading.time_ns));
  out->set_span_ns(reading.span_ns);
  out->set_least_bytes(reading.least_bytes);
  out->set_most_bytes(reading.most_bytes);
  if (reading.limit) {
    out->mutable_limit()->set_limit_bytes(reading.limit->limit_bytes);
    out->mutable_limit()->set_available_bytes(reading.limit->available_bytes);
    out->mutable_limit()->set_cgroup(ValidUtf8(reading.limit->cgroup, kMaxTextBytes));
  }
  Added(*out, latest_ns_);
}

void BatchBuilder::OnGpuReading(const GpuReading& reading) {
  v1::GpuReading* out = batch_->add_gpu_readings();
  out->set_gpu(reading.gpu);
  out->set_name(ValidUtf8(reading.name, kMaxThreadNameBytes));
  out->set_offset_ns(Offset(reading.time_ns));
  out->set_span_ns(reading.span_ns);
  out->mutable_pids()->Add(reading.pids.begin(), reading.pids.end());
  out->set_other_process_count(reading.other_process_count);
  if (reading.utilization) out->set_utilization(*reading.utilization);
  if (reading.sm_activity) out->set_sm_activity(*reading.sm_activity);
  if (reading.power) out->set_power(*reading.power);
  out->set_memory_used_bytes(reading.memory_used_bytes);
  out->set_memory_total_bytes(reading.memory_total_bytes);
  out->set_throttle(static_cast<v1::GpuReading::Throttle>(reading.throttle));
  Added(*out, latest_ns_);
}

void BatchBuilder::OnThread(const ThreadRecord& thread) {
  v1::Thread* out = batch_->add_threads();
  SetThread(thread.start.thread, out);
  out->set_parent_pid(thread.start.parent_pid);
  out->set_creator_tid(thread.start.creator_tid);
  out->set_inner_tid(thread.start.inner_tid);
  out->set_name(ValidUtf8(thread.start.name, kMaxThreadNameBytes));
  out->set_start_unix_ns(Unix(thread.start.at.time_ns));
  SetFacts(thread.facts, out);
  if (const std::optional<ThreadEnd>& end = thread.end) {
    const TimeSplit time = Between(thread.start.at, end->at);
    out->set_end_unix_ns(out->start_unix_ns() + time.wall_ns());
    SetTimes(time, out);
    if (end->cause == ThreadEndCause::kExit && end->signal() != 0)
      out->set_exit_signal(end->signal());
    if (end->cause == ThreadEndCause::kExit && end->signal() == 0)
      out->set_exit_status(end->exit_status());
    out->set_killed_for_memory(end->killed_for_memory);
    NoteExit(*out);
  }
  LearnJob(thread.facts);
  Added(*out, thread.start.at.time_ns);
}

// A thread that ends by itself has status 0, whatever its process's turns out to be.
void BatchBuilder::NoteExit(const v1::Thread& thread) {
  if (thread.pid() != run_.pid()) return;
  if (thread.has_exit_signal()) {
    exit_.clear_exit_status();
    exit_.set_exit_signal(thread.exit_signal());
    if (thread.killed_for_memory()) exit_.set_killed_for_memory(true);
  } else if (thread.has_exit_status() && !exit_.has_exit_signal() && exit_.exit_status() == 0) {
    exit_.set_exit_status(thread.exit_status());
  }
}

// A launcher gives the job's name only to the ranks that it starts.
void BatchBuilder::LearnJob(const ThreadFacts& facts) {
  const bool gains_job = run_.job().empty() && !facts.job.empty();
  const bool loses_rank = run_.has_rank() && facts.is_launcher && facts.thread.pid == run_.pid();
  if (gains_job) run_.set_job(facts.job);
  if (loses_rank) run_.clear_rank();
  if (gains_job || loses_rank) *batch_->mutable_run() = run_;
}

void BatchBuilder::OnItems(const ItemCount& items) {
  v1::ItemCount* out = batch_->add_item_counts();
  out->set_counter(items.counter);
  out->set_tid(items.tid);
  out->set_count(items.count);
  out->set_first_unix_ns(Unix(items.first_ns));
  out->set_last_unix_ns(Unix(items.last_ns));
  out->set_stopped(items.stopped);
  out->set_missed_items(items.missed_items);
  Added(*out, items.first_ns);
}

void BatchBuilder::OnGap(const Gap& gap) {
  v1::Gap* out = nullptr;
  if (gap.cause == Gap::Cause::kPassesUnknown) {
    // A loop can send these as often as it is sampled, and each gap is an event for subscribers.
    v1::Gap*& latest = uncounted_[{gap.tid, gap.series}];
    if (latest != nullptr && Unix(gap.start_ns) <= latest->end_unix_ns())
      return latest->set_end_unix_ns(std::max(latest->end_unix_ns(), Unix(gap.end_ns)));
    out = latest = batch_->add_gaps();
    out->set_tid(gap.tid);
    out->set_series(run_.series(static_cast<int>(gap.series)).name());
  } else {
    out = batch_->add_gaps();
  }
  out->set_cause(CauseOf(gap));
  out->set_start_unix_ns(Unix(gap.start_ns));
  out->set_end_unix_ns(Unix(gap.end_ns));
  out->set_pid(gap.pid);
  out->set_lost_sample_count(gap.lost_samples);
  out->set_lost_event_count(gap.lost_other);
  Added(*out, gap.start_ns);
}

void BatchBuilder::OnNotice(const Notice& notice) {
  const v1::Notice& out = *batch_->add_typed_notices() = Render(notice);
  batch_->add_notices(out.text());
  item_bytes_ += out.text().size();
  Added(out, latest_ns_);
}

void BatchBuilder::OnTrace(const TraceChunk& chunk) {
  batch_->mutable_discovery_trace()->append(chunk.bytes);
  item_bytes_ += chunk.bytes.size();
  if (item_bytes_ + tables_->bytes() >= kSealBytes) Seal(latest_ns_);
}

}  // namespace stepscope
