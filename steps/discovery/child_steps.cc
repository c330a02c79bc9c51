#include "steps/discovery/child_steps.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/text.h"
#include "collector/process/procfs.h"

namespace stepscope {
namespace {

constexpr size_t kMaxLaunches = 64;
constexpr size_t kMaxEndedMarks = 8192;
constexpr size_t kMaxCommandBytes = 256;
// Time for a loop to show itself.
constexpr int64_t kPatienceNs = kSecond;
constexpr int64_t kLongestChildHoldNs = 3 * kSecond;
constexpr int64_t kIdleToolCpuNs = 25 * kMillisecond;

void Remember(std::deque<int64_t>& times, int64_t time_ns) {
  times.push_back(time_ns);
  if (times.size() > kMaxLaunches) times.pop_front();
}

}  // namespace

void ChildSteps::OnThreadStart(const TargetProcess& target, const TreeObserver::NewThread& thread) {
  if (start_ns_ == 0) start_ns_ = thread.at.time_ns;
  if (thread.tid != target.pid || processes_.contains(target.pid)) return;
  Process process{.parent = thread.creator.pid != 0
                                ? thread.creator.pid
                                : ReadStat(target.pid).value_or(ProcStat()).parent_pid,
                  .start = thread.at,
                  .last = thread.at,
                  .found_at_attach = thread.found_at_attach};
  const auto parent = processes_.find(process.parent);
  if (target.pid != root_)
    process.generation = parent == processes_.end() ? 1 : parent->second.generation + 1;
  if (parent != processes_.end()) process.command = parent->second.command;
  if (thread.found_at_attach || target.pid == root_) {
    const std::string inherited = process.command;
    ReadCommand(target.pid, process);
    process.is_program = target.pid != root_ && process.command != inherited;
    if (process.is_program) Remember(programs_, thread.at.time_ns);
  }
  if (series_ && target.pid != root_) {
    StepMark mark = BeginOf(target.pid, process);
    mark.series = *series_;
    output_->Add(std::move(mark));
    process.is_step = true;
  }
  processes_[target.pid] = std::move(process);
}

void ChildSteps::OnExec(int32_t pid, const Moment& at) {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  Process& process = found->second;
  process.command.clear();
  ReadCommand(pid, process);
  if (process.command.empty()) unread_.push_back(pid);
  // What a wrapper script ran on its way to the job does not make that a build.
  if (pid == root_ && !programs_.empty() && at.time_ns - programs_[0] < kPatienceNs)
    programs_.clear();
  if (pid == root_ || std::exchange(process.is_program, true)) return;
  Remember(programs_, at.time_ns);
  if (const auto parent = processes_.find(process.parent); parent != processes_.end())
    Remember(parent->second.launches, at.time_ns);
}

void ChildSteps::OnIdle() {
  for (const int32_t pid : std::exchange(unread_, {})) {
    if (const auto found = processes_.find(pid); found != processes_.end())
      ReadCommand(pid, found->second);
  }
}

void ChildSteps::ReadCommand(int32_t pid, Process& process) {
  const std::string command = absl::StrJoin(ReadProcStrings(pid, "cmdline"), " ");
  if (command.empty()) return;
  process.command = ValidUtf8(command, kMaxCommandBytes);
  process.has_rank = RankIn(ReadProcStrings(pid, "environ")).has_value();
}

void ChildSteps::OnSample(const Sample& sample) {
  if (sample.thread.pid == root_) root_cpu_ns_ += sample.weight.cpu_ns;
  const auto found = processes_.find(sample.thread.pid);
  if (found == processes_.end()) return;
  found->second.cpu_ns += sample.weight.cpu_ns;
  if (sample.thread.tid == sample.thread.pid) found->second.last = sample.end();
}

void ChildSteps::OnThreadEnd(const ThreadEnd& end) {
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
    output_->Add(std::move(mark));
  } else if (!series_) {
    ended_.push_back(BeginOf(end.thread.pid, process));
    ended_.push_back(std::move(mark));
    if (ended_.size() > kMaxEndedMarks) ended_.erase(ended_.begin(), ended_.begin() + 2);
  }
}

StepMark ChildSteps::BeginOf(int32_t pid, const Process& process) {
  return {.thread = {pid, pid},
          .at = process.start,
          .sampled = process.found_at_attach,
          .began_before_attach = process.found_at_attach};
}

bool ChildSteps::LooksLikeABuild(int64_t now_ns, bool is_last_look) const {
  if (series_ || programs_.empty() ||
      root_cpu_ns_ > (now_ns - start_ns_) * 3 / 10 + 20 * kMillisecond)
    return false;
  return is_last_look ? !ended_.empty() || programs_.size() >= 2
                      : programs_.size() >= 2 && now_ns - programs_[1] >= kPatienceNs;
}

LateMarks ChildSteps::StartCutting(uint32_t series, int64_t from_ns) {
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

int64_t ChildSteps::HoldFrom(int64_t now_ns) const {
  if (series_ || programs_.empty() || now_ns - programs_[0] > kLongestChildHoldNs * 6)
    return INT64_MAX;
  // The first program of a build may run alone for long.
  const bool is_early = now_ns - programs_[0] < kLongestChildHoldNs;
  return is_early || LooksLikeABuild(now_ns + kPatienceNs, false)
             ? programs_[0] - 100 * kMillisecond
             : INT64_MAX;
}

int ChildSteps::GenerationOf(int32_t pid) const {
  const auto found = processes_.find(pid);
  return found == processes_.end() ? 0 : found->second.generation;
}

size_t ChildSteps::LaunchesSince(int32_t pid, int64_t time_ns) const {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return 0;
  return found->second.launches.end() - std::ranges::lower_bound(found->second.launches, time_ns);
}

bool ChildSteps::IsTool(int32_t pid) const {
  const auto found = processes_.find(pid);
  return programs_.size() >= 2 && found != processes_.end() && found->second.is_program &&
         !found->second.has_rank;
}

bool ChildSteps::IsOneOfManyTools(int32_t pid) const {
  if (!IsTool(pid)) return false;
  // A wrapper script's `tee` is beside the job, and has nothing to do.
  const int generation = GenerationOf(pid);
  return std::ranges::any_of(processes_, [&](const auto& entry) {
    const Process& other = entry.second;
    return entry.first != pid && other.is_program && other.generation >= generation &&
           other.parent != pid && other.cpu_ns > kIdleToolCpuNs;
  });
}

}  // namespace stepscope
