// Stands in for libnvidia-ml.so.1. It has two GPUs, of which the job uses the second, and keeps to
// NVML's documented windows, errors and versions. These make it another:
//
//   -DOLD_DRIVER     it has no GPM, and only the older names of the other functions
//   -DREASONS=0x40   the clocks' event reasons
//   -DSM_PERCENT=15  how many SMs a kernel uses
//   -DSHARED         another process uses the GPU too
//   -DHANGS          reading the utilisation never returns
//   -DINIT_ERROR=18  it cannot start
#include <stdio.h>

#include "device.h"

#ifndef REASONS
#define REASONS 0x1
#endif
#ifndef SM_PERCENT
#define SM_PERCENT 90
#endif
#ifndef INIT_ERROR
#define INIT_ERROR 0
#endif

enum { kUninitialised = 1, kInvalidArgument = 2, kInsufficientSize = 7, kWrongVersion = 25 };
enum { kWindowNs = 250000000, kShortestGpmNs = 100000000 };

static struct Device* device;
static int gpus[2];

static double BusyShare(const int* gpu, long from_ns, long to_ns) {
  long busy_ns = 0;
  for (long slice = from_ns / kSliceNs; gpu == &gpus[1] && slice < to_ns / kSliceNs; ++slice)
    busy_ns += device->busy_ns[slice % kSlices];
  return (double)busy_ns / (double)((to_ns / kSliceNs - from_ns / kSliceNs) * kSliceNs);
}

// It leaves a file behind, so that a test can tell that it has been loaded.
int nvmlInit_v2(void) {
  device = OpenDevice();
  return INIT_ERROR;
}

int nvmlShutdown(void) { return device ? 0 : kUninitialised; }

const char* nvmlErrorString(int code) {
  return code == 18 ? "Driver/library version mismatch" : "Driver Not Loaded";
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 2;
  return device ? 0 : kUninitialised;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, int** gpu) {
  if (index >= 2) return kInvalidArgument;
  *gpu = &gpus[index];
  return 0;
}

int nvmlDeviceGetName(int* gpu, char* name, unsigned length) {
  return snprintf(name, length, "Stand-in GPU") < (int)length ? 0 : kInsufficientSize;
}

struct Process {
  unsigned pid;
  unsigned long long used_bytes;
#ifndef OLD_DRIVER
  unsigned gpu_instance, compute_instance;
#endif
};

#ifdef OLD_DRIVER
#define nvmlDeviceGetComputeRunningProcesses_v2 nvmlDeviceGetComputeRunningProcesses
#define nvmlDeviceGetCurrentClocksEventReasons nvmlDeviceGetCurrentClocksThrottleReasons
#endif

int nvmlDeviceGetComputeRunningProcesses_v2(int* gpu, unsigned* count, struct Process* processes) {
  if (*count < 2) {
    *count = 2;
    return kInsufficientSize;
  }
  *count = 0;
#ifndef SHARED
  if (gpu == &gpus[0])
#endif
    processes[(*count)++] = (struct Process){1};
  if (gpu == &gpus[1] && device->pid) processes[(*count)++] = (struct Process){device->pid};
  return 0;
}

// Of the latest window that is over.
int nvmlDeviceGetUtilizationRates(int* gpu, unsigned* percents) {
#ifdef HANGS
  for (;;) pause();
#endif
  const long end_ns = Now() / kWindowNs * kWindowNs;
  percents[0] = 100 * BusyShare(gpu, end_ns - kWindowNs, end_ns);
  percents[1] = 0;
  return 0;
}

int nvmlDeviceGetMemoryInfo(int* gpu, unsigned long long* total_free_used) {
  total_free_used[0] = 80000000000;
  total_free_used[1] = 50000000000;
  total_free_used[2] = 30000000000;
  return 0;
}

int nvmlDeviceGetPowerUsage(int* gpu, unsigned* milliwatts) {
  *milliwatts = 7000 * SM_PERCENT;
  return 0;
}

int nvmlDeviceGetEnforcedPowerLimit(int* gpu, unsigned* milliwatts) {
  *milliwatts = 700000;
  return 0;
}

int nvmlDeviceGetCurrentClocksEventReasons(int* gpu, unsigned long long* reasons) {
  *reasons = REASONS;
  return 0;
}

#ifndef OLD_DRIVER
struct Sample {
  int* gpu;
  long time_ns;
};

struct Request {
  unsigned version, count;
  struct Sample *earlier, *later;
  struct {
    unsigned id;
    int status;
    double value;
    char* names[3];
  } metrics[210];
};

int nvmlGpmQueryDeviceSupport(int* gpu, unsigned* version_and_answer) {
  version_and_answer[1] = 1;
  return version_and_answer[0] == 1 ? 0 : kWrongVersion;
}

int nvmlGpmSampleAlloc(struct Sample** sample) {
  *sample = calloc(1, sizeof **sample);
  return 0;
}

int nvmlGpmSampleFree(struct Sample* sample) {
  free(sample);
  return 0;
}

int nvmlGpmSampleGet(int* gpu, struct Sample* sample) {
  *sample = (struct Sample){gpu, Now()};
  return 0;
}

int nvmlGpmMetricsGet(struct Request* request) {
  if (request->version != 1) return kWrongVersion;
  const long from_ns = request->earlier->time_ns;
  const long to_ns = request->later->time_ns;
  if (from_ns == 0 || to_ns - from_ns <= kShortestGpmNs) return kInvalidArgument;
  for (unsigned i = 0; i < request->count; ++i) {
    request->metrics[i].status = request->metrics[i].id == 2 ? 0 : kInvalidArgument;
    request->metrics[i].value = SM_PERCENT * BusyShare(request->later->gpu, from_ns, to_ns);
  }
  return 0;
}
#endif
