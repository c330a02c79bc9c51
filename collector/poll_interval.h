#ifndef STEPSCOPE_COLLECTOR_POLL_INTERVAL_H_
#define STEPSCOPE_COLLECTOR_POLL_INTERVAL_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/clock.h"
#include "collector/bpf/records.h"

namespace stepscope {

// How long the collector may leave its rings unread. It wakes with cold caches, so a record costs
// far less in a large round than in a small one. The kernel wakes it for what cannot wait: new
// Python code or a library that it loads, a ring that fills, and the first task that begins or ends
// after a calm.
class PollInterval {
 public:
  // A library can be unloaded soon after it was sampled, and has to be opened before that.
  static constexpr int64_t kBusyNs = 20 * kMillisecond;
  static constexpr int64_t kCalmNs = 100 * kMillisecond;
  static constexpr int64_t kSteadyNs = 250 * kMillisecond;

  explicit PollInterval(int64_t now_ns) : changed_ns_(now_ns) {}

  // The target has changed, or something in it needs a quick reply.
  void OnChange(int64_t time_ns) { changed_ns_ = time_ns; }
  void OnRecord(uint32_t kind, int64_t time_ns) {
    if (kind == RECORD_PYTHON || kind == RECORD_WATCH) {
      interpreted_ns_ = time_ns;
      if (kind == RECORD_WATCH) CountHit(time_ns);
    } else if (kind == RECORD_PROBE || kind == RECORD_MARK || kind >= RECORD_FOUND) {
      OnChange(time_ns);
    }
  }

  int64_t At(int64_t now_ns) const {
    const int64_t patience_ns =
        interpreted_ns_ > changed_ns_ ? kSettlingNs : int64_t{CALM_AFTER_NS};
    if (now_ns - changed_ns_ <= patience_ns) return kBusyNs;
    return now_ns - std::max(changed_ns_, flurry_ns_) > kSteadyAfterNs ? kSteadyNs : kCalmNs;
  }

 private:
  // A loop's counter and the first of its landmarks are found by reading the live target, which is
  // done within the first few seconds of a phase.
  static constexpr int64_t kSettlingNs = 5 * kSecond;
  // By then a job's start is over, and with it most of what must be read while it is there.
  static constexpr int64_t kSteadyAfterNs = 10 * kSecond;
  // A probe's grant of 256 hits is topped up only between polls. Any 2 * kHitsOfAFlurry in a row
  // hold one whole count.
  static constexpr int kHitsOfAFlurry = 100;

  void CountHit(int64_t time_ns) {
    if (++hits_ % kHitsOfAFlurry != 0) return;
    if (time_ns - std::exchange(counted_ns_, time_ns) < kSteadyNs) flurry_ns_ = time_ns;
  }

  int64_t changed_ns_;
  int64_t interpreted_ns_ = 0;
  int64_t hits_ = 0;
  int64_t counted_ns_ = 0;
  int64_t flurry_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_POLL_INTERVAL_H_
