#ifndef STEPSCOPE_MODEL_EVENT_H_
#define STEPSCOPE_MODEL_EVENT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/notice.h"
#include "model/reason.h"
#include "model/stack.h"
#include "model/step_labels.h"
#include "model/thread_clock.h"

namespace stepscope {

// What the collector tells the timeline. One thread's events come in time order; different
// threads' events may be a little out of order with each other.

// As the profiler's PID namespace numbers them.
struct ThreadId {
  int32_t pid = 0;
  int32_t tid = 0;
  bool operator==(const ThreadId&) const = default;
};

struct ThreadStart {
  ThreadId thread;
  Moment at;
  std::string name;
  int32_t parent_pid = 0;
  int32_t inner_tid = 0;  // In the thread's own PID namespace.
  int32_t creator_tid = 0;
};

struct ThreadRename {
  ThreadId thread;
  std::string name;
};

// What a thread is allowed. The fields are those of stepscope.v1.Thread.
struct ThreadFacts {
  ThreadId thread;
  std::string allowed_cpus;
  uint32_t allowed_cpu_count = 0;
  uint32_t host_cpu_count = 0;
  uint32_t quota_millicpus = 0;
  std::string quota_cgroup;
  std::optional<int32_t> rank;
  uint32_t world_size = 0;
  std::string job;  // Only with a rank.
  // Its process had a rank from an outer launcher, and has turned out to start ranks itself.
  bool is_launcher = false;

  bool operator==(const ThreadFacts&) const = default;
};

enum class ThreadEndCause : uint8_t { kExit, kDetach };

struct ThreadEnd {
  ThreadId thread;
  Moment at;
  ThreadEndCause cause = ThreadEndCause::kExit;
  int32_t wait_status = 0;  // As from waitpid.
  bool killed_for_memory = false;

  int32_t signal() const { return wait_status & 0x7f; }
  int32_t exit_status() const { return wait_status >> 8 & 0xff; }
  // "exit status 3"; empty unless it has failed.
  std::string failure() const;
};

enum class ThreadState : uint8_t {
  kRunning,
  kPreempted,
  kSleeping,
  kUninterruptible,
  kDisk,
  kStopped,
};

// What a language's runtime was doing on a thread.
struct Activity {
  bool collecting_garbage = false;
  bool waiting_for_gil = false;
  bool holds_gil = false;
  ThreadId gil_holder;  // Zero if it is not known.

  bool operator==(const Activity&) const = default;
};

// A stack on the CPU at one instant, or during one wait off it.
struct Sample {
  ThreadId thread;
  Moment at;  // For a wait, its start.
  ThreadState state = ThreadState::kRunning;
  TimeSplit wait;               // The wait's own length: first blocked, then on the run queue.
  TimeSplit weight;             // The time that the sample stands for.
  bool ongoing = false;         // The wait goes on in a later sample.
  bool stack_borrowed = false;  // From the thread's latest short wait or CPU sample.
  int32_t syscall = -1;
  ThreadId waker;  // Zero unless a recorded thread ended the wait.
  StackPtr stack;  // Never empty.
  Activity activity;
  Reason blocked_on = Reason::kOtherWait;    // By its system call.
  bool yields = false;                       // It is in sched_yield.
  bool awaits_device = false;                // Set with its stack.
  bool throttled = false;                    // A cgroup's quota kept it on the run queue.
  std::shared_ptr<const WaitTarget> target;  // May be null.
  uint32_t gauge_ns = 0;
  uint64_t track = 0;  // Set by the timeline. Zero for the thread itself.

  // The reason for its CPU time or its blocked time.
  Reason reason() const;
  Reason queue_reason() const;
  bool waits_for_clients() const { return target != nullptr && target->for_clients; }

  // An exact sample stands for its own wait. The others share what remains.
  bool exact() const { return state != ThreadState::kRunning && wait == weight; }
  Moment end() const { return at.After(wait); }
};

// The thread's totals, read from outside it.
struct ClockReading {
  ThreadId thread;
  Moment at;
  bool on_cpu = false;
};

// In the order of stepscope.v1.TrackKind.
enum class TrackKind : uint8_t { kThread, kTask, kGreenlet, kFiber };

// Tracks other than threads are numbered from here, above any thread's id.
inline constexpr uint64_t kFirstTrack = 10'000'001;

// A task, greenlet or fiber gets its thread, or gives it up.
struct TrackSwitch {
  ThreadId thread;
  Moment at;
  uint64_t track = 0;
  TrackKind kind = TrackKind::kTask;
  bool resumes = false;
  int64_t ready_ns = INT64_MAX;  // If it resumes: from when it could have run.
  // Otherwise: where it waits, which may be null, and since when no other track can have run.
  StackPtr stack;
  int64_t runs_since_ns = INT64_MAX;
};

// The fields are those of stepscope.v1.WaitingTasks.
struct WaitingTasks {
  struct Group {
    uint32_t task_count = 0;
    std::string task_name;
    std::vector<FramePtr> chain;
    int64_t waiting_ns = 0;
  };

