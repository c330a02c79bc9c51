#include "daemon/host_facts.h"

#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"
#include "collector/access/target_root.h"
#include "collector/bpf/watchpoints.h"
#include "collector/perf/perf_open.h"
#include "collector/process/procfs.h"
#include "collector/symbols/kernel_symbols.h"

namespace stepscope {
namespace {

bool HasCounters() {
  perf_event_attr attr{
      .type = PERF_TYPE_HARDWARE, .size = sizeof attr, .config = PERF_COUNT_HW_CPU_CYCLES};
  attr.disabled = attr.exclude_kernel = 1;
  return OpenPerfEvent(attr, 0, -1).valid();
}

}  // namespace

v1::HostFacts ProbeHost(KernelSource& kernel) {
  v1::HostFacts host;
  utsname system{};
  uname(&system);
  host.set_kernel_release(ValidUtf8(system.release, sizeof system.release));
  host.set_uid(geteuid());
  host.set_capabilities(ProcStatus(getpid()).Mask("CapEff"));
  host.set_cpu_count(sysconf(_SC_NPROCESSORS_ONLN));
  if (const std::optional<int64_t> level = ReadSysctl("kernel/perf_event_paranoid"))
    host.set_paranoid(*level);
  host.set_max_sample_rate(ReadSysctl("kernel/perf_event_max_sample_rate").value_or(0));
  host.set_perf_mlock_kb(ReadSysctl("kernel/perf_event_mlock_kb").value_or(0));
  host.set_kptr_restrict(ReadSysctl("kernel/kptr_restrict").value_or(0));
  host.set_ptrace_scope(ReadSysctl("kernel/yama/ptrace_scope").value_or(0));

  host.set_perf_events(OpenIdleEvent().valid());
  host.set_btf(access("/sys/kernel/btf/vmlinux", R_OK) == 0);
  const absl::StatusOr<std::shared_ptr<KernelProbes>> probes = kernel.Prepare();
  host.set_bpf_error(std::string(probes.status().message()));
  host.set_bpf_is_unsafe(kernel.features().kernel.FreezesInUserCopies());
  host.set_uprobes(probes.ok() && (*probes)->features().uprobes);
  host.set_watchpoints(kernel.features().watchpoints && HasWatchpoints());
  host.set_hardware_counters(HasCounters());
  host.set_kernel_names(KernelShowsAddresses());

  host.set_paths_fail(!TargetRoot::Of(getpid(), AllRights()).Open("/proc/self/status").valid());

  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  host.set_descriptor_limit(limit.rlim_max);
  getrlimit(RLIMIT_MEMLOCK, &limit);
  host.set_locked_memory_limit(limit.rlim_cur);
  return host;
}

}  // namespace stepscope
