#include "collector/perf/perf_open.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace stepscope {

UniqueFd OpenPerfEvent(const perf_event_attr& attr, int tid, int cpu) {
  perf_event_attr writable = attr;  // The kernel may write its own size back.
  return UniqueFd(syscall(SYS_perf_event_open, &writable, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC));
}

UniqueFd OpenIdleEvent() {
  perf_event_attr attr{
      .type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = PERF_COUNT_SW_DUMMY};
  attr.disabled = attr.exclude_kernel = 1;
  return OpenPerfEvent(attr, 0, -1);
}

absl::StatusOr<std::vector<int>> OnlineCpus() {
  ASSIGN_OR_RETURN(const std::string text, ReadFile("/sys/devices/system/cpu/online"));
  return ParseCpuList(text);
}

absl::StatusOr<std::vector<int>> ParseCpuList(absl::string_view text) {
  std::vector<int> cpus;
  for (const absl::string_view range : absl::StrSplit(text, ',')) {
    const size_t dash = range.find('-');
    int first = 0;
    int last = 0;
    if (!absl::SimpleAtoi(range.substr(0, dash), &first) ||
        !absl::SimpleAtoi(range.substr(dash + 1), &last)) {
      return absl::InternalError(absl::StrCat("cannot read the list of CPUs '", text, "'"));
    }
    for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace stepscope
