#include "collector/unwind/odd_frames_for_test.h"

#include <alloca.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#define FRAME __attribute__((noinline))

namespace stepscope {
namespace {

volatile int sink;

int Compare(const void* a, const void* b) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return *static_cast<const int*>(a) - *static_cast<const int*>(b);
}

FRAME void Library(int round) {
  int numbers[32];
  for (int i = 0; i < 32; ++i) numbers[i] = (i * 37 + round) % 41;
  std::qsort(numbers, 32, sizeof(int), Compare);
  char text[64];
  sink = std::snprintf(text, sizeof text, "%f %d", round / 7.0, numbers[3]);
}

FRAME void Realigned(int round) {
  alignas(256) volatile char aligned[256];
  auto* dynamic = static_cast<volatile char*>(alloca(16 + round % 200));
  aligned[0] = 1;
  dynamic[0] = 1;
  Library(round);
  sink = aligned[0] + dynamic[0];
}

void Handler(int) {
  for (int i = 0; i < 2000; ++i) sink = i;
}

FRAME void Descend(int depth, int round) {
  if (depth > 0) {
    Descend(depth - 1, round);
  } else if (round % 3 == 0) {
    std::raise(SIGUSR1);
  } else {
    Realigned(round);
  }
  sink = depth;
}

}  // namespace

void RunUnderOddFrames(int round) {
  if (round == 0) std::signal(SIGUSR1, Handler);
  Descend(round % 23, round);
}

}  // namespace stepscope
