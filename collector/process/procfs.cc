#include "collector/process/procfs.h"

#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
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

std::vector<int> NumberedEntries(const std::string& folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (int number = 0; absl::SimpleAtoi(entry->path().filename().string(), &number)) {
      numbers.push_back(number);
    }
  }
  return numbers;
}

}  // namespace

std::vector<MappedRange> ParseMaps(absl::string_view text) {
  std::vector<MappedRange> ranges;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const absl::string_view range_and_permissions = line.substr(0, line.find(' ') + sizeof "rwxp");
    if (range_and_permissions.find('x') == absl::string_view::npos) continue;
    const std::string terminated(line);
    MappedRange range;
    unsigned major = 0;
    unsigned minor = 0;
    int path_at = 0;
    if (std::sscanf(terminated.c_str(),
                    "%" SCNx64 "-%" SCNx64 " %*4s %" SCNx64 " %x:%x %" SCNu64 " %n", &range.start,
                    &range.end, &range.file_offset, &major, &minor, &range.inode, &path_at) == 6) {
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
  std::string text = ReadFile(absl::StrCat("/proc/", pid, "/", file)).value_or("");
  if (text.empty()) {
    // A main thread that has exited has no memory to show.
    const std::vector<int> threads = ListThreads(pid);
    const auto other = std::ranges::find_if(threads, [pid](int tid) { return tid != pid; });
    if (other != threads.end()) {
      text = ReadFile(absl::StrCat("/proc/", pid, "/task/", *other, "/", file)).value_or("");
    }
  }
  return absl::StrSplit(text, '\0', absl::SkipEmpty());
}

absl::string_view ValueIn(std::span<const std::string> environment, absl::string_view name) {
  for (absl::string_view entry : environment) {
    if (absl::ConsumePrefix(&entry, name) && absl::ConsumePrefix(&entry, "=")) return entry;
  }
  return {};
}

bool ProcStat::exiting() const { return (flags & 0x4) != 0; }
bool ProcStat::is_kernel_thread() const { return (flags & 0x200000) != 0; }

std::optional<ProcStat> ReadStat(int tid) {
  const std::string text = ReadFile(absl::StrCat("/proc/", tid, "/stat")).value_or("");
  const size_t name_start = text.find('(') + 1;
  const size_t name_end = text.rfind(") ");
  if (name_end == std::string::npos) return std::nullopt;
  const std::vector<absl::string_view> fields =
      absl::StrSplit(absl::string_view(text).substr(name_end + 2), ' ');
  // By their numbers in proc(5).
  const auto field = [&](size_t number) { return fields[number - 3]; };
  ProcStat stat{text.substr(name_start, name_end - name_start), text[name_end + 2]};
  if (fields.size() < 50 || !absl::SimpleAtoi(field(4), &stat.parent_pid) ||
      !absl::SimpleAtoi(field(9), &stat.flags) || !absl::SimpleAtoi(field(22), &stat.start_ticks) ||
      !absl::SimpleAtoi(field(14), &stat.user_ticks) ||
      !absl::SimpleAtoi(field(15), &stat.system_ticks) ||
      !absl::SimpleAtoi(field(52), &stat.wait_status)) {
    return std::nullopt;
  }
  return stat;
}

ProcStatus::ProcStatus(int tid)
    : text_(ReadFile(absl::StrCat("/proc/", tid, "/status")).value_or("")) {}

// The first line is the name, in which the kernel escapes line breaks.
absl::string_view ProcStatus::Line(absl::string_view key) const {
  const size_t at = text_.find(absl::StrCat("\n", key, ":"));
  if (at == std::string::npos) return {};
  const absl::string_view rest = absl::string_view(text_).substr(at + key.size() + 2);
  return rest.substr(0, rest.find('\n'));
}

std::vector<uint64_t> ProcStatus::Numbers(absl::string_view key) const {
  std::vector<uint64_t> numbers;
  for (const absl::string_view word : absl::StrSplit(Line(key), absl::ByAnyChar(" \t"))) {
    if (uint64_t number = 0; absl::SimpleAtoi(word, &number)) numbers.push_back(number);
  }
  return numbers;
}

uint64_t ProcStatus::Mask(absl::string_view key) const {
  uint64_t mask = 0;
  return absl::SimpleHexAtoi(Line(key), &mask) ? mask : 0;
}

std::vector<int> ListProcesses() { return NumberedEntries("/proc"); }

std::vector<int> ListThreads(int pid) {
  return NumberedEntries(absl::StrCat("/proc/", pid, "/task"));
}

std::vector<int> ListProcessTree(int pid, int except) {
  std::multimap<int, int> children;
  for (const int other : ListProcesses()) {
    const std::optional<ProcStat> stat = ReadStat(other);
    if (stat && other != except && other != pid) children.emplace(stat->parent_pid, other);
  }
  std::vector<int> tree = {pid};
  for (size_t i = 0; i < tree.size(); ++i) {
    const auto [first, last] = children.equal_range(tree[i]);
    for (auto child = first; child != last; ++child) tree.push_back(child->second);
  }
  return tree;
}

std::vector<int> ListAncestors(int pid) {
  constexpr size_t kMaxAncestors = 128;
  std::vector<int> ancestors;
  for (std::optional<ProcStat> stat = ReadStat(pid);
       stat && stat->parent_pid != 0 && ancestors.size() < kMaxAncestors;
       stat = ReadStat(stat->parent_pid)) {
    ancestors.push_back(stat->parent_pid);
  }
  return ancestors;
}

std::optional<int64_t> ReadSysctl(absl::string_view name) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(ReadFile(absl::StrCat("/proc/sys/", name)).value_or(""), &value)) {
    return std::nullopt;
  }
  return value;
}

std::string BootId() {
  return std::string(
      absl::StripAsciiWhitespace(ReadFile("/proc/sys/kernel/random/boot_id").value_or("")));
}

absl::StatusOr<ProcessHandle> ProcessHandle::Open(int pid) {
  UniqueFd fd(syscall(SYS_pidfd_open, pid, 0));
  if (fd.valid()) return ProcessHandle(std::move(fd), pid);
  if (errno != ESRCH && errno != EINVAL && errno != ENOENT) {
    return WithRemedy(ErrnoError("cannot open process ", pid),
                      "stepscope needs Linux 5.10 or later");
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

}  // namespace stepscope
