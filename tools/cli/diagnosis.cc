#include "tools/cli/diagnosis.h"

#include <linux/capability.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/installation.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr int64_t kUsualSampleRate = 10'000;
constexpr uint64_t kFewestDescriptors = 4096;
// Two attachments' rings on one CPU.
constexpr uint64_t kLockedBytesOfACpu = 264 << 10;

class Doctor {
 public:
  Doctor(const v1::HostFacts& host, bool of_daemon) : host_(host), of_daemon_(of_daemon) {}

  std::vector<Check> Examine() && {
    Kernel();
    Capabilities();
    PerfEvents();
    Bpf();
    Boundaries();
    Extras();
    Limits();
    return std::move(checks_);
  }

 private:
  bool Has(int capability) const { return (host_.capabilities() >> capability & 1) != 0; }
  bool MayUseBpf() const { return Has(CAP_SYS_ADMIN) || (Has(CAP_BPF) && Has(CAP_PERFMON)); }

  void Add(std::string name, std::string state, bool fine, std::string effect, std::string fix) {
    checks_.push_back({std::move(name), std::move(state)});
    if (fine) return;
    checks_.back().verdict = Check::Verdict::kLimits;
    checks_.back().effect = std::move(effect);
    checks_.back().fix = std::move(fix);
  }

  static std::string InUnit(const std::string& lines) {
    return absl::StrCat("sudo systemctl edit stepscoped, add ", lines,
                        " under [Service], and restart it");
  }
  std::string Grant(const std::string& names) const {
    if (of_daemon_)
      return InUnit(
          absl::StrCat("AmbientCapabilities=", names, " and CapabilityBoundingSet=", names));
    return host_.uid() == 0 ? absl::StrCat("start the container with ", names, ", or privileged")
                            : CommandThatStartsDaemon();
  }

  // Distributions bring later features to old versions, so only what loads counts.
  void Kernel() { checks_.push_back({"Kernel", host_.kernel_release()}); }

