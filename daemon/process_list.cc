#include "daemon/process_list.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/text.h"
#include "collector/process/procfs.h"
#include "daemon/pod.h"

namespace stepscope {
namespace {

constexpr int64_t kBusyWindowNs = 250 * kMillisecond;
constexpr int kMaxListedProcesses = 200;
constexpr size_t kMaxListedCommandBytes = 300;

std::map<int, ProcStat> ReadAllStats() {
  std::map<int, ProcStat> stats;
  for (const int pid : ListProcesses()) {
    std::optional<ProcStat> stat = ReadStat(pid);
    if (stat && !stat->is_kernel_thread() && pid != getpid()) stats[pid] = *std::move(stat);
  }
  return stats;
}

std::string NameOfUser(uid_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  char strings[4096];
  getpwuid_r(uid, &entry, strings, sizeof strings, &found);
  return found == nullptr ? absl::StrCat(uid) : Printable(entry.pw_name);
}

struct Candidate {
  int pid = 0;
  int parent_pid = 0;
  double cpu = 0;
  uint64_t start_ticks = 0;
};

std::vector<Candidate> BusiestFirst() {
  const int64_t start_ns = MonotonicNow();
  const std::map<int, ProcStat> before = ReadAllStats();
  std::this_thread::sleep_for(std::chrono::nanoseconds(start_ns + kBusyWindowNs - MonotonicNow()));
  const auto window_ticks =
      static_cast<double>((MonotonicNow() - start_ns) * sysconf(_SC_CLK_TCK)) / kSecond;
  std::vector<Candidate> all;
  for (const auto& [pid, stat] : ReadAllStats()) {
    uint64_t ticks = stat.user_ticks + stat.system_ticks;
    const auto earlier = before.find(pid);
    if (earlier != before.end())
      ticks -= std::min(ticks, earlier->second.user_ticks + earlier->second.system_ticks);
    all.push_back(
        {pid, stat.parent_pid, static_cast<double>(ticks) / window_ticks, stat.start_ticks});
  }
  std::ranges::sort(all, std::greater(),
                    [](const Candidate& one) { return std::pair(one.cpu, one.start_ticks); });
  return all;
}

}  // namespace

v1::ListProcessesResponse ListNodeProcesses(const std::string& search, const Redaction& redaction) {
  const std::string wanted = absl::AsciiStrToLower(search);
  std::map<uint64_t, std::string> users;
  v1::ListProcessesResponse list;
  for (const Candidate& candidate : BusiestFirst()) {
    const std::vector<std::string> words = ReadProcStrings(candidate.pid, "cmdline");
    const std::vector<uint64_t> uids = ProcStatus(candidate.pid).Numbers("Uid");
    if (words.empty() || uids.empty()) continue;  // It has ended.
    const auto [user, is_new] = users.try_emplace(uids[0]);
    if (is_new) user->second = NameOfUser(uids[0]);
    const std::string command = absl::StrJoin(redaction.Apply(words), " ");
    const std::optional<v1::Pod> pod = PodOf(candidate.pid);
    const std::string text = absl::StrCat(user->second, " ", pod ? pod->name() : "", " ", command);
    if (wanted != absl::StrCat(candidate.pid) &&
        !absl::StrContains(absl::AsciiStrToLower(text), wanted))
      continue;
    list.set_total(list.total() + 1);
    if (list.processes_size() == kMaxListedProcesses) continue;
    v1::NodeProcess& process = *list.add_processes();
    process.set_pid(candidate.pid);
    process.set_parent_pid(candidate.parent_pid);
    process.set_user(user->second);
    process.set_command(ValidUtf8(command, kMaxListedCommandBytes));
    process.set_cpu(candidate.cpu);
    if (pod) *process.mutable_pod() = *pod;
  }
  return list;
}

}  // namespace stepscope
