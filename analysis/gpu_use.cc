#include "analysis/gpu_use.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/explanation.h"
#include "render/explanations.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

constexpr size_t kMaxReadGpus = 64;
constexpr size_t kMaxSynchronisingPaths = 4096;
// A reading of utilisation reaches back up to this far.
constexpr int64_t kLongestDriverWindowNs = kSecond;
// Readings are coarser than most steps, so they speak only of several, and of several seconds.
constexpr double kShortestGpuStretchNs = 2 * kSecond;
constexpr double kFewestGpuSteps = 5;

constexpr double kIdleShare = 0.3;
constexpr double kBusyUtilization = 0.9;
constexpr double kBusySmActivity = 0.6;
// A collective that waits for other ranks keeps a kernel running, on about 15% of the SMs.
constexpr double kWaitingSmActivity = 0.25;
constexpr double kWaitingPower = 0.5;
constexpr double kThrottledShare = 0.1;

}  // namespace

void GpuUse::Readings::Append(const Readings& later) {
  end_ns = later.end_ns;
  read_ns += later.read_ns;
  for (const auto mean : {&Readings::utilization, &Readings::sm_activity, &Readings::power}) {
    (this->*mean).sum += (later.*mean).sum;
    (this->*mean).known_ns += (later.*mean).known_ns;
  }
  for (size_t i = 0; i < throttled_ns.size(); ++i) throttled_ns[i] += later.throttled_ns[i];
  is_shared |= later.is_shared;
}

void GpuUse::Add(const v1::Batch& batch, CodePaths::Reader& stacks) {
  for (const v1::Sample& sample : batch.samples()) {
    if (sample.device_call() != v1::DEVICE_CALL_SYNCHRONIZE &&
        sample.device_call() != v1::DEVICE_CALL_COPY)
      continue;
    if (synchronising_paths_.size() >= kMaxSynchronisingPaths) synchronising_paths_.clear();
    synchronising_paths_.insert(stacks.PathOf(sample.stack()));
  }
  for (const v1::GpuReading& reading : batch.gpu_readings()) {
    if (gpus_.size() >= kMaxReadGpus && !gpus_.contains(reading.gpu())) continue;
    const int64_t end_ns = batch.run().start_unix_ns() + reading.offset_ns();
    const auto span_ns = static_cast<double>(reading.span_ns());
    const auto mean = [&](bool is_known, float share) {
      return is_known ? Mean{share * span_ns, span_ns} : Mean();
    };
    Readings one{.start_ns = end_ns - std::max(reading.span_ns(), kLongestDriverWindowNs),
                 .end_ns = end_ns,
                 .read_ns = span_ns,
                 .utilization = mean(reading.has_utilization(), reading.utilization()),
                 .sm_activity = mean(reading.has_sm_activity(), reading.sm_activity()),
                 .power = mean(reading.has_power(), reading.power()),
                 .is_shared = reading.other_process_count() > 0 || reading.pids_size() > 1};
    if (v1::GpuReading::Throttle_IsValid(reading.throttle()))
      one.throttled_ns[reading.throttle()] = span_ns;
    Gpu& gpu = gpus_[reading.gpu()];
    gpu.pids.assign(reading.pids().begin(), reading.pids().end());
    gpu.readings.Add(one);
  }
}

bool GpuUse::Synchronises(const TimeBreakdown& time, const CodeSite& line,
                          const CodePaths& paths) const {
  const TimeBreakdown waits = time.Only([&](const TimeUse& use) {
    return use.own.reason == v1::REASON_DEVICE &&
           std::ranges::any_of(paths.Sites(use.own.path), [&](const CodeSite& site) {
             return site.function == line.function && site.line == line.line;
           });
  });
  const auto synchronises = [this](const TimeUse& use) {
    return synchronising_paths_.contains(use.own.path);
  };
  return waits.Only(synchronises).total_ns() > waits.total_ns() / 2;
}

std::vector<GpuUse::Use> GpuUse::UsesDuring(const SteadySteps& steps, int32_t pid) const {
  std::vector<Use> uses;
  for (const auto& [index, gpu] : gpus_) {
    if (!gpu.pids.empty() && std::ranges::count(gpu.pids, pid) == 0) continue;
    Use use;
    use.gpu = index;
    for (const Readings& readings : gpu.readings.buckets()) {
      if (readings.start_ns >= steps.start_ns && readings.end_ns <= steps.end_ns)
        use.Append(readings);
    }
    if (use.read_ns >= kShortestGpuStretchNs) uses.push_back(use);
  }
  return uses;
}

