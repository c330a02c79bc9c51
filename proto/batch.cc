#include "proto/batch.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "base/status.h"

namespace stepscope {
namespace {

constexpr uint32_t kMaxPathLength = 4096;
constexpr size_t kMaxRunBytes = 256 << 10;
constexpr size_t kMaxLabelBytes = 256;
constexpr size_t kMaxFunctionBytes = 4096;
constexpr size_t kMaxTextBytes = 8192;
constexpr size_t kMaxWaitingTasksBytes = 512 << 10;
// With its functions' names written out, so that a step fits in any reply.
constexpr size_t kMaxStepBytes = 3 << 20;
constexpr uint64_t kMaxCount = uint64_t{1} << 48;
constexpr int64_t kMaxBytes = int64_t{1} << 50;
// The year 2200.
constexpr int64_t kMaxUnixNs = 7'258'118'400'000'000'000;
// Ten years. Keeps sums of times far from overflow.
constexpr int64_t kMaxSpanNs = 315'360'000'000'000'000;

absl::Status Malformed(absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("malformed batch: ", what));
}

bool AreSpans(std::initializer_list<int64_t> values) {
  return std::ranges::all_of(values, [](int64_t ns) { return ns >= 0 && ns <= kMaxSpanNs; });
}

bool IsOffset(int64_t ns) { return ns >= -kMaxSpanNs && ns <= kMaxSpanNs; }

bool AreDates(std::initializer_list<int64_t> values) {
  return std::ranges::all_of(values, [](int64_t ns) { return ns >= 0 && ns <= kMaxUnixNs; });
}

absl::Status ValidateRun(const v1::Run& run) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  if (run.id().empty() || run.id().size() > 64 || !std::ranges::all_of(run.id(), plain)) {
    return Malformed("the run id must be 1 to 64 letters, digits, '-' or '_'");
  }
  if (run.series_size() > kMaxSeriesPerRun) return Malformed("too many series");
  if (!AreDates({run.start_unix_ns(), run.process_start_unix_ns()}))
    return Malformed("the run's start is out of range");
  if (run.ByteSizeLong() > kMaxRunBytes) return Malformed("the run's description is over 256 KiB");
  for (const std::string& label : {run.job(), run.host(), run.node()}) {
    if (label.size() > kMaxLabelBytes || label.find('\0') != std::string::npos)
      return Malformed("the job, the host and the node must be text of at most 256 bytes");
  }
  if (run.rank() < 0) return Malformed("the rank is negative");
  return absl::OkStatus();
}

// Comparing ranks takes memory for each part of each rank, however few bytes that part has here.
constexpr int kMaxPacesOfRun = 256;
constexpr int kMaxPiecesOfPace = 64;

