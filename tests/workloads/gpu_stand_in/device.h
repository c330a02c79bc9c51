// A pretended GPU, in the file that $STAND_IN_GPU names. It runs kernels one after another. The
// stand-ins for the driver and for NVML share it.
#ifndef STEPSCOPE_TESTS_WORKLOADS_GPU_STAND_IN_DEVICE_H_
#define STEPSCOPE_TESTS_WORKLOADS_GPU_STAND_IN_DEVICE_H_

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { kSliceNs = 10000000, kSlices = 4096 };

struct Device {
  volatile long pid;
  volatile long busy_until_ns;
  volatile long busy_ns[kSlices];  // In each slice of time.
};

static inline long Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

static inline struct Device* OpenDevice(void) {
  const int file = open(getenv("STAND_IN_GPU"), O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, sizeof(struct Device)) != 0) abort();
  struct Device* device = mmap(0, sizeof *device, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  return device;
}

#endif  // STEPSCOPE_TESTS_WORKLOADS_GPU_STAND_IN_DEVICE_H_