  int32_t pid = 0;
  int64_t time_ns = 0;
  uint32_t task_count = 0;
  std::vector<Group> groups;
};

enum class StepStatus : uint8_t { kOk, kFailed, kUnfinished };

struct StepMark {
  enum class Kind : uint8_t {
    kBegin,
    kEnd,      // Of the thread's innermost open step of this series.
    kArrival,  // Ends a pass of a loop and begins the next.
    kDiscard,  // The innermost open step of this series was none after all.
    kPast,     // The end of a step whose beginning was not marked.
    kExpect,   // Past steps will follow on this thread. It has no series.
    // The innermost open step of this series held an unknown number of passes. It becomes a gap.
    kUncounted,
  };
  ThreadId thread;
  Moment at;
  Kind kind = Kind::kBegin;
  uint32_t series = 0;
  StepStatus status = StepStatus::kOk;  // For kEnd.
  std::string failure;                  // For kFailed.
  bool sampled = false;                 // Inferred, not seen.
  int64_t error_ns = 0;                 // How far off a sampled mark can be.
  bool began_before_attach = false;
  StackPtr scope;  // For kBegin: the step's own function.
  // For the end of a step that is a process.
  std::string command;
  std::optional<int32_t> exit_status;
  // These three label the step that kBegin or kArrival begins.
  std::optional<int64_t> job_index;    // The loop's own counter.
  std::optional<int64_t> outer_index;  // The pass of the loop around it.
  bool may_be_empty = true;            // For kUncounted: no pass was seen in it.
  // Zero for the thread itself. A mark shows that its track runs, unless it is a sampled end, or
  // one that lies no later than the track's suspension.
  uint64_t track = 0;
  TrackKind track_kind = TrackKind::kThread;

  // The rest is for named steps. With a token, kEnd and kDiscard mean the step that began with it.
  uint64_t token = 0;
  bool interleaved = false;  // As coroutines' steps are: it neither holds others nor lies in any.
  bool time_only = false;    // It was marked on another thread, so `at` has no totals.
  int64_t past_wall_ns = 0;
  std::optional<int64_t> past_cpu_ns;
  std::shared_ptr<const StepLabels> labels;  // For an end. May be null.
};

// The fields are those of stepscope.v1.ItemCount.
struct ItemCount {
  std::string counter;
  int32_t tid = 0;
  uint64_t count = 0;
  int64_t first_ns = 0;
  int64_t last_ns = 0;
  bool stopped = false;
  bool missed_items = false;
};

// A series that nobody asked for. The fields are those of stepscope.v1.Series.
struct SeriesFound {
  enum class Kind : uint8_t { kLoop, kProcess, kNamed, kCall };
  uint32_t series = 0;
  std::string name;
  Kind kind = Kind::kLoop;
  std::string flag;
  std::string function;
  std::vector<std::string> runners_up;
  std::string counter;
  bool requests = false;
};

// Marks that belong among earlier events, which are being held back for them.
struct LateMarks {
  std::vector<StepMark> marks;  // In time order for each thread.
};

// No late mark will come for a time before this.
struct Release {
  int64_t time_ns = 0;
};

// Data that is known to be missing.
struct Gap {
  enum class Cause : uint8_t {
    kRingFull,
    kMappingsLost,
    kProbesNotArmed,
    kTooManyThreads,
    kDaemonDown,
    kPassesUnknown,
  };
  Cause cause = Cause::kRingFull;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int32_t pid = 0;  // Zero if any process may be affected.
  uint64_t lost_samples = 0;
  uint64_t lost_other = 0;
  // These two are for kPassesUnknown.
  int32_t tid = 0;
  uint32_t series = 0;
};

// A process gives up the watchpoints of a series, which would slow its copies, or gets them back.
struct WatchPause {
  int32_t pid = 0;
  uint32_t series = 0;
  int64_t time_ns = 0;  // No hit lies within the pause.
  bool begins = true;
};

// The fields of these four are those of the messages in stepscope.v1.
struct MemorySample {
  enum class Fate : uint8_t { kKept, kReleased, kFreed, kCopied };
  ThreadId thread;
  int64_t time_ns = 0;
  Fate fate = Fate::kKept;
  int64_t bytes = 0;
  bool from_allocator = false;
  StackPtr stack;
};

struct MemoryLimit {
  int64_t limit_bytes = 0;
  int64_t available_bytes = 0;
  std::string cgroup;
};

struct MemoryReading {
  int32_t pid = 0;
  int64_t time_ns = 0;
  int64_t span_ns = 0;
  int64_t least_bytes = 0;
  int64_t most_bytes = 0;
  std::optional<MemoryLimit> limit;
};

struct GpuReading {
  enum class Throttle : uint8_t { kNone, kPowerLimit, kTemperature, kHardware };
  uint32_t gpu = 0;
  std::string name;
  int64_t time_ns = 0;
  int64_t span_ns = 0;
  std::vector<int32_t> pids;
  uint32_t other_process_count = 0;
  std::optional<float> utilization;
  std::optional<float> sm_activity;
  std::optional<float> power;
  int64_t memory_used_bytes = 0;
  int64_t memory_total_bytes = 0;
  Throttle throttle = Throttle::kNone;
};

// A piece of the record of what discovery saw. A run's pieces, joined, are the whole record.
struct TraceChunk {
  std::string bytes;  // At most 256 KiB.
};

using Event =
    std::variant<ThreadStart, ThreadRename, ThreadFacts, ThreadEnd, Sample, ClockReading, StepMark,
                 ItemCount, SeriesFound, LateMarks, Release, Gap, WatchPause, Notice, TraceChunk,
                 TrackSwitch, WaitingTasks, MemorySample, MemoryReading, GpuReading>;

}  // namespace stepscope

#endif  // STEPSCOPE_MODEL_EVENT_H_
