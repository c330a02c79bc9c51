// Stands in for libcuda.so.1, and is stripped like it. The runtime calls it through a table, so
// none of its frames has a name. Its waits spin, yield or sleep, as the real one's do.
#include <poll.h>
#include <pthread.h>
#include <sched.h>

#include "device.h"

#define KEEP_FRAME() __asm__ volatile("")

enum { kQueueNs = 150000000 };
static struct Device* device;

// The thread that every CUDA process has, idle on a device file.
static void* HandleEvents(void* unused) {
  struct pollfd nothing = {open("/dev/null", O_RDONLY), POLLPRI, 0};
  for (;;) poll(&nothing, 1, 100);
  return unused;
}

// Enough arithmetic that no one could tell it for a spin by its instructions.
__attribute__((noinline)) static void Churn(void) {
  static volatile unsigned long state = 1;
  for (int i = 0; i < 5000; ++i) state = state * 6364136223846793005UL + 1;
}

__attribute__((noinline)) static void Drain(void) {
  while (Now() < device->busy_until_ns) {
    if (getenv("STAND_IN_BLOCKING_SYNC")) {
      poll(0, 0, 2);
    } else {
      Churn();
    }
  }
}

__attribute__((noinline)) static void Copy(long unused) {
  Drain();
  KEEP_FRAME();
}

__attribute__((noinline)) static void Launch(long kernel_ns) {
  while (device->busy_until_ns - Now() > kQueueNs) sched_yield();
  Churn();
  const long now_ns = Now();
  long at_ns = device->busy_until_ns > now_ns ? device->busy_until_ns : now_ns;
  device->busy_until_ns = at_ns + kernel_ns;
  while (kernel_ns > 0) {
    const long room_ns = kSliceNs - at_ns % kSliceNs;
    const long part_ns = kernel_ns < room_ns ? kernel_ns : room_ns;
    device->busy_ns[at_ns / kSliceNs % kSlices] += part_ns;
    at_ns += part_ns;
    kernel_ns -= part_ns;
  }
}

void* cuGetExportTable(void) {
  static void (*const table[])(long) = {Launch, Copy};
  device = OpenDevice();
  device->pid = getpid();
  pthread_t thread;
  pthread_create(&thread, 0, HandleEvents, 0);
  return (void*)table;
}
