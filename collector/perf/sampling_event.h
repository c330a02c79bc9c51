#ifndef STEPSCOPE_COLLECTOR_PERF_SAMPLING_EVENT_H_
#define STEPSCOPE_COLLECTOR_PERF_SAMPLING_EVENT_H_

#include <linux/perf_event.h>

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/file.h"

namespace stepscope {

// The perf event that triggers CPU samples, and its rate.
class SamplingEvent {
 public:
  // `name` is any that libpfm4 knows: "cpu-clock", "cycles", "page-faults", "RETIRED_UOPS".
  static absl::StatusOr<SamplingEvent> Named(const std::string& name, uint32_t hz);

  // Opens the event for all tasks on one CPU. It costs one descriptor however many threads run.
  absl::StatusOr<UniqueFd> OpenOn(int cpu) const;

  // Explains errno after an open has failed.
  absl::Status OpenError() const;
  SamplingEvent AtRate(uint32_t hz) const;

  const std::string& name() const { return name_; }
  uint32_t hz() const { return hz_; }
  int64_t interval_ns() const { return kSecond / hz_; }
  const perf_event_attr& attr() const { return attr_; }
  // Whether samples come at even intervals of CPU time.
  bool is_clock() const;

 private:
  std::string name_;
  uint32_t hz_ = 1;
  perf_event_attr attr_{};
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PERF_SAMPLING_EVENT_H_
