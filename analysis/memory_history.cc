#include "analysis/memory_history.h"

#include <algorithm>

#include "proto/summary.h"

namespace stepscope {
namespace {

constexpr size_t kMaxProcessesWithMemory = 256;
constexpr size_t kMaxSamplesOfAFate = 4096;

}  // namespace

MemoryHistory::Process& MemoryHistory::ProcessFor(int32_t pid, const ThreadHistory& history) {
  if (processes_.size() >= kMaxProcessesWithMemory && !processes_.contains(pid)) {
    processes_.erase(std::ranges::min_element(
        processes_, {}, [](const auto& entry) { return entry.second.latest_ns; }));
  }
  Process& process = processes_[pid];
  if (ThreadInfo info = history.InfoOf(pid)) {
    const bool is_another = process.main_thread != nullptr &&
                            process.main_thread->start_unix_ns() != info->start_unix_ns();
    if (is_another) process = {};
    process.main_thread = std::move(info);
  }
  return process;
}

void MemoryHistory::Add(const v1::Batch& batch, const ThreadHistory& history,
                        CodePaths::Reader& stacks) {
  const int64_t start_ns = batch.run().start_unix_ns();
  for (const v1::MemoryReading& reading : batch.memory_readings()) {
    Process& process = ProcessFor(reading.pid(), history);
    process.latest_ns = start_ns + reading.offset_ns();
    process.most_bytes = reading.most_bytes();
    process.floors.Add(
        {process.latest_ns - reading.span_ns(), process.latest_ns, reading.least_bytes()});
    if (reading.has_limit()) process.limit_reading = reading;
  }
  for (const v1::MemorySample& sample : batch.memory_samples()) {
    const bool is_freed = sample.fate() == v1::MemorySample::FATE_FREED;
    const bool is_copied = sample.fate() == v1::MemorySample::FATE_COPIED;
    std::deque<Sample>& all = is_freed ? freed_ : is_copied ? copied_ : kept_;
    if (all.size() == kMaxSamplesOfAFate) all.pop_front();
    all.push_back({sample.pid(), start_ns + sample.offset_ns(), stacks.PathOf(sample.stack()),
                   is_freed ? sample.bytes() : GrowthOf(sample), sample.from_allocator()});
    if (!is_copied) continue;
    Process& process = ProcessFor(sample.pid(), history);
    process.copied_bytes = SaturatingSum(process.copied_bytes, sample.bytes());
    ++process.copy_sample_count;
  }
  for (const v1::Thread& thread : batch.threads()) {
    if (!thread.killed_for_memory() || thread.tid() != thread.pid()) continue;
    if (killed_count_++ == 0) first_killed_ = ProcessFor(thread.pid(), history);
  }
}

}  // namespace stepscope
