#include "collector/process/procfs.h"

#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace stepscope {
namespace {

// The number on the line that starts with `key`.
std::optional<int> NumberIn(const std::string& path, absl::string_view key) {
  const std::string text = ReadFile(path).value_or("");
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    int number = 0;
    if (absl::ConsumePrefix(&line, key) && absl::SimpleAtoi(line, &number)) return number;
  }
  return std::nullopt;
}

}  // namespace

std::vector<MappedRange> ParseMaps(absl::string_view text) {
  std::vector<MappedRange> ranges;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::string terminated(line);
    MappedRange range;
    char permissions[5] = {};
    unsigned major = 0;
    unsigned minor = 0;
    int path_at = 0;
    if (std::sscanf(terminated.c_str(),
                    "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &range.start,
                    &range.end, permissions, &range.file_offset, &major, &minor, &range.inode,
                    &path_at) == 7 &&
        permissions[2] == 'x') {
      range.device = makedev(major, minor);
      range.path = terminated.substr(path_at);
      ranges.push_back(std::move(range));
    }
  }
  return ranges;
}

std::vector<MappedRange> ReadMaps(int tid) {
  return ParseMaps(ReadFile(absl::StrCat("/proc/", tid, "/maps")).value_or(""));
}

std::vector<std::string> ReadProcStrings(int pid, absl::string_view file) {
  const std::string text = ReadFile(absl::StrCat("/proc/", pid, "/", file)).value_or("");
  return absl::StrSplit(text, '\0', absl::SkipEmpty());
}

absl::StatusOr<ProcessHandle> ProcessHandle::Open(int pid) {
  UniqueFd fd(syscall(SYS_pidfd_open, pid, 0));
  if (fd.valid()) return ProcessHandle(std::move(fd), pid);
  if (errno != ESRCH && errno != EINVAL && errno != ENOENT) {
    return WithRemedy(ErrnoError("cannot open process ", pid),
                      "stepscope needs Linux 5.15 or later");
  }
  const std::optional<int> owner = NumberIn(absl::StrCat("/proc/", pid, "/status"), "Tgid:");
  if (owner && *owner != pid) {
    return absl::InvalidArgumentError(
        absl::StrCat(pid, " is a thread of process ", *owner, "; give that PID instead"));
  }
  return absl::NotFoundError(
      absl::StrCat("there is no process ", pid, "; find the PID with pgrep or ps"));
}

absl::StatusOr<ProcessHandle> ProcessHandle::Adopt(UniqueFd pidfd) {
  const std::optional<int> pid = NumberIn(absl::StrCat("/proc/self/fdinfo/", pidfd.get()), "Pid:");
  if (!pid)
    return absl::InvalidArgumentError("the request has no pidfd; use the stepscope command");
  if (*pid < 0) return absl::NotFoundError("the process has ended; attach to a running one");
  if (*pid == 0) {
    return absl::NotFoundError(
        "the process is outside the daemon's PID namespace; run the daemon in the host's");
  }
  return ProcessHandle(std::move(pidfd), *pid);
}

bool ProcessHandle::is_kernel_thread() const {
  constexpr uint32_t kKernelThreadFlag = 0x00200000;
  const std::string stat = ReadFile(absl::StrCat("/proc/", pid_, "/stat")).value_or("");
  const std::vector<std::string> fields = absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ');
  uint32_t flags = 0;
  return fields.size() > 7 && absl::SimpleAtoi(fields[7], &flags) &&
         (flags & kKernelThreadFlag) != 0;
}

}  // namespace stepscope
