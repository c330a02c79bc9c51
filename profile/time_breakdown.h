#ifndef STEPSCOPE_PROFILE_TIME_BREAKDOWN_H_
#define STEPSCOPE_PROFILE_TIME_BREAKDOWN_H_

#include <compare>
#include <cstddef>
#include <map>

#include "profile/code_paths.h"
#include "profile/reasons.h"
#include "profile/thread_history.h"
#include "proto/findings.pb.h"

namespace stepscope {

struct ThreadActivity {
  PathId path = 0;
  v1::Reason reason = v1::REASON_UNSPECIFIED;

  auto operator<=>(const ThreadActivity&) const = default;
};

// One way in which a step's time passes.
struct TimeUse {
  ThreadActivity own;
  // What the thread at the end of a chain of waits did meanwhile. No reason if that is unknown.
  ThreadActivity cause;
  // It is a wait that another rank may be behind, and no work of this one is.
  bool for_peer = false;
  // The time was counted, but no sample shows where it went.
  bool is_unsampled = false;

  bool has_cause() const { return cause.reason != v1::REASON_UNSPECIFIED; }
  // It waits for a thread that is getting something done.
  bool awaits_progress() const {
    return has_cause() && (!MayBeIdle(cause.reason) || cause.reason == v1::REASON_SOCKET);
  }
  // The step's thread, or the one that it waits for, lacks only a CPU.
  bool lacks_cpu() const;
  // One of the two is computing, so the time depends on the CPU's speed.
  bool computes() const { return IsWork(own.reason) || IsWork(cause.reason); }
  auto operator<=>(const TimeUse&) const = default;
};

// A thread that was seen doing something, and the file that it waited on.
struct ThreadExample {
  ThreadInfo thread;
  SharedText target;
};

// The time of some steps, by use. Past a limit, the smallest uses keep only their reasons.
class TimeBreakdown {
 public:
  struct Entry {
    double ns = 0;
    // The largest single part of it, and who was seen in that.
    double largest_ns = 0;
    ThreadExample own;
    ThreadExample cause;
  };

  TimeBreakdown() = default;
  explicit TimeBreakdown(double step_count) : step_count_(step_count) {}

  void Add(const TimeUse& use, const Entry& entry);
  // Adds another's steps, each counted `weight` times and with its times multiplied by `scale`.
  void Add(const TimeBreakdown& other, double weight = 1, double scale = 1);
  // The uses for which `keep` holds, over the same steps.
  TimeBreakdown Only(absl::FunctionRef<bool(const TimeUse&)> keep) const;
  TimeBreakdown WithoutQueueing() const {
    return Only([](const TimeUse& use) { return !use.lacks_cpu(); });
  }
  void ShrinkTo(size_t uses);
  // Most steps that are shorter than the sampling interval have no sample. This divides their time
  // as that of the sampled steps of `like` is divided, CPU time and waits apart.
  void FillUnsampled(const TimeBreakdown& like);
  // The same times, spread over another number of steps.
  TimeBreakdown Over(double step_count) const;

  const std::map<TimeUse, Entry>& entries() const { return entries_; }
  double step_count() const { return step_count_; }
  double PerStep(double ns) const { return step_count_ > 0 ? ns / step_count_ : 0; }
  double total_ns() const;
  double mean_ns() const { return PerStep(total_ns()); }

 private:
  std::map<TimeUse, Entry> entries_;
  double step_count_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_TIME_BREAKDOWN_H_
