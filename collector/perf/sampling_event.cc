#include "collector/perf/sampling_event.h"

#include "base/status.h"
#include "collector/perf/perf_open.h"
#include "collector/perf/pfm.h"

namespace stepscope {

absl::StatusOr<SamplingEvent> SamplingEvent::Named(const std::string& name, uint32_t hz) {
  SamplingEvent event;
  event.name_ = name;
  ASSIGN_OR_RETURN(const EncodedEvent encoded, EncodeEvent(name));
  perf_event_attr& attr = event.attr_;
  attr.size = sizeof attr;
  attr.type = encoded.type;
  attr.config = encoded.config[0];
  attr.config1 = encoded.config[1];
  attr.config2 = encoded.config[2];
  attr.exclude_user = encoded.exclude_user;
  attr.exclude_kernel = encoded.exclude_kernel;
  attr.exclude_idle = event.is_clock();
  // task-clock counts only for an event that is bound to a task.
  if (event.is_clock()) attr.config = PERF_COUNT_SW_CPU_CLOCK;
  return event.AtRate(hz);
}

SamplingEvent SamplingEvent::AtRate(uint32_t hz) const {
  SamplingEvent event = *this;
  event.hz_ = hz;
  if (is_clock()) {
    event.attr_.sample_period = event.interval_ns();
  } else {
    event.attr_.freq = 1;
    event.attr_.sample_freq = hz;
  }
  return event;
}

bool SamplingEvent::is_clock() const {
  return attr_.type == PERF_TYPE_SOFTWARE &&
         (attr_.config == PERF_COUNT_SW_CPU_CLOCK || attr_.config == PERF_COUNT_SW_TASK_CLOCK);
}

absl::StatusOr<UniqueFd> SamplingEvent::OpenOn(int cpu) const {
  UniqueFd event = OpenPerfEvent(attr_, /*tid=*/-1, cpu);
  if (event.valid()) return event;
  return OpenError();
}

absl::Status SamplingEvent::OpenError() const {
  if (errno == ENOENT || errno == EOPNOTSUPP || errno == ENODEV) {
    return absl::UnimplementedError(
        absl::StrCat("this machine cannot sample '", name_,
                     "': it has no such hardware counter, as is usual in a virtual machine; leave "
                     "out --event to use cpu-clock"));
  }
  const bool denied = errno == EACCES || errno == EPERM;
  return WithRemedy(ErrnoError("cannot open the perf event '", name_, "' at ", hz_, " Hz"),
                    denied ? "run stepscope as root (sudo), or see stepscope doctor"
                           : "try another --event, or an --hz below the sysctl "
                             "kernel.perf_event_max_sample_rate");
}

}  // namespace stepscope
