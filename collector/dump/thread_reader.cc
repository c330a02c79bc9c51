#include "collector/dump/thread_reader.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "collector/arch/registers.h"
#include "collector/perf/perf_open.h"
#include "collector/perf/perf_ring.h"
#include "collector/process/procfs.h"
#include "collector/threads/thread_event.h"
#include "collector/threads/waiting_thread.h"

namespace stepscope {
namespace {

// A thread on a crowded CPU gets its turn within a few of the scheduler's slices.
constexpr int64_t kPatienceForAThreadNs = 100 * kMillisecond;
constexpr int kSampleWaitMs = 2;
// The event is disabled after its first sample, so a short period costs the thread nothing.
constexpr int64_t kSampleAfterNs = 20 * kMicrosecond;
// A sample's size must fit in 16 bits.
constexpr uint32_t kSampledStackBytes = 63 << 10;
constexpr size_t kSampleRingBytes = 128 << 10;

std::pair<std::vector<uint64_t>, std::vector<uint64_t>> SwitchCounts(int32_t tid) {
  const ProcStatus status(tid);
  return {status.Numbers("voluntary_ctxt_switches"), status.Numbers("nonvoluntary_ctxt_switches")};
}

std::optional<Subscription::Snapshot> ReadIfStill(const ThreadId& thread, char state,
                                                  const Subscription::SnapshotReader& read_python) {
  const auto switches = SwitchCounts(thread.tid);
  std::optional<Subscription::Snapshot> snapshot = ReadWaitingThread(thread);
  if (!snapshot) return std::nullopt;
  snapshot->record.header.pid = thread.pid;
  snapshot->record.header.tid = thread.tid;
  snapshot->record.header.time_ns = MonotonicNow();
  snapshot->record.state = state == 'D'                   ? STATE_UNINTERRUPTIBLE
                           : state == 'T' || state == 't' ? STATE_STOPPED
                                                          : STATE_SLEEPING;
  read_python(*snapshot);
  const bool is_still = ReadStat(thread.tid).value_or(ProcStat()).state == state &&
                        SwitchCounts(thread.tid) == switches;
  return is_still ? snapshot : std::nullopt;
}

absl::StatusOr<PerfRing> OpenSampler(int32_t tid) {
  perf_event_attr attr{
      .type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = PERF_COUNT_SW_CPU_CLOCK};
  attr.sample_period = kSampleAfterNs;
  attr.sample_type = ThreadSampleType();
  attr.sample_regs_user = kPerfRegisterMask;
  attr.sample_stack_user = kSampledStackBytes;
  attr.disabled = attr.exclude_callchain_user = attr.exclude_callchain_kernel = attr.exclude_hv = 1;
  attr.wakeup_events = 1;
  UniqueFd event = OpenPerfEvent(attr, tid, -1);
  attr.exclude_kernel = 1;
  return PerfRing::Map(event.valid() ? std::move(event) : OpenPerfEvent(attr, tid, -1),
                       kSampleRingBytes);
}

bool TakeSample(const PerfRing& ring, const ThreadId& thread, Subscription::Snapshot* snapshot) {
  WaitReadable(ring.fd(), kSampleWaitMs);
  bool has_sample = false;
  ring.Drain([&](std::span<const uint8_t> bytes) {
    const std::optional<ThreadEvent> event = ParseThreadEvent(bytes);
    if (!event || event->stack.empty() || event->thread != thread) return;
    std::memcpy(&snapshot->record, event->stack.data(), sizeof snapshot->record);
    snapshot->stack.assign(event->stack.begin() + sizeof snapshot->record, event->stack.end());
    has_sample = true;
  });
  return has_sample;
}

}  // namespace

void ThreadReader::Add(const ThreadId& thread) {
  threads_[thread.tid] = {thread, InnerTid(thread.tid)};
}

std::optional<uint64_t> ThreadReader::DescribePython(uint64_t runtime,
                                                     const python_layout& layout) {
  const uint64_t description = python_.Describe(runtime, layout);
  return description == 0 ? std::nullopt : std::optional(description);
}

void ThreadReader::ReadPythonOf(uint32_t /*slot*/, int32_t tid, uint64_t description) {
  python_.Set(threads_[tid].thread.pid, description);
}

uint64_t ThreadReader::ThreadPointerOf(uint32_t /*slot*/, int32_t tid) {
  const Identity& identity = threads_[tid];
  return python_.ThreadPointerOf(identity.thread, identity.inner_tid);
}

std::vector<uint8_t> ThreadReader::ReadRunningPython(const ThreadId& thread) {
  return python_.Read(thread, threads_[thread.tid].inner_tid, /*too_late=*/false);
}

bool ThreadReader::MovesOn(const ThreadId& thread, const std::vector<uint8_t>& python) {
  constexpr int kLooks = 4;
  for (int look = 0; look < kLooks && !python.empty(); ++look) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    if (ReadRunningPython(thread) != python) return true;
  }
  return false;
}

std::optional<Subscription::Snapshot> ThreadReader::Read(
    const ThreadId& thread, const Subscription::SnapshotReader& read_python) {
  constexpr int kTriesOfAWaitingThread = 3;
  const int64_t start_ns = MonotonicNow();
  const int64_t deadline_ns = start_ns + std::min(kPatienceForAThreadNs, patience_ns_);
  const absl::Cleanup charge = [&] {
    patience_ns_ -= std::max<int64_t>(MonotonicNow() - start_ns - kMillisecond, 0);
  };
  Subscription::Snapshot running{};
  std::optional<absl::StatusOr<PerfRing>> sampler;
  for (int tries = 1;; ++tries) {
    const std::optional<ProcStat> stat = ReadStat(thread.tid);
    if (!stat || stat->exiting()) return std::nullopt;
    if (stat->state != 'R') {
      if (auto snapshot = ReadIfStill(thread, stat->state, read_python)) return snapshot;
      if (tries < kTriesOfAWaitingThread) continue;
    }
    running.python = ReadRunningPython(thread);
    if (MonotonicNow() >= deadline_ns) return running;
    if (!sampler) {
      if (MovesOn(thread, running.python)) return running;
      // The host's first event takes long to open, so the frames are read again.
      if (!sampler.emplace(OpenSampler(thread.tid)).ok()) return running;
      running.python = ReadRunningPython(thread);
      ioctl((*sampler)->fd(), PERF_EVENT_IOC_REFRESH, 1);
    }
    if (Subscription::Snapshot sampled = running; TakeSample(**sampler, thread, &sampled))
      return ReadRunningPython(thread) == running.python ? sampled : running;
  }
}

}  // namespace stepscope
