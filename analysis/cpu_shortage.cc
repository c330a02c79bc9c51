#include "analysis/cpu_shortage.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/step_references.h"
#include "base/clock.h"
#include "base/text.h"
#include "render/phrases.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

constexpr int64_t kPeriodNs = 500 * kMillisecond;
constexpr size_t kRecentPeriods = 4;
constexpr size_t kMaxPools = 64;
// Of the time in which threads are ready, and of the steps' time.
constexpr double kShareOfReady = 0.2;
constexpr double kShareOfSteps = 0.08;
constexpr double kShortestWaitingNs = 100 * kMillisecond;
// With this many busy threads for each CPU, the job crowds itself.
constexpr double kCrowding = 1.25;
// A thread that is ready for less of a period is not among the busy ones.
constexpr double kBusyShare = 0.25;

std::string Quota(const v1::Thread& thread) {
  return absl::StrFormat("%g CPU%s", thread.quota_millicpus() / 1000.0,
                         thread.quota_millicpus() > 1000 ? "s" : "");
}

std::string Affinity(const v1::Thread& thread) {
  return absl::StrCat(thread.allowed_cpu_count(), " of ", Plural(thread.host_cpu_count(), "CPU"),
                      " (", thread.allowed_cpus(), ")");
}

bool IsConfined(const v1::Thread& thread) {
  return thread.allowed_cpu_count() < thread.host_cpu_count();
}

// Steps count the time that a hypervisor takes, which no sample shows.
double QueuedShare(const TimeBreakdown& steps) {
  const double queued_ns =
      steps.Only([](const TimeUse& use) { return use.own.reason == v1::REASON_RUN_QUEUE; })
          .mean_ns();
  const double working_ns =
      steps.Only([](const TimeUse& use) { return IsWork(use.own.reason); }).mean_ns();
  return queued_ns == 0 ? 0 : queued_ns / (queued_ns + working_ns);
}

}  // namespace

std::string LimitsOf(const v1::Thread& thread) {
  if (thread.host_cpu_count() == 0) return "";
  return absl::StrCat(
      IsConfined(thread) ? Affinity(thread) : Plural(thread.host_cpu_count(), "CPU"),
      thread.quota_millicpus() == 0 ? "" : " and a quota of " + Quota(thread));
}

void CpuShortage::CpuPool::Fold(const Period& period) {
  const Demand& demand = period.demand;
  weighted_threads += demand.off_cpu_ns() * (demand.ready_ns() + demand.spinning_ns) / kPeriodNs;
  waiting_by_count[std::ranges::count_if(period.ready_ns, [](const auto& entry) {
    return entry.second >= kBusyShare * kPeriodNs;
  })] += demand.off_cpu_ns();
}

double CpuShortage::CpuPool::BusyThreads() const {
  CpuPool all{.weighted_threads = weighted_threads};
  for (const auto& [number, period] : recent) all.Fold(period);
  return all.weighted_threads / total.off_cpu_ns();
}

// A pool's size says more than the average, which its idle moments lower.
int64_t CpuShortage::CpuPool::BusyThreadCount() const {
  CpuPool all{.waiting_by_count = waiting_by_count};
  for (const auto& [number, period] : recent) all.Fold(period);
  const auto commonest = std::ranges::max_element(all.waiting_by_count, {},
                                                  [](const auto& entry) { return entry.second; });
  const bool is_a_pool = commonest != all.waiting_by_count.end() &&
                         kCrowding * static_cast<double>(commonest->first) >= BusyThreads();
  return std::max<int64_t>(is_a_pool ? commonest->first : std::llround(BusyThreads()), 1);
}

bool CpuShortage::CpuPool::crowds_itself() const {
  return total.throttled_ns > total.queued_ns ||
         (example->host_cpu_count() != 0 &&
          BusyThreads() >= kCrowding * example->allowed_cpu_count());
}

void CpuShortage::Add(const v1::Batch& batch, const ThreadHistory& history) {
  std::map<int32_t, CpuPool*> pool_of;
  for (const v1::Sample& sample : batch.samples()) {
    const auto [entry, added] = pool_of.try_emplace(sample.tid(), nullptr);
    if (added) {
      const ThreadInfo thread = history.InfoOf(sample.tid());
      const std::string key = absl::StrCat(thread->allowed_cpus(), " ", thread->quota_cgroup());
      if (pools_.size() < kMaxPools || pools_.contains(key)) {
        entry->second = &pools_[key];
        entry->second->example = thread;
      }
    }
    if (entry->second == nullptr) continue;
    const v1::Reason reason = QueueReasonOf(sample);
    const auto waited_ns = static_cast<double>(sample.run_queue_ns());
    Period& period = entry->second->recent[sample.offset_ns() / kPeriodNs];
    period.ready_ns[sample.tid()] += waited_ns + static_cast<double>(sample.cpu_ns());
    for (Demand* demand : {&entry->second->total, &period.demand}) {
      if (reason == v1::REASON_SPIN) demand->spinning_ns += waited_ns;
      demand->running_ns += static_cast<double>(sample.cpu_ns());
      if (reason == v1::REASON_RUN_QUEUE) demand->queued_ns += waited_ns;
      if (reason == v1::REASON_THROTTLED) demand->throttled_ns += waited_ns;
    }
  }
  for (auto& [key, pool] : pools_) {
    for (; pool.recent.size() > kRecentPeriods; pool.recent.erase(pool.recent.begin()))
      pool.Fold(pool.recent.begin()->second);
  }
}