std::vector<v1::Finding> GpuUse::Find(const StepTotals& totals, int32_t pid, bool has_ranks,
                                      v1::Finding* device_wait, const CodePaths& paths) const {
  const std::vector<Use> uses = UsesDuring(totals.steady, pid);
  if (uses.empty() || totals.steady.time.step_count() < kFewestGpuSteps) return {};
  // A rank often has a context on a GPU that it does not compute on.
  const Use& busiest =
      *std::ranges::max_element(uses, {}, [](const Use& use) { return use.utilization.value(); });
  if (device_wait != nullptr) JudgeWait(busiest, has_ranks, device_wait);
  std::vector<v1::Finding> found;
  if (auto idle = FindIdle(busiest, totals, paths)) found.push_back(*std::move(idle));
  for (const Use& use : uses) {
    if (auto throttling = FindThrottling(use)) found.push_back(*std::move(throttling));
  }
  return found;
}

void GpuUse::JudgeWait(const Use& use, bool has_ranks, v1::Finding* wait) {
  const bool has_sm_activity = use.sm_activity.known_ns > 0;
  const std::string sms = absl::StrCat(Share(use.sm_activity.value(), 1), " of its SMs busy");
  if (has_sm_activity && use.sm_activity.value() >= kBusySmActivity &&
      use.utilization.value() >= kBusyUtilization && !use.is_shared) {
    wait->set_kind(v1::Finding::KIND_GPU_BOUND);
    wait->set_text(absl::StrCat("The steps are GPU-bound: GPU ", use.gpu, " has ", sms,
                                ", and no other process uses it. ", wait->text()));
    wait->set_advice(
        "Use a GPU profiler, such as Nsight Systems or torch.profiler, to see which kernels take "
        "the time.");
    return;
  }
  if (use.utilization.known_ns == 0) return;
  absl::StrAppend(wait->mutable_text(), " GPU ", use.gpu, " runs a kernel for ",
                  Share(use.utilization.value(), 1), " of the time",
                  has_sm_activity ? ", with " + sms : "", ".",
                  use.is_shared ? " Other processes use it too." : "");
  if (has_ranks && use.utilization.value() >= kBusyUtilization && has_sm_activity &&
      use.sm_activity.value() <= kWaitingSmActivity && use.power.known_ns > 0 &&
      use.power.value() <= kWaitingPower) {
    *wait->mutable_text() += " It is probably waiting for other ranks.";
    wait->set_advice(
        "Look for a rank that is slower than the others, or a slow link between them.");
  }
}

std::optional<v1::Finding> GpuUse::FindIdle(const Use& use, const StepTotals& totals,
                                            const CodePaths& paths) {
  const double idle_share = 1 - use.utilization.value();
  if (use.utilization.known_ns < kShortestGpuStretchNs || idle_share < kIdleShare)
    return std::nullopt;
  const auto length_ns = static_cast<double>(totals.steady.end_ns - totals.steady.start_ns);
  const TimeBreakdown host = totals.steady.time.WithoutQueueing().Only(
      [](const TimeUse& one) { return one.own.reason != v1::REASON_DEVICE; });
  const Explanation explanation = Explain(host, TimeBreakdown(), paths);
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_GPU_IDLE);
  finding.set_id("gpu/idle");
  finding.set_step_count(std::llround(host.step_count()));
  finding.set_typical_ns(std::llround(totals.steady.time.mean_ns()));
  finding.set_total_ns(std::llround(idle_share * length_ns));
  finding.set_text(absl::StrCat("GPU ", use.gpu, " is idle for ", Share(idle_share, 1),
                                " of the time, over ", Plural(finding.step_count(), "step"), "."));
  AddExplanation(explanation, paths, &finding, " Mostly, the host");
  finding.set_advice(
      "Prepare the next step's data in the background, or give the GPU more work in each call, "
      "such as a larger batch.");
  return finding;
}

std::optional<v1::Finding> GpuUse::FindThrottling(const Use& use) {
  constexpr std::pair<const char*, const char*> kWords[] = {
      {},
      {"its power limit",
       "That is usual under full load. nvidia-smi -q -d POWER shows whether the limit can be "
       "raised."},
      {"its temperature", "Check the cooling of that node, or move the job to another."},
      {"a hardware slowdown",
       "Check the power supply and cooling of that node, or move the job to another."}};
  const double throttled_ns = use.read_ns - use.throttled_ns[v1::GpuReading::THROTTLE_NONE];
  if (throttled_ns < kThrottledShare * use.read_ns) return std::nullopt;
  const auto& [cause, advice] =
      kWords[std::max_element(use.throttled_ns.begin() + 1, use.throttled_ns.end()) -
             use.throttled_ns.begin()];
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_GPU_THROTTLED);
  finding.set_id(absl::StrCat("gpu/throttled/", use.gpu));
  finding.set_text(absl::StrCat("GPU ", use.gpu, " was throttled by ", cause, " for about ",
                                Time(throttled_ns), " of ", Time(use.read_ns),
                                ". How much that slowed the steps is not known."));
  finding.set_advice(advice);
  return finding;
}

}  // namespace stepscope
