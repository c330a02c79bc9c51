#ifndef STEPSCOPE_MODEL_THREAD_CLOCK_H_
#define STEPSCOPE_MODEL_THREAD_CLOCK_H_

#include <cstdint>

namespace stepscope {

// A span of one thread's time, split by what the thread was doing.
struct TimeSplit {
  int64_t cpu_ns = 0;
  int64_t run_queue_ns = 0;
  int64_t blocked_ns = 0;

  int64_t wall_ns() const { return cpu_ns + run_queue_ns + blocked_ns; }
  TimeSplit& operator+=(const TimeSplit& other) {
    cpu_ns += other.cpu_ns;
    run_queue_ns += other.run_queue_ns;
    blocked_ns += other.blocked_ns;
    return *this;
  }
  bool operator==(const TimeSplit&) const = default;
};

inline constexpr int64_t kPageBytes = 4096;

// A thread's page faults so far, which wrap around, and its process's memory.
struct MemoryUse {
  uint32_t faults = 0;
  uint32_t major_faults = 0;
  uint32_t resident_pages = 0;
  uint32_t anonymous_pages = 0;  // Private ones, in RAM or in swap.

  bool known() const { return resident_pages != 0; }
  bool operator==(const MemoryUse&) const = default;
};

// A monotonic time, with a thread's running totals then. Only differences of totals have meaning.
// Run-queue time is what the other two leave, so that the three always add up.
struct Moment {
  int64_t time_ns = 0;
  int64_t cpu_ns = 0;
  int64_t blocked_ns = 0;
  MemoryUse memory;

  Moment After(const TimeSplit& span) const {
    return {time_ns + span.wall_ns(), cpu_ns + span.cpu_ns, blocked_ns + span.blocked_ns, memory};
  }
  bool operator==(const Moment&) const = default;
};

// No part is negative, and the parts add up to the time between the two.
TimeSplit Between(const Moment& from, const Moment& to);
// The totals at `time_ns`, clamped to the interval, as if they had grown evenly.
Moment Interpolate(const Moment& from, const Moment& to, int64_t time_ns);
// value * part / whole without overflow; 0 if whole is 0.
int64_t Share(int64_t value, int64_t part, int64_t whole);

}  // namespace stepscope

#endif  // STEPSCOPE_MODEL_THREAD_CLOCK_H_
