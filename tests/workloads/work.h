#ifndef STEPSCOPE_TESTS_WORKLOADS_WORK_H_
#define STEPSCOPE_TESTS_WORKLOADS_WORK_H_

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>

// Keeps a function whole: neither inlined, cloned nor merged with its twin.
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

// A write to this after a call keeps the call from becoming a tail call.
inline volatile uint64_t sink;

inline int64_t Now(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

static inline FRAME void Burn(int ms) {
  const int64_t end = Now(CLOCK_THREAD_CPUTIME_ID) + int64_t{ms} * 1'000'000;
  while (Now(CLOCK_THREAD_CPUTIME_ID) < end) {
    for (int i = 0; i < 20000; ++i) sink = sink * 31 + i;
  }
}

// An interrupted sleep means that something disturbed the process.
static inline FRAME void Nap(int ms) {
  const timespec time{ms / 1000, ms % 1000 * 1'000'000L};
  if (nanosleep(&time, nullptr) != 0) std::abort();
}

inline void Announce(const char* line) {
  std::puts(line);
  std::fflush(stdout);
}

#endif  // STEPSCOPE_TESTS_WORKLOADS_WORK_H_
