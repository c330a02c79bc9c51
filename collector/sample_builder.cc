#include "collector/sample_builder.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/types/span.h"

namespace stepscope {
namespace {

int32_t SyscallOf(const stack_record& record) {
  const auto number = static_cast<int64_t>(record.registers[REGISTER_SYSCALL]);
  return (record.flags & STACK_HAS_REGISTERS) != 0 && number >= 0 ? static_cast<int32_t>(number)
                                                                  : -1;
}

bool IsWaitInSyscall(const stack_record& record) {
  return (record.header.kind == RECORD_WAIT || record.header.kind == RECORD_WAIT_BEGIN) &&
         SyscallOf(record) >= 0;
}

void Explain(const WaitObject& object, Sample* sample) {
  sample->blocked_on = object.reason;
  sample->target = object.target;
  // An interrupt has landed on a thread that was sending.
  if (object.reason == Reason::kSleep || sample->state == ThreadState::kDisk) sample->waker = {};
}

int64_t WaitStartOf(const stack_record& record) {
  const uint64_t length =
      record.header.kind == RECORD_WAIT_BEGIN ? 0 : record.wait_blocked_ns + record.wait_queued_ns;
  return static_cast<int64_t>(record.header.time_ns - length);
}

}  // namespace

void SampleBuilder::Add(TargetThread& thread, const stack_record& record,
                        std::span<const uint8_t> user_stack,
                        std::span<const uint8_t> managed_record) {
  const uint32_t kind = record.header.kind;
  const Moment end = MomentOf(record.header);
  // A snapshot can be overtaken by the end of its wait.
  if (kind != RECORD_SAMPLE && end.time_ns <= thread.last.time_ns) return;
  if ((record.flags & STACK_BORROWED) != 0) return AddShortPreemption(thread, record);
  const StackCopy copy{record.stack_address, user_stack, (record.flags & STACK_WHOLE) != 0};
  const std::optional<Composed> composed = Compose(thread, record, copy, managed_record);
  if (!composed) return;
  const auto& [native, managed, raw] = *composed;

  Sample sample = kind == RECORD_SAMPLE       ? CpuSample(thread, record)
                  : kind == RECORD_WAIT_BEGIN ? Sample{.at = end}
                                              : WaitSample(thread, record);
  if (managed != nullptr) sample.activity = managed->activity;
  // A thread that has just been given the GIL, or is handing it over, is its last holder itself.
  if (sample.activity.gil_holder == thread.id) sample.activity.gil_holder = sample.waker;
  WaitObject object = kind == RECORD_SAMPLE     ? WaitObject()
                      : kind == RECORD_SNAPSHOT ? standing_->Describe(record)
                                                : WaitObject::Of(record);
  if (kind != RECORD_SAMPLE && listeners_.IsOne(record, copy, thread.listening)) {
    WaitTarget target = object.target == nullptr ? WaitTarget() : *object.target;
    target.for_clients = true;
    object.target = std::make_shared<const WaitTarget>(std::move(target));
  }
  Explain(object, &sample);
  sample.yields = IsYielding(record);
  if (kind == RECORD_SAMPLE) {
    registers_->OnSample(thread.id,
                         {.time_ns = end.time_ns,
                          .cpu_ns = sample.weight.cpu_ns,
                          .pc = record.kernel_frames == 0 ? record.registers[REGISTER_PC] : 0,
                          .in_copy = (record.flags & STACK_IN_COPY) != 0});
  }
  observer_->OnStack(*thread.process, thread.id.tid,
                     {sample.at, sample.end(), &native, &copy, &sample, managed,
                      kind == RECORD_WAIT_BEGIN, record.state != STATE_PREEMPTED, &record});
  thread.last = sample.end();
  sampled_cpu_ns_ += sample.weight.cpu_ns;
  if (kind == RECORD_SAMPLE || (record.state == STATE_PREEMPTED && !sample.yields)) {
    thread.running_stack = raw;
    thread.running_activity = sample.activity;
    thread.running_yields = sample.yields;
  }
  if (kind == RECORD_WAIT_BEGIN || kind == RECORD_SNAPSHOT) {
    thread.wait_stack = raw;
    thread.wait_stack_since_ns = WaitStartOf(record);
    thread.wait_syscall = SyscallOf(record);
    thread.wait_activity = sample.activity;
    thread.wait_object = object;
    if (kind == RECORD_WAIT_BEGIN) return;
  }
  const RawStack* stack = &raw;
  if (kind == RECORD_WAIT && raw.locations.empty() && thread.wait_stack_since_ns != 0) {
    // A short wait is one of many, and an earlier one can stand in for it. A long one is unique.
    const bool own = thread.wait_stack_since_ns == WaitStartOf(record);
    if (own) observer_->OnWaitEnd(thread.id.tid, sample);
    sample.stack_borrowed = !own && !sample.exact();
    if (own || sample.stack_borrowed) {
      stack = &thread.wait_stack;
      sample.syscall = thread.wait_syscall;
      sample.activity = thread.wait_activity;
      Explain(thread.wait_object, &sample);
    }
  }
  limits_->OnSample(sample);
  output_->Add(std::move(sample), *stack);
}

const RawStack* SampleBuilder::StackOf(TargetThread& thread, const stack_record& record,
                                       std::span<const uint8_t> user_stack,
                                       std::span<const uint8_t> managed_record) {
  const StackCopy copy{record.stack_address, user_stack, (record.flags & STACK_WHOLE) != 0};
  const std::optional<Composed> composed = Compose(thread, record, copy, managed_record);
  return composed && !composed->raw.locations.empty() ? &composed->raw : nullptr;
}

std::optional<SampleBuilder::Composed> SampleBuilder::Compose(
    TargetThread& thread, const stack_record& record, const StackCopy& copy,
    std::span<const uint8_t> managed_record) {
  const int64_t time_ns = MomentOf(record.header).time_ns;
  const bool has_user_stack = (record.flags & STACK_HAS_REGISTERS) != 0;
  const StackParts parts{
      .kernel = {record.kernel_stack, std::min<size_t>(record.kernel_frames, MAX_KERNEL_FRAMES)},
      .native = has_user_stack ? &native_ : nullptr,
      .managed = has_user_stack ? runtime_->Decode(thread.id.pid, managed_record) : nullptr};
  if (parts.managed != nullptr && managed_record.empty() && time_ns < attached_ns_)
    return std::nullopt;

  std::optional<uint64_t> key;
  if (IsWaitInSyscall(record)) {
    key = absl::HashOf(thread.id.pid, record.registers[REGISTER_PC], record.registers[REGISTER_SP],
                       absl::MakeConstSpan(parts.kernel.data(), parts.kernel.size()),
                       parts.managed == nullptr ? 0 : runtime_->HashOf(*parts.managed));
    if (const KnownWaits::Stacks* known = known_waits_.Find(*key, thread.process->space, copy))
      return Composed{known->native, parts.managed, known->raw};
  }
  native_.frames.clear();
  if (has_user_stack) Unwind(*thread.process, record, copy);
  ComposeStack(*thread.process, *thread.perf_map, parts, *runtime_, time_ns, &raw_);
  if (key) known_waits_.Add(*key, native_, raw_, time_ns);
  return Composed{native_, parts.managed, raw_};
}

void SampleBuilder::AddShortPreemption(TargetThread& thread, const stack_record& record) {
  Sample sample = WaitSample(thread, record);
  sample.stack_borrowed = true;
  sample.activity = thread.running_activity;
  sample.yields = thread.running_yields;
  thread.last = sample.end();
  limits_->OnSample(sample);
  output_->Add(std::move(sample), thread.running_stack);
}

Sample SampleBuilder::CpuSample(TargetThread& thread, const stack_record& record) const {
  Sample sample{.thread = thread.id,
                .at = MomentOf(record.header),
                .gauge_ns = static_cast<uint32_t>(record.gauge_ns)};
  // It may have interrupted a probe that had read the clock but not yet written its record.
  if (sample.at.time_ns < thread.last.time_ns) sample.at = thread.last;
  const int64_t used_ns =
      sample.at.cpu_ns - std::exchange(thread.cpu_at_last_sample_ns, sample.at.cpu_ns);
  sample.weight.cpu_ns = even_intervals_ ? intervals_.cpu_ns : std::max<int64_t>(used_ns, 1);
  return sample;
}

Sample SampleBuilder::WaitSample(const TargetThread& thread, const stack_record& record) const {
  const Moment end = MomentOf(record.header);
  // Part of the wait may have been reported already, or lie before the attach.
  const int64_t length = end.time_ns - std::max(WaitStartOf(record), thread.last.time_ns);
  const int64_t queued = std::min(static_cast<int64_t>(record.wait_queued_ns), length);
  Sample sample{
      .thread = thread.id,
      .at = {end.time_ns - length, end.cpu_ns, end.blocked_ns - (length - queued), end.memory},
      .state = static_cast<ThreadState>(record.state),
      .wait = {.run_queue_ns = queued, .blocked_ns = length - queued},
      .ongoing = record.header.kind == RECORD_SNAPSHOT,
      .syscall = SyscallOf(record)};
  if (!sample.ongoing) sample.waker = {record.waker_pid, record.waker_tid};
  sample.weight = sample.wait;
  if (!sample.ongoing && (record.flags & STACK_EXACT) == 0 &&
      sample.at.time_ns == WaitStartOf(record)) {
    sample.weight.run_queue_ns = Share(intervals_.wait_ns, queued, length);
    sample.weight.blocked_ns = intervals_.wait_ns - sample.weight.run_queue_ns;
  }
  return sample;
}

void SampleBuilder::Unwind(const TargetProcess& process, const stack_record& record,
                           const StackCopy& copy) {
  Registers registers = FromKernelRegisters(record.registers);
  const bool in_syscall = SyscallOf(record) >= 0;
  unwinder_.Unwind(process.space, registers, copy, in_syscall, &native_);
  // Early in a probe's trap the thread is past an instruction that has not run.
  if (native_.end != StackEnd::kRoot && record.kernel_frames > 0 &&
      observer_->HasTrapAt(process, registers[kProgramCounter] - kBreakpointSize)) {
    registers[kProgramCounter] -= kBreakpointSize;
    unwinder_.Unwind(process.space, registers, copy, in_syscall, &native_);
  }
}

}  // namespace stepscope