void CpuShortage::AddCause(const CpuPool& pool, v1::Finding* finding) {
  const v1::Thread& thread = *pool.example;
  const std::string threads = Plural(pool.BusyThreadCount(), "thread");
  std::string& text = *finding->mutable_text();
  if (pool.total.throttled_ns > pool.total.queued_ns) {
    absl::StrAppend(&text, " Cgroup ", thread.quota_cgroup(), " has a CPU quota of ", Quota(thread),
                    " for ", threads, ".");
    finding->set_advice("Raise the quota, or use fewer threads.");
  } else if (pool.crowds_itself()) {
    absl::StrAppend(&text, " The job has ", threads, " ready at once, ",
                    IsConfined(thread)
                        ? "and its affinity allows " + Affinity(thread)
                        : "and the host has " + Plural(thread.host_cpu_count(), "CPU"),
                    ".");
    finding->set_advice(
        "Use no more threads or workers than CPUs (for OpenMP, set OMP_NUM_THREADS), or give the "
        "job more CPUs.");
  } else if (thread.host_cpu_count() != 0) {
    absl::StrAppend(
        &text, " The host is busy: other programs, or the job's own bursts, have the CPUs",
        IsConfined(thread) ? ", and affinity allows only " + Affinity(thread) : "", ".");
    finding->set_advice("Move other work off this host, or give the job CPUs of its own.");
  }
}

const CpuShortage::CpuPool* CpuShortage::WorstPool() const {
  const auto worst = std::ranges::max_element(
      pools_, {}, [](const auto& entry) { return entry.second.total.waiting_ns(); });
  return worst == pools_.end() || worst->second.total.waiting_ns() < kShortestWaitingNs
             ? nullptr
             : &worst->second;
}

bool CpuShortage::IsSelfMade() const {
  const CpuPool* worst = WorstPool();
  return worst != nullptr && worst->crowds_itself();
}

bool CpuShortage::AddCrowdOfSpinners(v1::Finding* finding) const {
  const auto most = std::ranges::max_element(
      pools_, {}, [](const auto& entry) { return entry.second.total.spinning_ns; });
  if (most == pools_.end()) return false;
  const CpuPool& pool = most->second;
  if (pool.total.spinning_ns <
          std::max(kShortestWaitingNs, kShareOfReady * pool.total.ready_ns()) ||
      !pool.crowds_itself()) {
    return false;
  }
  AddCause(pool, finding);
  return true;
}

std::optional<v1::Finding> CpuShortage::Find(const StepTotals* steps) const {
  const CpuPool* worst = WorstPool();
  if (worst == nullptr) return std::nullopt;
  const Demand& total = worst->total;
  const double step_ns = steps == nullptr ? 0 : steps->all.mean_ns();
  const double lost_ns = steps == nullptr ? 0 : steps->all.Only(&TimeUse::lacks_cpu).mean_ns();
  const bool slows_steps = lost_ns > kShareOfSteps * step_ns;
  const bool is_heavy = total.waiting_ns() >= kShareOfReady * total.ready_ns() &&
                        total.waiting_ns() >= 5 * kShortestWaitingNs;
  // With steps that do not suffer, it is a start-up or a background thread, unless a limit is set.
  const v1::Thread& thread = *worst->example;
  const bool is_limited = IsConfined(thread) || thread.quota_millicpus() != 0;
  if (!slows_steps && !(is_heavy && (steps == nullptr || is_limited))) return std::nullopt;

  const bool throttled = total.throttled_ns > total.queued_ns;
  double share = (throttled ? total.throttled_ns : total.queued_ns) / total.ready_ns();
  if (slows_steps && !throttled) share = std::max(share, QueuedShare(steps->all));
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_CPU_SHORTAGE);
  finding.set_reason(throttled ? v1::REASON_THROTTLED : v1::REASON_RUN_QUEUE);
  finding.set_id(absl::StrCat("cpu/", NameOf(finding.reason())));
  finding.set_text(absl::StrCat(throttled ? "Throttling: threads are throttled for "
                                          : "Run-queue time: threads wait for a CPU for ",
                                Share(share, 1), " of the time that they are ready to run."));
  AddCause(*worst, &finding);
  finding.set_total_ns(std::llround(total.waiting_ns() / std::max(worst->BusyThreads(), 1.0)));
  if (!slows_steps) return finding;
  absl::StrAppend(finding.mutable_text(), " The wait takes ", Time(lost_ns), " of a mean step of ",
                  Time(step_ns), ".");
  finding.set_step_count(steps->step_count);
  finding.set_typical_ns(std::llround(step_ns));
  finding.set_extra_ns(std::llround(lost_ns));
  finding.set_total_ns(std::llround(lost_ns * steps->all.step_count()));
  ListSteps(steps->queued_steps, &finding);
  v1::ReasonTime& time = *finding.add_reasons();
  time.set_reason(finding.reason());
  time.set_wall_ns(finding.extra_ns());
  return finding;
}

}  // namespace stepscope
