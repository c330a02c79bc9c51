#include "collector/memory/memory_watch.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "collector/memory/memory_limit.h"
#include "collector/process/cgroup_view.h"
#include "collector/process/cgroups.h"
#include "collector/process/procfs.h"

namespace stepscope {
namespace {

// Long enough for most steps to free their temporaries within it.
constexpr int64_t kReadingWindowNs = 250 * kMillisecond;
// A limit takes several files to read, so that is done only for a process that matters.
constexpr int64_t kLimitIntervalNs = 2 * kSecond;
constexpr int64_t kSmallestChangeForALimitBytes = 8 << 20;
// Each takes two descriptors, and up to 2 MB.
constexpr size_t kMaxOwners = 128;

int64_t BytesIn(const ProcStatus& status, absl::string_view key) {
  const std::vector<uint64_t> kilobytes = status.Numbers(key);
  return kilobytes.empty() ? 0 : static_cast<int64_t>(kilobytes[0] << 10);
}

SharedGrowth::Totals ReadSharedTotals(int32_t tid) {
  const std::string meminfo = ReadFile("/proc/meminfo").value_or("");
  return {.own_bytes = BytesIn(ProcStatus(tid), "RssShmem"),
          .hosts_bytes = NumberAfterKey(meminfo, "Shmem:").value_or(0) << 10};
}

}  // namespace

MemoryWatch::MemoryWatch(DebugRegisters* registers, RawEvents* output)
    : registers_(registers), output_(output) {}

void MemoryWatch::OnActivity(int32_t pid, const Moment& at, int64_t shared_bytes) {
  const auto found = processes_.find(pid);
  // An exiting thread has given up its memory, and shows a single page.
  if (found == processes_.end() || found->second.target->borrows_memory ||
      at.memory.resident_pages == 1) {
    return;
  }
  Process& process = found->second;
  if (process.window && at.time_ns >= process.window_start_ns + kReadingWindowNs)
    CloseWindow(process, process.window_start_ns + kReadingWindowNs, /*is_alive=*/true);
  if (!process.window) {
    if (at.time_ns >= process.window_start_ns + kReadingWindowNs)
      process.window_start_ns = at.time_ns;
    process.window = {.pid = pid, .least_bytes = INT64_MAX};
  }
  if (!at.memory.known()) return;
  const int64_t bytes = at.memory.anonymous_pages * kPageBytes;
  process.shared_bytes = shared_bytes;
  process.window->least_bytes = std::min(process.window->least_bytes, bytes);
  process.window->most_bytes = std::max(process.window->most_bytes, bytes);
}

void MemoryWatch::OnEvent(const ThreadId& thread, int64_t time_ns, const memory_event& event,
                          const RawStack* stack) {
  const auto found = processes_.find(thread.pid);
  if (found == processes_.end()) return;
  if (MemoryOwners* owners = OwnersOf(found->second))
    owners->OnEvent(thread, time_ns, event, stack);
}

MemoryOwners* MemoryWatch::OwnersOf(Process& process) {
  if (process.owners == nullptr && owner_count_ < kMaxOwners && !process.target->borrows_memory) {
    process.owners = std::make_unique<MemoryOwners>(process.target, registers_, output_);
    ++owner_count_;
  }
  return process.owners.get();
}

int64_t MemoryWatch::OnIdle(int64_t now_ns) {
  int64_t due_ns = INT64_MAX;
  for (auto& [pid, process] : processes_) {
    // A record that ends a window on time may still be in the ring.
    if (process.window && now_ns >= process.window_start_ns + 2 * kReadingWindowNs)
      CloseWindow(process, process.window_start_ns + kReadingWindowNs, /*is_alive=*/true);
    if (process.owners != nullptr) due_ns = std::min(due_ns, process.owners->OnIdle(now_ns));
  }
  return due_ns;
}

void MemoryWatch::CloseWindow(Process& process, int64_t end_ns, bool is_alive) {
  std::optional<MemoryReading> reading = std::exchange(process.window, std::nullopt);
  if (!reading) return;
  reading->time_ns = end_ns;
  reading->span_ns = std::max<int64_t>(end_ns - std::exchange(process.window_start_ns, end_ns), 0);
  if (reading->least_bytes == INT64_MAX) {
    // Without BPF, records do not tell.
    if (!is_alive) return;
    const ProcStatus status(process.target->LiveThread());
    reading->least_bytes = reading->most_bytes =
        BytesIn(status, "RssAnon") + BytesIn(status, "VmSwap");
    if (reading->least_bytes == 0) return;
    process.shared_bytes = BytesIn(status, "RssShmem");
  }
  const int64_t private_bytes = reading->least_bytes;
  const int64_t new_shared_bytes = process.shared_growth.Update(process.shared_bytes, [&] {
    return is_alive ? ReadSharedTotals(process.target->LiveThread()) : SharedGrowth::Totals();
  });
  reading->least_bytes += new_shared_bytes;
  reading->most_bytes += new_shared_bytes;
  if (is_alive) {
    AddLimit(process, &*reading);
    if (process.first_bytes == 0) process.first_bytes = private_bytes;
    // The kernel's own writes, as in read(), grow a process without a sampled fault.
    if (registers_ != nullptr && private_bytes > process.first_bytes + SAMPLED_PAGE_SPACING)
      OwnersOf(process);
    if (process.owners != nullptr) process.owners->OnFloor(end_ns, private_bytes);
  }
  output_->Add(*std::move(reading));
}

void MemoryWatch::AddLimit(Process& process, MemoryReading* reading) {
  const int64_t now_ns = reading->time_ns;
  if (now_ns - process.limit_read_ns < kLimitIntervalNs ||
      now_ns - limit_read_ns_ < kReadingWindowNs ||
      std::abs(reading->least_bytes - process.bytes_at_limit_read) <
          kSmallestChangeForALimitBytes) {
    return;
  }
  limit_read_ns_ = process.limit_read_ns = now_ns;
  process.bytes_at_limit_read = reading->least_bytes;
  const CgroupView& view = CgroupView::Own();
  const std::string cgroups = view.CgroupsOf(process.target->LiveThread());
  if (!cgroups.empty())
    reading->limit =
        NearestMemoryLimit(cgroups, view.mounts(), ReadFile("/proc/meminfo").value_or(""));
}

void MemoryWatch::OnThreadStart(const TargetProcess& process, const NewThread& /*thread*/) {
  processes_[process.pid].target = &process;
}

void MemoryWatch::OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) {
  if (!process.thread_slots.empty()) return;
  auto ended = processes_.extract(process.pid);
  if (!ended) return;
  // A process that has touched hardly any memory is not worth a last reading.
  if (ended.mapped().owners != nullptr)
    CloseWindow(ended.mapped(), end.at.time_ns, /*is_alive=*/false);
  EndProgram(ended.mapped());
}

void MemoryWatch::OnExec(const TargetProcess& process, int32_t /*tid*/, const Moment& /*at*/) {
  if (const auto found = processes_.find(process.pid); found != processes_.end())
    EndProgram(found->second);
}

void MemoryWatch::EndProgram(Process& process) {
  if (process.owners == nullptr) return;
  process.owners->Finish();
  process.owners.reset();
  --owner_count_;
}

void MemoryWatch::OnCodeChange(const TargetProcess& process, CodeChange /*change*/,
                               int64_t /*time_ns*/, std::span<const ModulePtr> /*expected*/) {
  const auto found = processes_.find(process.pid);
  if (found != processes_.end() && found->second.owners != nullptr)
    found->second.owners->OnCodeLoaded();
}

}  // namespace stepscope
