#ifndef STEPSCOPE_COLLECTOR_PROBES_OVERHEAD_METER_H_
#define STEPSCOPE_COLLECTOR_PROBES_OVERHEAD_METER_H_

#include <cstdint>

#include "base/clock.h"

namespace stepscope {

// Holds what debug registers cost a process to a share of its time. Pure.
//
// Lost time is a debt, which the passing of time pays off at that share. With a share of 1%:
//
//   0.00 s to 0.40 s   armed; samples show 54 ms lost, and 4 ms are paid off: the debt is 50 ms
//   0.40 s             paused, until 20 ms have been paid off
//   2.40 s             armed again, unless a sample has lately shown that it would cost again
//
// So over any span the process loses at most the share of it, and one burst.
class OverheadMeter {
 public:
  explicit OverheadMeter(double share);

  void OnLost(int64_t time_ns, int64_t lost_ns);
  // The process would have lost this, had the registers been armed.
  void OnSpared(int64_t time_ns, int64_t spared_ns);

  bool Allows(int64_t time_ns) const { return time_ns >= paused_until_ns_; }
  // Whether registers have cost little of late, and would have.
  bool IsCheap(int64_t time_ns) const;
  int64_t burst_ns() const { return burst_ns_; }

 private:
  int64_t DebtAt(int64_t time_ns) const;
  int64_t TimeToEarn(int64_t ns) const;

  double share_;
  int64_t burst_ns_;
  int64_t debt_ns_ = 0;
  int64_t debt_time_ns_ = 0;
  int64_t paused_until_ns_ = 0;
  int64_t costly_until_ns_ = 0;
  int64_t quiet_ns_ = 0;  // How long the cost must stay away. It grows with each quick relapse.
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROBES_OVERHEAD_METER_H_
