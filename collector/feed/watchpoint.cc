#include "collector/feed/watchpoint.h"

#include <linux/hw_breakpoint.h>

#include <cerrno>
#include <system_error>

namespace stepscope {

perf_event_attr EventFor(const Watchpoint& watchpoint) {
  perf_event_attr attr{.type = PERF_TYPE_BREAKPOINT, .size = sizeof attr};
  attr.bp_type = watchpoint.executes ? HW_BREAKPOINT_X
                 : watchpoint.reads  ? HW_BREAKPOINT_RW
                                     : HW_BREAKPOINT_W;
  attr.bp_addr = watchpoint.address;
  attr.bp_len = watchpoint.executes ? sizeof(void*) : watchpoint.bytes;
  attr.sample_period = 1;
  attr.exclude_kernel = attr.exclude_hv = attr.remove_on_exec = 1;
  attr.disabled = watchpoint.limited ? 1 : 0;
  attr.inherit = attr.inherit_thread = watchpoint.limited ? 0 : 1;
  return attr;
}

absl::Status WatchpointError(int error) {
  const std::string reason = std::generic_category().message(error);
  if (error == ENOSPC) return absl::ResourceExhaustedError(reason);
  return error == ESRCH ? absl::NotFoundError(reason) : absl::UnavailableError(reason);
}

}  // namespace stepscope
