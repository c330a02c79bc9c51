#include "daemon/run_meter.h"

#include <algorithm>

#include "base/clock.h"
#include "base/one_off_work.h"

namespace stepscope {

RunMeter::Worker::Worker(RunMeter* meter)
    : meter_(meter),
      memory_(meter->memory_),
      reported_ns_(ReadClock(CLOCK_THREAD_CPUTIME_ID)),
      reported_one_off_ns_(OneOffWork::ThreadTotalNs()) {}

void RunMeter::Worker::Report() {
  const int64_t now = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  const int64_t one_off_ns = OneOffWork::ThreadTotalNs();
  const std::lock_guard lock(meter_->cpu_mutex_);
  meter_->cpu_.profiler_cpu_ns += now - std::exchange(reported_ns_, now);
  meter_->cpu_.one_off_cpu_ns += one_off_ns - std::exchange(reported_one_off_ns_, one_off_ns);
}

Usage RunMeter::CpuSoFar() {
  const std::lock_guard lock(cpu_mutex_);
  return cpu_;
}

std::optional<v1::Adjustment> RunMeter::Begin(StepSources& steps, int64_t now_ns) {
  const v1::Run& run = settings_.run;
  const v1::RunPosition& position = settings_.position;
  for (int series = 0; series < run.series_size(); ++series) {
    if (std::ranges::count(position.sampled_series(), run.series(series).name()) > 0)
      steps.UseSamplesFor(series);
  }
  hz_ = settings_.collector.event.hz();
  if (hz_ == (position.hz() == 0 ? run.hz() : position.hz())) return std::nullopt;
  v1::Adjustment adjustment;  // To a cap that is new since the restart.
  adjustment.set_time_unix_ns(now_ns + run.unix_offset_ns());
  adjustment.set_hz(hz_);
  return adjustment;
}

std::optional<v1::Adjustment> RunMeter::Govern(Collector& collector, StepSources& steps,
                                               int64_t now_ns) {
  if (!settings_.cpu_budget || now_ns - judged_ns_ < kSecond) return std::nullopt;
  judged_ns_ = now_ns;
  const v1::Run& run = settings_.run;
  Usage usage = CpuSoFar();
  usage.time_ns = now_ns;
  usage.counts = collector.counts();
  usage.profiler_cpu_ns += usage.counts.gpu_polling_cpu_ns;
  if (!governor_) {
    governor_.emplace(*settings_.cpu_budget, settings_.full_hz, hz_, usage);
    return std::nullopt;
  }
  const std::optional<Governor::Change> change = governor_->Judge(usage);
  if (!change) return std::nullopt;

  v1::Adjustment adjustment;
  adjustment.set_time_unix_ns(now_ns + run.unix_offset_ns());
  adjustment.set_cpu_share(change->share);
  adjustment.set_allowed_cpu_share(change->allowed_share);
  Notice notice{.duration_ns = adjustment.time_unix_ns() - run.start_unix_ns(),
                .share = change->share,
                .allowed_share = change->allowed_share};
  if (change->wait_hz != 0) {
    if (!collector.ChangeRate(hz_, change->wait_hz).ok()) return std::nullopt;
    adjustment.set_wait_hz(change->wait_hz);
    notice.code = Notice::Code::kWaitRateChanged;
    notice.count = change->wait_hz;
  } else if (change->hz == 0) {
    steps.UseSamplesFor(change->sampled_series);
    adjustment.set_sampled_series(steps.series().all()[change->sampled_series].name);
    notice.code = Notice::Code::kProbesOverBudget;
    notice.subject = adjustment.sampled_series();
  } else if (collector.ChangeRate(change->hz, governor_->wait_hz()).ok()) {
    adjustment.set_hz(change->hz);
    notice.code = change->hz < hz_ ? Notice::Code::kRateLowered : Notice::Code::kRateRaised;
    notice.count = change->hz;
    hz_ = change->hz;
  } else {
    return std::nullopt;
  }
  collector.output().Add(std::move(notice));
  return adjustment;
}

v1::Cost RunMeter::Cost(const CollectorCounts& counts) {
  peak_bytes_ = std::max(peak_bytes_, memory_bytes());
  v1::Cost cost = settings_.position.summary().cost();
  cost.set_profiler_cpu_ns(cost.profiler_cpu_ns() + CpuSoFar().profiler_cpu_ns +
                           counts.gpu_polling_cpu_ns);
  cost.set_target_overhead_ns(cost.target_overhead_ns() + EstimateTargetOverhead(counts));
  cost.set_target_cpu_ns(cost.target_cpu_ns() + counts.target_cpu_ns);
  cost.set_peak_memory_bytes(std::max(cost.peak_memory_bytes(), peak_bytes_));
  return cost;
}

}  // namespace stepscope