absl::Status ValidateRemarks(const v1::Batch& batch) {
  const auto fits = [](const auto& message) { return message.ByteSizeLong() <= kMaxTextBytes; };
  const auto is_short = [](const std::string& text) { return text.size() <= kMaxTextBytes; };
  if (!fits(batch.end()) || !std::ranges::all_of(batch.adjustments(), fits) ||
      !std::ranges::all_of(batch.gaps(), fits) || !std::ranges::all_of(batch.notices(), is_short) ||
      !std::ranges::all_of(batch.typed_notices(), fits) || !is_short(batch.pending())) {
    return Malformed("a notice, gap, adjustment or error is over 8 KiB");
  }
  if (batch.analysis().ByteSizeLong() > kMaxAnalysisBytes)
    return Malformed("its analysis is over 512 KiB");
  if (batch.analysis().paces_size() > kMaxPacesOfRun ||
      std::ranges::any_of(batch.analysis().paces(), [](const v1::Pace& pace) {
        return std::max(pace.parts_size(), pace.stretches_size()) > kMaxPiecesOfPace;
      }))
    return Malformed("it has over 256 paces, or one with over 64 parts or stretches");
  if (!AreDates({batch.analysis().restart_unix_ns()}))
    return Malformed("the time of its ranks' restart is out of range");
  for (const v1::OpenStep& open : batch.open_steps()) {
    if (!AreDates({open.start_unix_ns()}) || !AreSpans({open.boundary_error_ns()}))
      return Malformed("an open step's start is out of range");
  }
  for (const v1::ItemCount& items : batch.item_counts()) {
    if (!fits(items) || items.count() > kMaxCount ||
        !AreDates({items.first_unix_ns(), items.last_unix_ns()})) {
      return Malformed("a count of items is out of range");
    }
  }
  for (const v1::WaitingTasks& tasks : batch.waiting_tasks()) {
    if (tasks.ByteSizeLong() > kMaxWaitingTasksBytes || !AreDates({tasks.time_unix_ns()}))
      return Malformed("a list of waiting tasks is over 512 KiB, or its time is out of range");
  }
  for (const v1::Thread& thread : batch.threads()) {
    if (!fits(thread) || !AreDates({thread.start_unix_ns(), thread.end_unix_ns()}))
      return Malformed("a thread is over 8 KiB, or its times are out of range");
  }
  for (const v1::Gap& gap : batch.gaps()) {
    if (std::max({gap.lost_sample_count(), gap.lost_event_count(), gap.lost_step_count()}) >
        kMaxCount) {
      return Malformed("a gap's count is out of range");
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateTables(const v1::Batch& batch) {
  for (const v1::Function& function : batch.functions()) {
    if (function.ByteSizeLong() > kMaxFunctionBytes)
      return Malformed("a function's names are over 4 KiB");
  }
  for (const v1::Frame& frame : batch.frames()) {
    if (frame.function() >= static_cast<uint32_t>(batch.functions_size())) {
      return Malformed("a frame refers to no function");
    }
  }
  const v1::StackTable& stacks = batch.stacks();
  if (stacks.frame_size() != stacks.parent_distance_size()) {
    return Malformed("the stack table's lists differ in length");
  }
  std::vector<uint32_t> depths(stacks.frame_size() + 1, 0);
  for (int i = 0; i < stacks.frame_size(); ++i) {
    const uint32_t node = i + 1;
    const uint32_t distance = stacks.parent_distance(i);
    if (distance == 0 || distance > node ||
        stacks.frame(i) >= static_cast<uint32_t>(batch.frames_size())) {
      return Malformed("a stack node has no parent or no frame");
    }
    depths[node] = depths[node - distance] + 1;
    if (depths[node] > kMaxPathLength) return Malformed("a stack is too deep");
  }
  return absl::OkStatus();
}

absl::Status ValidateStep(const v1::Step& step, const FunctionTable& functions) {
  if (!AreDates({step.start_unix_ns()}) || step.index() > kMaxCount ||
      !v1::Status_IsValid(step.status())) {
    return Malformed("a step's start, index or status is out of range");
  }
  if (!AreSpans({step.wall_ns(), step.cpu_ns(), step.run_queue_ns(), step.blocked_ns()}) ||
      step.wall_ns() != step.cpu_ns() + step.run_queue_ns() + step.blocked_ns()) {
    return Malformed("a step's times do not add up");
  }
  const auto is_span = [](const v1::GilHolder& holder) { return AreSpans({holder.wait_ns()}); };
  if (!AreSpans({step.gil_wait_ns(), step.gc_ns(), step.longest_run_ns()}) ||
      step.gil_wait_ns() > step.blocked_ns() || step.gc_ns() > step.cpu_ns() ||
      !std::ranges::all_of(step.gil_holders(), is_span)) {
    return Malformed("a step's GIL or garbage collection time is not a part of its times");
  }
  const auto is_part = [&](const v1::ReasonTime& time) {
    return time.wall_ns() >= 0 && time.wall_ns() <= step.wall_ns();
  };
  if (step.reasons_size() > v1::Reason_ARRAYSIZE || !std::ranges::all_of(step.reasons(), is_part))
    return Malformed("a step's reasons are not parts of its time");
  const auto has_short_name = [](const v1::Attribute& attribute) {
    return attribute.name().size() <= kMaxAttributeNameBytes;
  };
  if (step.attributes_size() > kMaxAttributesPerStep ||
      !std::ranges::all_of(step.attributes(), has_short_name)) {
    return Malformed("a step has over 32 attributes, or one whose name is over 64 bytes");
  }
  size_t bytes = step.ByteSizeLong();
  const auto known = [&](const v1::FunctionTime& time) {
    if (!time.has_function() || time.function() >= static_cast<uint32_t>(functions.size()))
      return false;
    bytes += functions[static_cast<int>(time.function())].GetCachedSize();  // By ValidateTables.
    return AreSpans({time.wall_ns(), time.cpu_ns(), time.self_wall_ns(), time.self_cpu_ns()});
  };
  const auto all_known = [&](const v1::OtherThread& thread) {
    return std::ranges::all_of(thread.functions(), known);
  };
  if (!std::ranges::all_of(step.functions(), known) ||
      !std::ranges::all_of(step.other_threads(), all_known)) {
    return Malformed("a step refers to no function, or gives one a time that is out of range");
  }
  return bytes > kMaxStepBytes ? Malformed("a step is over 3 MiB") : absl::OkStatus();
}

absl::Status ValidateSample(const v1::Sample& sample, const v1::StackTable& stacks) {
  if (sample.stack() == 0 || sample.stack() > static_cast<uint32_t>(stacks.frame_size()))
    return Malformed("a sample refers to no stack");
  if (!AreSpans({sample.cpu_ns(), sample.run_queue_ns(), sample.blocked_ns(),
                 sample.wait().blocked_ns(), sample.wait().run_queue_ns()}) ||
      !IsOffset(sample.offset_ns())) {
    return Malformed("a sample's time is out of range");
  }
  return absl::OkStatus();
}

bool AreSizes(std::initializer_list<int64_t> values) {
  return std::ranges::all_of(values, [](int64_t size) { return size >= 0 && size <= kMaxBytes; });
}

absl::Status ValidateResources(const v1::Batch& batch) {
  for (const v1::MemorySample& sample : batch.memory_samples()) {
    if (sample.stack() == 0 || std::cmp_greater(sample.stack(), batch.stacks().frame_size()) ||
        !IsOffset(sample.offset_ns()) || !AreSizes({sample.bytes()}))
      return Malformed("a sample of memory refers to no stack, or is out of range");
  }
  for (const v1::MemoryReading& reading : batch.memory_readings()) {
    if (reading.ByteSizeLong() > kMaxTextBytes || !IsOffset(reading.offset_ns()) ||
        !AreSpans({reading.span_ns()}) ||
        !AreSizes({reading.least_bytes(), reading.most_bytes(), reading.limit().limit_bytes(),
                   reading.limit().available_bytes()}))
      return Malformed("a reading of memory is out of range");
  }
  const auto is_share = [](float share) { return share >= 0 && share <= 1; };
  for (const v1::GpuReading& reading : batch.gpu_readings()) {
    if (reading.ByteSizeLong() > kMaxTextBytes || !IsOffset(reading.offset_ns()) ||
        !AreSpans({reading.span_ns()}) ||
        !AreSizes({reading.memory_used_bytes(), reading.memory_total_bytes()}) ||
        !is_share(reading.utilization()) || !is_share(reading.sm_activity()) ||
        !is_share(reading.power()))
      return Malformed("a reading of a GPU is out of range");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateBatch(const v1::Batch& batch) {
  if (batch.format_version() == 0) return Malformed("it has no format_version; set that to 1");
  if (batch.format_version() != kBatchFormatVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the batch has format version ", batch.format_version(), " and this is version ",
        kBatchFormatVersion, "; use a stepscope as new as the one that wrote it"));
  }
  RETURN_IF_ERROR(ValidateRun(batch.run()));
  RETURN_IF_ERROR(ValidateRemarks(batch));
  if (std::max(batch.sequence(), batch.dropped_batch_count()) > kMaxCount ||
      !AreDates({batch.sealed_unix_ns()})) {
    return Malformed("its sequence number or time is out of range");
  }
  const v1::Cost& cost = batch.cost();
  if (std::min({cost.profiler_cpu_ns(), cost.target_overhead_ns(), cost.target_cpu_ns(),
                cost.peak_memory_bytes()}) < 0) {
    return Malformed("its cost is negative");
  }
  RETURN_IF_ERROR(ValidateTables(batch));
  RETURN_IF_ERROR(ValidateResources(batch));
  absl::flat_hash_set<absl::string_view> names;
  for (const v1::Series& series : batch.run().series()) names.insert(series.name());
  for (const v1::Step& step : batch.steps()) {
    if (!names.contains(step.name())) return Malformed("a step belongs to no series of its run");
    RETURN_IF_ERROR(ValidateStep(step, batch.functions()));
  }
  for (const auto* samples : {&batch.samples(), &batch.suspensions()}) {
    for (const v1::Sample& sample : *samples)
      RETURN_IF_ERROR(ValidateSample(sample, batch.stacks()));
  }
  return absl::OkStatus();
}

bool KnowsMore(const v1::Run& one, const v1::Run& other) {
  return one.series_size() > other.series_size() || (!one.job().empty() && other.job().empty()) ||
         (!one.has_rank() && other.has_rank());
}

bool IsSameRun(const v1::Run& one, const v1::Run& other) {
  if (KnowsMore(one, other)) return !KnowsMore(other, one) && IsSameRun(other, one);
  if (!KnowsMore(other, one)) return one.SerializeAsString() == other.SerializeAsString();
  v1::Run earlier = other;
  earlier.mutable_series()->DeleteSubrange(one.series_size(),
                                           other.series_size() - one.series_size());
  if (one.job().empty()) earlier.clear_job();
  if (one.has_rank() && !other.has_rank()) earlier.set_rank(one.rank());
  return one.SerializeAsString() == earlier.SerializeAsString();
}

void NameFunction(const v1::Function& function, v1::FunctionTime* time) {
  time->set_name(function.name());
  time->set_module(function.module());
  time->set_file(function.file());
  time->set_line(function.line());
  time->set_kind(function.kind());
  time->clear_function();
}

void ExpandStep(absl::FunctionRef<const v1::Function*(uint32_t)> find, v1::Step* step) {
  const auto expand = [&](v1::FunctionTime& time) { NameFunction(*find(time.function()), &time); };
  std::ranges::for_each(*step->mutable_functions(), expand);
  for (v1::OtherThread& thread : *step->mutable_other_threads())
    std::ranges::for_each(*thread.mutable_functions(), expand);
}

void ExpandStep(const FunctionTable& functions, v1::Step* step) {
  ExpandStep([&](uint32_t index) { return &functions[static_cast<int>(index)]; }, step);
}

std::vector<v1::Notice> NoticesOf(const v1::Batch& batch) {
  std::vector<v1::Notice> notices(batch.notices_size());
  for (int i = 0; i < batch.notices_size(); ++i) {
    if (batch.typed_notices_size() == batch.notices_size()) notices[i] = batch.typed_notices(i);
    notices[i].set_text(batch.notices(i));
  }
  return notices;
}

void ForEachSampleOfSteps(const v1::Batch& batch,
                          absl::FunctionRef<void(const v1::Sample&)> visit) {
  std::ranges::for_each(batch.samples(), visit);
  for (const v1::Sample& suspension : batch.suspensions()) {
    if (!suspension.wait().ongoing()) visit(suspension);
  }
}

int64_t GrowthOf(const v1::MemorySample& sample) {
  if (sample.fate() == v1::MemorySample::FATE_FREED) return 0;
  return sample.fate() == v1::MemorySample::FATE_RELEASED ? -sample.bytes() : sample.bytes();
}

bool IsWhole(const v1::Step& step) {
  return step.status() != v1::STATUS_UNFINISHED && !step.began_before_attach() &&
         !(step.incomplete() && step.boundary() == v1::BOUNDARY_SAMPLED);
}

}  // namespace stepscope
