#include "steps/discovery/process_steps.h"

#include <algorithm>

#include "base/clock.h"
#include "steps/discovery/policy.h"

namespace stepscope {
namespace {

constexpr size_t kMaxLaunches = 64;
constexpr size_t kMaxEndedMarks = 8192;
// Time for a loop to show itself.
constexpr int64_t kBuildPatienceNs = kSecond;
constexpr int64_t kLongestChildHoldNs = 3 * kSecond;
// More than a wrapper script's `tee` or `date` takes.
constexpr int64_t kIdleToolCpuNs = 25 * kMillisecond;
// One such stack may come of a bad unwind.
constexpr int kStacksOfAVirtualMachine = 3;
// More than any tree of processes has.
constexpr int kLauncherGenerations = 1 << 20;

template <typename T>
void Remember(std::deque<T>& latest, T value) {
  latest.push_back(std::move(value));
  if (latest.size() > kMaxLaunches) latest.pop_front();
}

std::string ProgramOf(const std::string& command) { return command.substr(0, command.find(' ')); }

}  // namespace

void ProcessSteps::On(const ThreadBegan& began) {
  const int32_t pid = began.thread.pid;
  if (start_ns_ == 0) start_ns_ = began.at.time_ns;
  if (began.thread.tid != pid || processes_.contains(pid)) return;
  Process process{.parent = began.parent_pid,
                  .start = began.at,
                  .last = began.at,
                  .found_at_attach = began.found_at_attach};
  const auto parent = processes_.find(process.parent);
  if (pid != root_)
    process.generation = parent == processes_.end() ? 1 : parent->second.generation + 1;
  if (parent != processes_.end()) {
    process.command = parent->second.command;
    process.serves_loop = parent->second.serves_loop;
  }
  if (series_ && pid != root_ && !process.serves_loop) {
    StepMark mark = BeginOf(pid, process);
    mark.series = *series_;
    output_(std::move(mark));
    process.is_step = true;
  }
  processes_[pid] = std::move(process);
}

void ProcessSteps::On(const ProgramBegan& began) {
  const int32_t pid = began.thread.pid;
  const int64_t time_ns = began.at.time_ns;
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  Process& process = found->second;
  process.command.clear();
  process.generated_stacks = 0;
  // What a wrapper script ran on its way to the job does not make that a build.
  if (pid == root_ && !programs_.empty() && time_ns - programs_[0] < kBuildPatienceNs)
    programs_.clear();
  if (pid == root_ || std::exchange(process.is_program, true)) return;
  Remember(programs_, time_ns);
  if (const auto parent = processes_.find(process.parent); parent != processes_.end())
    Remember(parent->second.launches, time_ns);
}

void ProcessSteps::On(const CommandRead& read) {
  const auto found = processes_.find(read.pid);
  if (found == processes_.end()) return;
  Process& process = found->second;
  // One that was there at the attach has its parent's command so far.
  if (!process.is_program && read.pid != root_ && read.command != process.command) {
    process.is_program = true;
    Remember(programs_, process.start.time_ns);
  }
  if (process.is_program) Remember(launched_, ProgramOf(read.command));
  process.command = read.command;
  process.has_rank = read.has_rank;
  if (!read.is_new_rank) return;
  for (auto above = processes_.find(process.parent);
       above != processes_.end() && !std::exchange(above->second.launches_ranks, true);)
    above = processes_.find(above->second.parent);
}

void ProcessSteps::OnLoopChosen(int32_t pid) {
  if (const auto found = processes_.find(pid); found != processes_.end())
    found->second.serves_loop = true;
}

void ProcessSteps::OnObserved(const Observation& seen, int64_t cpu_ns) {
  if (seen.thread.pid == root_) root_cpu_ns_ += cpu_ns;
  const auto found = processes_.find(seen.thread.pid);
  if (found == processes_.end()) return;
  Process& process = found->second;
  process.cpu_ns += cpu_ns;
  if (seen.in_virtual_machine && process.generated_stacks < kStacksOfAVirtualMachine)
    ++process.generated_stacks;
  if (seen.thread.tid == seen.thread.pid) process.last = seen.to;
}

void ProcessSteps::On(const ThreadEnd& end) {
  if (end.thread.tid != end.thread.pid) return;
  const auto node = processes_.extract(end.thread.pid);
  if (!node || end.thread.pid == root_) return;
  const Process& process = node.mapped();
  StepMark mark{.thread = end.thread,
                .at = end.at,
                .kind = StepMark::Kind::kEnd,
                .status = StepStatus::kUnfinished,
                .command = process.command};
  if (end.cause == ThreadEndCause::kExit) {
    mark.exit_status = end.signal() != 0 ? 128 + end.signal() : end.exit_status();
    mark.status = end.wait_status == 0 ? StepStatus::kOk : StepStatus::kFailed;
    mark.failure = end.failure();
  }
  if (process.is_step) {
    mark.series = series_.value_or(0);
    output_(std::move(mark));
  } else if (!series_) {
    ended_.push_back(BeginOf(end.thread.pid, process));
    ended_.push_back(std::move(mark));
    if (ended_.size() > kMaxEndedMarks) ended_.erase(ended_.begin(), ended_.begin() + 2);
  }
}

StepMark ProcessSteps::BeginOf(int32_t pid, const Process& process) {
  return {.thread = {pid, pid},
          .at = process.start,
          .sampled = process.found_at_attach,
          .began_before_attach = process.found_at_attach};
}

bool ProcessSteps::LooksLikeABuild(int64_t now_ns, bool is_last_look) const {
  if (series_ || programs_.empty() ||
      root_cpu_ns_ > (now_ns - start_ns_) * 3 / 10 + 20 * kMillisecond)
    return false;
  return is_last_look ? !ended_.empty() || programs_.size() >= 2
                      : programs_.size() >= 2 && now_ns - programs_[1] >= kBuildPatienceNs;
}

LateMarks ProcessSteps::StartCutting(uint32_t series, int64_t from_ns) {
  series_ = series;
  LateMarks late;
  for (size_t i = 0; i < ended_.size(); i += 2) {
    if (ended_[i].at.time_ns >= from_ns)
      late.marks.insert(late.marks.end(), {ended_[i], ended_[i + 1]});
  }
  ended_.clear();
  for (auto& [pid, process] : processes_) {
    if (pid == root_) continue;
    StepMark& mark = late.marks.emplace_back(BeginOf(pid, process));
    process.is_step = true;
    if (mark.at.time_ns >= from_ns) continue;
    // Its start has been exported already, so its step is only the rest.
    mark.at = process.last.time_ns >= from_ns
                  ? Interpolate(process.start, process.last, from_ns)
                  : process.last.After({.blocked_ns = from_ns - process.last.time_ns});
    mark.sampled = mark.began_before_attach = true;
  }
  for (StepMark& mark : late.marks) mark.series = series;
  return late;
}

int64_t ProcessSteps::HoldFrom(int64_t now_ns) const {
  if (series_ || programs_.empty() || now_ns - programs_[0] > kLongestChildHoldNs * 6)
    return INT64_MAX;
  // The first program of a build may run alone for long.
  const bool is_early = now_ns - programs_[0] < kLongestChildHoldNs;
  return is_early || LooksLikeABuild(now_ns + kBuildPatienceNs, false)
             ? programs_[0] - 100 * kMillisecond
             : INT64_MAX;
}

size_t ProcessSteps::LaunchesSince(int32_t pid, int64_t time_ns) const {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return 0;
  return found->second.launches.end() - std::ranges::lower_bound(found->second.launches, time_ns);
}

std::optional<ProcessSteps::Traits> ProcessSteps::TraitsOf(int32_t pid) const {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return std::nullopt;
  const Process& process = found->second;
  Traits traits{
      .generation = process.generation + (process.launches_ranks ? kLauncherGenerations : 0),
      .is_virtual_machine = process.generated_stacks >= kStacksOfAVirtualMachine};
  if (programs_.size() < 2 || !process.is_program || process.has_rank) return traits;
  const auto works_beside_it = [&](const auto& entry) {
    const Process& other = entry.second;
    return entry.first != pid && other.is_program && other.generation >= process.generation &&
           other.parent != pid && other.cpu_ns > kIdleToolCpuNs;
  };
  traits.tools_start_ns = process.start.time_ns;
  traits.is_one_of_many_tools =
      std::cmp_greater_equal(std::ranges::count(launched_, ProgramOf(process.command)),
                             Policy::kLaunchesOfATool) ||
      std::ranges::any_of(processes_, works_beside_it);
  return traits;
}

}  // namespace stepscope