  void Capabilities() {
    std::vector<std::string> missing;
    for (const auto& [number, name] : {std::pair(CAP_PERFMON, "CAP_PERFMON"),
                                       {CAP_BPF, "CAP_BPF"},
                                       {CAP_SYS_PTRACE, "CAP_SYS_PTRACE"},
                                       {CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH"},
                                       {CAP_CHECKPOINT_RESTORE, "CAP_CHECKPOINT_RESTORE"}}) {
      const bool is_part_of_admin = number >= CAP_PERFMON;
      if (!Has(number) && !(is_part_of_admin && Has(CAP_SYS_ADMIN))) missing.emplace_back(name);
    }
    const std::string names = absl::StrJoin(missing, " ");
    Add("Capabilities", missing.empty() ? "all that are needed" : "lacks " + names, missing.empty(),
        Has(CAP_SYS_PTRACE) && MayUseBpf()
            ? "private or deleted files give no symbols"
            : "only the user's own processes can be profiled, or not in full",
        Grant(names));
  }

  void PerfEvents() {
    const std::string level = host_.has_paranoid()
                                  ? absl::StrCat("kernel.perf_event_paranoid is ", host_.paranoid())
                                  : "not in this kernel";
    std::string fix = "allow the system call perf_event_open, as in a privileged container";
    if (!host_.has_paranoid()) fix = "boot a kernel with CONFIG_PERF_EVENTS";
    if (host_.paranoid() > 2 && !Has(CAP_SYS_ADMIN)) {
      fix = absl::StrCat("sudo sysctl kernel.perf_event_paranoid=2; or ", Grant("CAP_SYS_ADMIN"));
    }
    Add("Perf events", absl::StrCat(host_.perf_events() ? "allowed; " : "refused; ", level),
        host_.perf_events(), "nothing can be profiled", fix);
    if (!host_.perf_events()) checks_.back().verdict = Check::Verdict::kPrevents;
  }

  void Bpf() {
    constexpr char kEffect[] =
        "most steps have sampled boundaries, and waits and Python frames are less exact";
    constexpr char kBoot[] =
        "boot a kernel with CONFIG_DEBUG_INFO_BTF, as Debian's and Ubuntu's are";
    Add("BTF", host_.btf() ? "present" : "no /sys/kernel/btf/vmlinux", host_.btf(),
        "BPF cannot be used", kBoot);
    Add("BPF", host_.bpf_error().empty() ? "the programs load" : host_.bpf_error(),
        host_.bpf_error().empty(), kEffect,
        host_.bpf_error().starts_with("STEPSCOPE_WITHOUT") ? "unset STEPSCOPE_WITHOUT"
        : host_.bpf_is_unsafe() ? "update to Linux 6.1.36, 6.3.10 or later; if your kernel has "
                                  "their fix, set STEPSCOPE_KERNEL=6.1.36"
        : !MayUseBpf()          ? Grant("CAP_BPF CAP_PERFMON")
        : !host_.btf()          ? kBoot
                                : "boot Linux 6.1 or later, and allow the system call bpf; "
                                  "STEPSCOPE_BPF_LOG=1 shows the kernel's reason");
  }

  void Boundaries() {
    if (host_.bpf_error().empty()) {
      Add("Uprobes", host_.uprobes() ? "available" : "refused", host_.uprobes(),
          "native steps have sampled boundaries",
          Has(CAP_SYS_ADMIN) ? "boot a kernel with CONFIG_UPROBE_EVENTS" : Grant("CAP_SYS_ADMIN"));
    } else {
      checks_.push_back({"Uprobes", "of no use without BPF", Check::Verdict::kOfNoUse});
    }
    Add("Breakpoints", host_.watchpoints() ? "available" : "none",
        host_.watchpoints() || !host_.perf_events(), "Python steps have sampled boundaries",
        "use a machine whose hypervisor passes on the debug registers");
  }

  void Extras() {
    Add("Counters", host_.hardware_counters() ? "available" : "none",
        host_.hardware_counters() || !host_.perf_events(),
        "--event takes software events only; the default needs none",
        "turn on the virtual machine's PMU (in QEMU, -cpu host,pmu=on)");
    Add("Kernel frames", host_.kernel_names() ? "named" : "hidden", host_.kernel_names(),
        "time in the kernel is not split by function",
        host_.kptr_restrict() >= 2 ? "sudo sysctl kernel.kptr_restrict=1" : Grant("CAP_SYSLOG"));
    Add("Files by path", host_.paths_fail() ? "cannot be opened" : "can be opened",
        !host_.paths_fail(),
        "debug files and perf maps are not found, and run sets its probes late",
        "allow the system call openat, and the reading of /proc/PID/root");
    const bool limited = host_.ptrace_scope() > (of_daemon_ || !Has(CAP_SYS_PTRACE) ? 0 : 2);
    Add("Ptrace", absl::StrCat("kernel.yama.ptrace_scope is ", host_.ptrace_scope()), !limited,
        host_.ptrace_scope() == 3
            ? "no Python frames can be read"
            : "ordinary users can attach in full only to what stepscope run starts",
        host_.ptrace_scope() == 3 ? "set kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot"
        : of_daemon_
            ? "set yama = no under [users] in the daemon's config, if it is not set already"
            : "sudo sysctl kernel.yama.ptrace_scope=0");
  }

  void Limits() {
    Add("Sampling rate", absl::StrCat("up to ", FormatCount(host_.max_sample_rate()), " Hz"),
        host_.max_sample_rate() >= kUsualSampleRate, "a higher --hz is throttled",
        "sudo sysctl kernel.perf_event_max_sample_rate=100000");
    // Without BPF each thread takes one for each CPU.
    const uint64_t descriptors = std::max<uint64_t>(
        kFewestDescriptors, host_.bpf_error().empty() ? 0 : 512 * host_.cpu_count());
    Add("Descriptors", FormatCount(host_.descriptor_limit()),
        host_.descriptor_limit() >= descriptors,
        "a job with many threads or libraries may be refused",
        of_daemon_
            ? InUnit(absl::StrCat("LimitNOFILE=", descriptors))
            : absl::StrCat("raise the hard limit: sudo prlimit --pid $$ --nofile=", descriptors));
    const uint64_t needed = kLockedBytesOfACpu * host_.cpu_count();
    const bool unlimited = Has(CAP_IPC_LOCK) || host_.locked_memory_limit() == UINT64_MAX;
    const uint64_t locked =
        host_.locked_memory_limit() + host_.perf_mlock_kb() * 1024 * host_.cpu_count();
    Add("Locked memory", unlimited ? "unlimited" : FormatBytes(locked),
        unlimited || locked >= needed, "perf's rings may not fit",
        of_daemon_ ? InUnit("LimitMEMLOCK=infinity")
                   : absl::StrCat("sudo prlimit --pid $$ --memlock=", needed));
  }

  const v1::HostFacts& host_;
  const bool of_daemon_;
  std::vector<Check> checks_;
};

}  // namespace

std::vector<Check> Diagnose(const v1::HostFacts& host, bool of_daemon) {
  return Doctor(host, of_daemon).Examine();
}

}  // namespace stepscope
