#include "collector/reasons/cpu_limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "collector/process/cgroup_view.h"
#include "collector/process/procfs.h"

namespace stepscope {
namespace {

// A process often sets its limits just after it starts, so a young thread is looked at more often.
constexpr int64_t kFirstLookNs = 50 * kMillisecond;
constexpr int64_t kRarestLookNs = 2 * kSecond;
constexpr int64_t kQuotaLifeNs = 500 * kMillisecond;
constexpr int64_t kReadingNs = 15 * kMillisecond;
constexpr size_t kMaxReadings = 256;
constexpr int64_t kShortestThrottlingNs = kMillisecond;
constexpr int kMaxCpus = 8192;

void ReadAffinity(ThreadFacts& facts) {
  cpu_set_t sets[kMaxCpus / CPU_SETSIZE];
  if (sched_getaffinity(facts.thread.tid, sizeof sets, sets) != 0) return;
  facts.allowed_cpu_count = CPU_COUNT_S(sizeof sets, sets);
  facts.allowed_cpus.clear();
  const auto has = [&](int cpu) { return CPU_ISSET_S(cpu, sizeof sets, sets); };
  for (int cpu = 0, left = static_cast<int>(facts.allowed_cpu_count); left > 0; ++cpu) {
    if (!has(cpu)) continue;
    const int first = cpu;
    while (has(cpu + 1)) ++cpu;
    absl::StrAppend(&facts.allowed_cpus, facts.allowed_cpus.empty() ? "" : ",", first,
                    cpu > first ? absl::StrCat("-", cpu) : "");
    left -= cpu - first + 1;
  }
}

}  // namespace

void CpuLimits::Group::Read() {
  const int64_t now = MonotonicNow();
  const std::optional<int64_t> throttled_ns = quota ? quota->ReadThrottledNs() : std::nullopt;
  if (!throttled_ns) return;
  readings.push_back({now, *throttled_ns});
  if (readings.size() > kMaxReadings) readings.pop_front();
}

bool CpuLimits::Group::Throttled(int64_t end_ns, int64_t length_ns) {
  if (readings.empty() || readings.back().time_ns < end_ns) Read();
  const auto after = std::ranges::lower_bound(readings, end_ns, {}, &Reading::time_ns);
  if (after == readings.end()) return false;
  auto before = std::ranges::upper_bound(readings, end_ns - length_ns, {}, &Reading::time_ns);
  if (before != readings.begin()) --before;
  // Once the quota is renewed, the cgroup's threads also queue behind each other.
  return after->throttled_ns - before->throttled_ns >= length_ns / 4;
}

void CpuLimits::OnSample(Sample& sample) {
  const auto found = threads_.find(sample.thread.tid);
  if (found == threads_.end()) return;
  Thread& thread = found->second;
  const int64_t now_ns = sample.end().time_ns;
  const bool is_asleep = sample.ongoing && sample.thread.tid != sample.thread.pid;
  // Once its limits are known, a helper that only waits is not held up by a change of them.
  const bool only_waits = sample.thread.tid != sample.thread.pid &&
                          thread.facts.host_cpu_count != 0 && sample.weight.cpu_ns == 0 &&
                          sample.wait.run_queue_ns < kShortestThrottlingNs;
  if (now_ns >= thread.next_look_ns && !is_asleep && !only_waits) Look(thread, now_ns);
  if (thread.group == nullptr || !thread.group->quota) return;
  thread.group->used_ns = now_ns;
  sample.throttled = sample.wait.run_queue_ns >= kShortestThrottlingNs &&
                     thread.group->Throttled(now_ns, sample.wait.run_queue_ns);
}

void CpuLimits::Look(Thread& thread, int64_t now_ns) {
  thread.next_look_ns = now_ns + std::clamp(now_ns - thread.start_ns, kFirstLookNs, kRarestLookNs);
  const std::string cgroups = CgroupView::Own().CgroupsOf(thread.facts.thread.tid);
  if (cgroups.empty()) return;
  std::shared_ptr<Group>& group = groups_[cgroups];
  if (group == nullptr) group = std::make_shared<Group>();
  if (now_ns - group->found_ns >= kQuotaLifeNs) {
    const std::string folder = group->quota.value_or(CpuQuota()).folder;
    group->quota = CpuQuota::Find(cgroups, CgroupView::Own().mounts());
    group->found_ns = now_ns;
    if (group->quota.value_or(CpuQuota()).folder != folder) group->readings.clear();
  }
  thread.group = group;

  ThreadFacts facts = thread.facts;
  ReadAffinity(facts);
  static const auto host_cpu_count = static_cast<uint32_t>(sysconf(_SC_NPROCESSORS_ONLN));
  facts.host_cpu_count = host_cpu_count;
  facts.quota_millicpus = group->quota.value_or(CpuQuota()).millicpus;
  facts.quota_cgroup = group->quota.value_or(CpuQuota()).cgroup;
  const auto& [membership, is_launcher] = ProcessOf(facts.thread.pid);
  facts.rank = membership.rank;
  facts.world_size = membership.world_size;
  facts.job = membership.rank ? membership.job : "";
  facts.is_launcher = is_launcher;
  if (facts != thread.facts) output_->Add(thread.facts = facts);
}

const CpuLimits::Process& CpuLimits::ProcessOf(int32_t pid) {
  const auto [process, is_new] = processes_.try_emplace(pid);
  if (is_new) FindLaunchersOf(pid, process->second.membership = JobMembership::Of(pid));
  return process->second;
}

// Under `srun torchrun`, the launcher is Slurm's rank 1 and its children are torchrun's 8 to 15. A
// helper that a rank starts has that rank's own number, whichever variable holds it.
void CpuLimits::FindLaunchersOf(int32_t pid, const JobMembership& own) {
  if (!own.rank) return;
  if (own.is_started_by_rank) return FindFirstRank(pid, own);
  for (const int32_t ancestor : ListAncestors(pid)) {
    if (!threads_.contains(ancestor)) return;
    const JobMembership& outer = ProcessOf(ancestor).membership;
    if (!outer.rank || outer.rank == own.rank || outer.launcher_level <= own.launcher_level)
      continue;
    processes_[ancestor] = {.is_launcher = true};
    for (auto& [tid, thread] : threads_) {
      ThreadFacts& facts = thread.facts;
      if (facts.thread.pid != ancestor) continue;
      facts.rank.reset();
      facts.is_launcher = true;
      output_->Add(facts);
    }
  }
}

// Rank 0 has set its variables after its start, so /proc does not show them.
void CpuLimits::FindFirstRank(int32_t pid, const JobMembership& own) {
  const int32_t parent = ReadStat(pid).value_or(ProcStat()).parent_pid;
  // Rank 0's helpers have its number.
  if (own.rank == 0 || !threads_.contains(parent) || ProcessOf(parent).membership.rank) return;
  processes_[parent].membership = {.job = own.job, .rank = 0, .world_size = own.world_size};
  for (auto& [tid, thread] : threads_) {
    if (thread.facts.thread.pid == parent) thread.next_look_ns = 0;
  }
}

bool CpuLimits::has_quota() const {
  return std::ranges::any_of(groups_,
                             [](const auto& entry) { return entry.second->quota.has_value(); });
}

void CpuLimits::OnIdle(int64_t now_ns) {
  std::erase_if(groups_, [](const auto& entry) { return entry.second.use_count() == 1; });
  for (const auto& [cgroups, group] : groups_) {
    if (group->quota && now_ns - group->used_ns < kRarestLookNs &&
        (group->readings.empty() || now_ns - group->readings.back().time_ns >= kReadingNs)) {
      group->Read();
    }
  }
}

void CpuLimits::OnThreadStart(const TargetProcess& process, const NewThread& thread) {
  const auto creator = threads_.find(thread.creator.tid);
  Thread started{.facts = {.thread = {process.pid, thread.tid}}, .start_ns = thread.at.time_ns};
  if (creator != threads_.end()) {
    started.group = creator->second.group;
    started.next_look_ns = thread.at.time_ns + kFirstLookNs;  // Most never get that old.
  }
  threads_.insert_or_assign(thread.tid, std::move(started));
}

void CpuLimits::OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) {
  threads_.erase(end.thread.tid);
  if (process.thread_slots.empty()) processes_.erase(process.pid);
}

void CpuLimits::OnExec(const TargetProcess& process, int32_t tid, const Moment& /*at*/) {
  // Its first step must have its rank.
  if (const auto thread = threads_.find(tid); thread != threads_.end())
    thread->second.next_look_ns = 0;
  processes_.erase(process.pid);
}

}  // namespace stepscope
