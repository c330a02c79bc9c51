#ifndef STEPSCOPE_COLLECTOR_SYMBOLS_DEVICE_WAITS_H_
#define STEPSCOPE_COLLECTOR_SYMBOLS_DEVICE_WAITS_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "model/event.h"

namespace stepscope {

// Notes whether a stack is in a GPU's driver, and in what kind of call. The driver is known by its
// module, since it is stripped. The call is known by the outermost frame with the name of one:
//
//   _local_scalar_dense_cuda   libtorch_cuda.so
//   cudaMemcpyAsync            libcudart-f7fdd8d7.so, or linked into the program       <- a copy
//   2 frames without names     the same
//   12 frames without names    libcuda.so.1                                            <- the
//   driver clock_gettime              libc.so.6
void LabelDeviceCall(Stack& stack);

// Tells which samples in a driver are waits. A synchronisation or a blocking copy always is. A
// launch or an asynchronous copy takes microseconds as a rule, so it is a wait only if the thread
// sleeps, yields, spins or stays there, or is in a function of the driver that has been seen to
// wait.
class DeviceWaits {
 public:
  // Takes each thread's samples in order, with their stacks.
  bool IsWait(const Sample& sample);

 private:
  struct Stay {
    uint64_t leaf = 0;
    int64_t samples_at_leaf = 0;
    uint64_t caller = 0;
    int64_t samples_in_call = 0;
  };

  absl::flat_hash_map<uint64_t, int64_t> sightings_in_waits_;  // By function.
  int64_t sighting_count_ = 0;
  absl::flat_hash_map<int32_t, Stay> stays_;  // Of the threads that are in a driver.
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_SYMBOLS_DEVICE_WAITS_H_
