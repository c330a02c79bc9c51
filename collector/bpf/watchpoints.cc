#include "collector/bpf/watchpoints.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "base/clock.h"
#include "collector/arch/block_copy.h"
#include "collector/perf/perf_open.h"

namespace stepscope {

namespace {

UniqueFd OpenEvent(int tid, const Watchpoint& watchpoint, uint64_t config) {
  perf_event_attr attr = EventFor(watchpoint);
  attr.config = config;
  return OpenPerfEvent(attr, tid, -1);
}

UniqueFd WatchNothing() {
  static const uint64_t untouched = 0;
  return OpenEvent(0, {reinterpret_cast<uint64_t>(&untouched), sizeof untouched}, 0);
}

int64_t FastestCopyNs() {
  constexpr size_t kBytes = 64 << 10;
  std::vector<char> block(2 * kBytes);
  int64_t fastest_ns = INT64_MAX;
  for (int attempt = 0; attempt < 8; ++attempt) {
    const int64_t start_ns = MonotonicNow();
    BlockCopy(block.data(), block.data() + kBytes, kBytes);
    fastest_ns = std::min(fastest_ns, MonotonicNow() - start_ns);
  }
  return fastest_ns;
}

}  // namespace

absl::StatusOr<UniqueFd> OpenWatchpoint(int program_fd, int tid, const Watchpoint& watchpoint,
                                        uint64_t config) {
  UniqueFd event = OpenEvent(tid, watchpoint, config);
  if (event.valid() && ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program_fd) == 0) return event;
  return WatchpointError(errno);
}

bool HasWatchpoints() { return WatchNothing().valid(); }

int64_t MeasureWatchpointSetUpNs() {
  int64_t fastest_ns = INT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const int64_t start_ns = MonotonicNow();
    WatchNothing();
    fastest_ns = std::min(fastest_ns, MonotonicNow() - start_ns);
  }
  return fastest_ns;
}

int64_t TrapNs() {
  static const int64_t trap_ns = [] {
    volatile uint64_t touched = 0;
    const UniqueFd watchpoint =
        OpenEvent(0, {reinterpret_cast<uint64_t>(&touched), sizeof touched}, 0);
    std::array<int64_t, 15> times{};
    for (int64_t& time_ns : times) {
      const int64_t start_ns = MonotonicNow();
      touched = 1;
      time_ns = MonotonicNow() - start_ns;
    }
    std::ranges::sort(times);
    return watchpoint.valid() ? times[times.size() / 2] : 0;
  }();
  return trap_ns;
}

int WatchedCopySlowdown() {
  static const int slowdown = [] {
    int64_t plain_ns = FastestCopyNs();
    int64_t watched_ns = 0;
    if (const UniqueFd watchpoint = WatchNothing(); watchpoint.valid())
      watched_ns = FastestCopyNs();
    plain_ns = std::max<int64_t>(std::min(plain_ns, FastestCopyNs()), 1);
    return static_cast<int>(std::max<int64_t>((watched_ns + plain_ns / 4) / plain_ns, 1));
  }();
  return slowdown;
}

}  // namespace stepscope
