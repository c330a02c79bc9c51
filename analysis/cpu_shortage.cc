#include "analysis/cpu_shortage.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/phrases.h"
#include "analysis/reasons.h"
#include "analysis/step_references.h"
#include "base/clock.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr int64_t kPeriodNs = 500 * kMillisecond;
constexpr size_t kRecentPeriods = 4;
constexpr size_t kMaxCrowds = 64;
// Of the time in which threads are ready, and of the steps' time.
constexpr double kShareOfReady = 0.2;
constexpr double kShareOfSteps = 0.08;
constexpr double kShortestWaitingNs = 100 * kMillisecond;
// With this many busy threads for each CPU, the job crowds itself.
constexpr double kCrowding = 1.25;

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
double QueuedShare(const Mix& steps) {
  const double queued_ns =
      steps.Only([](const Slice& slice) { return slice.own.reason == v1::REASON_RUN_QUEUE; })
          .mean_ns();
  const double working_ns =
      steps.Only([](const Slice& slice) { return IsWork(slice.own.reason); }).mean_ns();
  return queued_ns == 0 ? 0 : queued_ns / (queued_ns + working_ns);
}

}  // namespace

std::string LimitsOf(const v1::Thread& thread) {
  if (thread.host_cpu_count() == 0) return "";
  return absl::StrCat(
      IsConfined(thread) ? Affinity(thread) : Plural(thread.host_cpu_count(), "CPU"),
      thread.quota_millicpus() == 0 ? "" : " and a quota of " + Quota(thread));
}

double CpuShortage::Crowd::BusyThreads() const {
  double sum = weighted_threads;
  for (const auto& [period, demand] : recent)
    sum += demand.waiting_ns() * demand.ready_ns() / kPeriodNs;
  return sum / total.waiting_ns();
}

void CpuShortage::Add(const v1::Batch& batch, const History& history) {
  std::map<int32_t, Crowd*> crowd_of;
  for (const v1::Sample& sample : batch.samples()) {
    const auto [entry, added] = crowd_of.try_emplace(sample.tid(), nullptr);
    if (added) {
      const ThreadInfo thread = history.InfoOf(sample.tid());
      const std::string key = absl::StrCat(thread->allowed_cpus(), " ", thread->quota_cgroup());
      if (crowds_.size() < kMaxCrowds || crowds_.contains(key)) {
        entry->second = &crowds_[key];
        entry->second->example = thread;
      }
    }
    if (entry->second == nullptr) continue;
    const v1::Reason reason = QueueReasonOf(sample);
    const auto waited_ns = static_cast<double>(sample.run_queue_ns());
    for (Demand* demand :
         {&entry->second->total, &entry->second->recent[sample.offset_ns() / kPeriodNs]}) {
      demand->running_ns += static_cast<double>(sample.cpu_ns());
      if (reason == v1::REASON_RUN_QUEUE) demand->queued_ns += waited_ns;
      if (reason == v1::REASON_THROTTLED) demand->throttled_ns += waited_ns;
    }
  }
  for (auto& [key, crowd] : crowds_) {
    for (; crowd.recent.size() > kRecentPeriods; crowd.recent.erase(crowd.recent.begin())) {
      const Demand& demand = crowd.recent.begin()->second;
      crowd.weighted_threads += demand.waiting_ns() * demand.ready_ns() / kPeriodNs;
    }
  }
}

std::string CpuShortage::Cause(const Crowd& crowd) {
  const v1::Thread& thread = *crowd.example;
  const double busy = crowd.BusyThreads();
  const std::string threads = Plural(std::max(std::llround(busy), 1LL), "busy thread");
  if (crowd.total.throttled_ns > crowd.total.queued_ns) {
    return absl::StrCat(" Cgroup ", thread.quota_cgroup(), " has a CPU quota of ", Quota(thread),
                        " for ", threads, ".");
  }
  if (thread.host_cpu_count() == 0) return "";
  if (busy < kCrowding * thread.allowed_cpu_count()) {
    return absl::StrCat(" The host is busy: other programs, or the job's own bursts, have the CPUs",
                        IsConfined(thread) ? ", and affinity allows only " + Affinity(thread) : "",
                        ".");
  }
  if (IsConfined(thread))
    return absl::StrCat(" Their affinity confines ", threads, " to ", Affinity(thread), ".");
  return absl::StrCat(" The job has ", threads, " for the host's ",
                      Plural(thread.host_cpu_count(), "CPU"), ".");
}

std::optional<v1::Finding> CpuShortage::Find(const StepTotals* steps) const {
  const auto worst = std::ranges::max_element(
      crowds_, {}, [](const auto& entry) { return entry.second.total.waiting_ns(); });
  if (worst == crowds_.end() || worst->second.total.waiting_ns() < kShortestWaitingNs)
    return std::nullopt;
  const Demand& total = worst->second.total;
  const double step_ns = steps == nullptr ? 0 : steps->all.mean_ns();
  const double lost_ns = steps == nullptr ? 0 : steps->all.Only(&Slice::lacks_cpu).mean_ns();
  const bool slows_steps = lost_ns > kShareOfSteps * step_ns;
  const bool is_heavy = total.waiting_ns() >= kShareOfReady * total.ready_ns() &&
                        total.waiting_ns() >= 5 * kShortestWaitingNs;
  // With steps that do not suffer, it is a start-up or a background thread, unless a limit is set.
  const v1::Thread& thread = *worst->second.example;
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
                                Share(share, 1), " of the time that they are ready to run.",
                                Cause(worst->second)));
  finding.set_total_ns(
      std::llround(total.waiting_ns() / std::max(worst->second.BusyThreads(), 1.0)));
  if (!slows_steps) return finding;
  absl::StrAppend(finding.mutable_text(), " That is ", Time(lost_ns), " of a mean step of ",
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
