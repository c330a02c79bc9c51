#include "collector/bpf/watchpoints.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <system_error>

#include "collector/perf/perf_open.h"

namespace stepscope {

namespace {

UniqueFd OpenEvent(int tid, const Watchpoint& watchpoint, uint64_t config) {
  perf_event_attr attr{.type = PERF_TYPE_BREAKPOINT, .size = sizeof attr, .config = config};
  attr.bp_type = watchpoint.reads ? HW_BREAKPOINT_RW : HW_BREAKPOINT_W;
  attr.bp_addr = watchpoint.address;
  attr.bp_len = watchpoint.bytes;
  attr.sample_period = 1;
  attr.exclude_kernel = attr.exclude_hv = 1;
  attr.inherit = attr.inherit_thread = attr.remove_on_exec = 1;
  return OpenPerfEvent(attr, tid, -1);
}

}  // namespace

absl::StatusOr<UniqueFd> OpenWatchpoint(int program_fd, int tid, const Watchpoint& watchpoint,
                                        uint64_t config) {
  UniqueFd event = OpenEvent(tid, watchpoint, config);
  if (event.valid() && ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program_fd) == 0) return event;
  const std::string reason = std::generic_category().message(errno);
  if (errno == ENOSPC) return absl::ResourceExhaustedError(reason);
  return errno == ESRCH ? absl::NotFoundError(reason) : absl::UnavailableError(reason);
}

bool HasWatchpoints() {
  static const uint64_t untouched = 0;
  return OpenEvent(0, {reinterpret_cast<uint64_t>(&untouched), sizeof untouched}, 0).valid();
}

}  // namespace stepscope
