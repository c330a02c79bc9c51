#ifndef STEPSCOPE_PROFILE_THREAD_HISTORY_H_
#define STEPSCOPE_PROFILE_THREAD_HISTORY_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "profile/code_paths.h"
#include "proto/batch.h"

namespace stepscope {

using ThreadInfo = std::shared_ptr<const v1::Thread>;
using SharedText = std::shared_ptr<const std::string>;

// What a thread did between two times. Of a sampled one, `weight_ns` is the time that it stands
// for.
struct ThreadSpan {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t weight_ns = 0;
  PathId path = 0;
  v1::Reason reason = v1::REASON_UNSPECIFIED;
  int32_t awaited_tid = 0;  // Its waker, or the GIL's holder.
  bool on_cpu = false;      // It was seen at `end_ns`.
  bool ongoing = false;
  bool merged = false;  // It stands for many, and overlaps its neighbours.
  SharedText target;
  uint32_t gauge_ns = 0;
  uint64_t track = 0;  // The task that had the thread, if any.

  // The part of its weight between two times.
  double WeightIn(int64_t from_ns, int64_t to_ns) const;
};

// The recent past of every thread. Times are Unix times.
class ThreadHistory {
 public:
  void Add(const v1::Batch& batch, CodePaths::Reader& stacks);
  // Drops what ended before the time, and merges the older spans of a thread that has too many.
  void KeepFrom(int64_t time_ns);

  // Those that overlap the two times, in order.
  void ForEachSpan(int32_t tid, int64_t from_ns, int64_t to_ns,
                   absl::FunctionRef<void(const ThreadSpan&)> visit) const;
  // Those of a track: its share of its thread's, and then its suspensions.
  void ForEachSpan(const TrackKey& track, int64_t from_ns, int64_t to_ns,
                   absl::FunctionRef<void(const ThreadSpan&)> visit) const;
  // Null for a thread that is unknown or long gone.
  ThreadInfo InfoOf(int32_t tid) const;
  // The thread that has started or forked one, if it is known.
  ThreadInfo CreatorOf(const v1::Thread& thread) const;
  // Some of those that have worked on a CPU in the time that is kept, the latest first.
  const std::deque<int32_t>& working_tids() const { return working_tids_; }
  // The child of `pid` that ended closest to the time, or zero if none ended then.
  int32_t ChildThatEndedAt(int32_t pid, int64_t time_ns) const;
  size_t ProcessesStarted(int64_t from_ns, int64_t to_ns) const;

 private:
  struct Thread {
    ThreadInfo info;
    std::deque<ThreadSpan> spans;  // By their ends.
  };

  void AddThread(const v1::Thread& thread, const v1::Run& run);
  void AddSuspension(const v1::Sample& suspension, int64_t time_ns, PathId path);
  static void AddSample(const v1::Sample& sample, int64_t time_ns, PathId path, Thread& thread);

  std::map<int32_t, Thread> threads_;
  std::map<TrackKey, std::vector<ThreadSpan>> suspensions_;
  std::deque<int32_t> working_tids_;
  std::multimap<int64_t, int32_t> process_ends_;
  std::multimap<int64_t, int32_t> process_starts_;
};

// As the sample gives it, or else as its state suggests.
v1::Reason ReasonOf(const v1::Sample& sample);
// The reason for its run_queue_ns.
v1::Reason QueueReasonOf(const v1::Sample& sample);

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_THREAD_HISTORY_H_
