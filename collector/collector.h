#ifndef STEPSCOPE_COLLECTOR_COLLECTOR_H_
#define STEPSCOPE_COLLECTOR_COLLECTOR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "collector/access/rights.h"
#include "collector/bpf/kernel_probes.h"
#include "collector/counts.h"
#include "collector/observer.h"
#include "collector/observer_context.h"
#include "collector/perf/sampling_event.h"
#include "collector/symbols/raw_events.h"
#include "collector/symbols/symbolizer.h"

namespace stepscope {

struct CollectorOptions {
  int32_t pid = 0;
  RightsPtr rights = AllRights();  // Nothing that these could not see is recorded or read.
  SamplingEvent event;
  double max_overhead = 0.01;     // The share by which watchpoints may slow the job.
  bool follows_new_code = false;  // The observer must hear of each fork, exec and mapping at once.
  // If not zero, the main thread's clock is read at these intervals, for exact windows.
  int64_t window_ns = 0;
  // Keeps CPython's own native frames in stacks that have Python frames, and runtimes' lines.
  bool interpreter_frames = false;
  // Set if the process is held until Start returns: the files that it is then expected to load.
  std::optional<std::vector<std::string>> launch_files;
};

// Records one process and its descendants. It merges the kernel's records into one stream in time
// order, so that each sample meets the mappings of its own moment, and unwinds their stacks. The
// result goes to a Symbolizer, on another thread. Used by one thread at a time.
class Collector {
 public:
  using MakeObserver = std::function<std::unique_ptr<Observer>(const ObserverContext&)>;

  // Returns once sampling has begun and the probes that can be set are set. If `kernel` is an
  // error, it does without BPF and says why.
  static absl::StatusOr<std::unique_ptr<Collector>> Start(
      const absl::StatusOr<std::shared_ptr<KernelProbes>>& kernel, const CollectorOptions& options,
      const MakeObserver& make_observer);
  virtual ~Collector() = default;

  // Makes Poll return when `fd` becomes readable.
  virtual void WakeOn(int fd) = 0;
  // Waits up to 250 ms, and not past `deadline_ns`, and then takes in what has happened. Returns
  // whether a descriptor given to WakeOn was readable.
  virtual bool Poll(int64_t deadline_ns) = 0;
  // Ends every thread's record and removes the probes. Returns the time at which recording stopped.
  // No more is recorded.
  virtual int64_t Finish() = 0;

  // `wait_hz` is at most `hz`. Without BPF, waits always have the rate of CPU samples.
  virtual absl::Status ChangeRate(uint32_t hz, uint32_t wait_hz) = 0;

  // What this way of recording lacks.
  virtual std::vector<Notice> Shortcomings() const = 0;
  virtual CollectorCounts counts() const = 0;
  // For the Symbolizer. Null without BPF.
  virtual KernelNamer kernel_namer() const = 0;
  // The kernel's memory for the run.
  virtual size_t ring_bytes() const = 0;
  // Whether the process has become one that the rights do not cover. It is then no longer recorded.
  virtual bool target_forbidden() const = 0;

  // The events so far. The caller moves them out.
  virtual RawEvents& output() = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_COLLECTOR_H_
