#include "collector/threads/thread_breakpoints.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/status.h"
#include "collector/perf/perf_open.h"

namespace stepscope {

absl::StatusOr<Subscription::WatchEvent> ThreadBreakpoints::Set(const ThreadId& thread,
                                                                const Watchpoint& breakpoint) {
  perf_event_attr attr = EventFor(breakpoint);
  attr.sample_type = PERF_SAMPLE_TIME;
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  UniqueFd event = OpenPerfEvent(attr, thread.tid, -1);
  if (!event.valid()) return WatchpointError(errno);
  auto holder = std::make_shared<const UniqueFd>(fcntl(event.get(), F_DUPFD_CLOEXEC, 0));
  // Two pages have room for 512 hits, which is more than are ever granted at once.
  ASSIGN_OR_RETURN(PerfRing ring, PerfRing::Map(std::move(event), 2 * getpagesize()));
  breakpoints_.push_back({thread, breakpoint.address, std::move(ring), holder});
  return holder;
}

void ThreadBreakpoints::Drain(std::vector<ThreadEvent>* events) {
  for (const Breakpoint& breakpoint : breakpoints_) {
    breakpoint.ring.Drain([&](std::span<const uint8_t> record) {
      perf_event_header header{};
      ThreadEvent hit{.kind = ThreadEvent::Kind::kHit,
                      .thread = breakpoint.thread,
                      .address = breakpoint.address};
      if (TakeField(record, &header) && header.type == PERF_RECORD_SAMPLE &&
          TakeField(record, &hit.time_ns)) {
        events->push_back(std::move(hit));
      }
    });
  }
  std::erase_if(breakpoints_, [](const Breakpoint& one) { return one.holder.expired(); });
}

}  // namespace stepscope
