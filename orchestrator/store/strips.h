#ifndef STEPSCOPE_ORCHESTRATOR_STORE_STRIPS_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_STRIPS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "proto/stored.pb.h"

namespace stepscope {

// As in Chart.Times.
struct StripTimes {
  int64_t wall_ns = 0;
  int64_t cpu_ns = 0;
  int64_t run_queue_ns = 0;
  int64_t peer_wait_ns = 0;
};

// What a chart needs of a step.
struct StripStep {
  uint64_t index = 0;
  int64_t start_ns = 0;
  StripTimes times;
  bool failed = false;
  bool partial = false;
  int32_t rank = -1;  // Only if it is not the run's.
  std::optional<int64_t> job_index;
  std::optional<int64_t> outer_index;
};

struct PackedStrip {
  int64_t first_index = INT64_MAX;
  int64_t last_index = 0;
  std::string bytes;
};

// A valid batch's steps, by name.
std::map<std::string, PackedStrip> PackStrips(const v1::Batch& batch);

// False if its lists differ in length.
bool VisitStrip(const v1::Strip& strip, absl::FunctionRef<void(const StripStep&)> visit);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_STRIPS_H_
