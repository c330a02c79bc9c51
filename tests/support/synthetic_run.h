#ifndef STEPSCOPE_TESTS_SUPPORT_SYNTHETIC_RUN_H_
#define STEPSCOPE_TESTS_SUPPORT_SYNTHETIC_RUN_H_

#include <cstdint>
#include <random>
#include <string>

#include "proto/events.pb.h"

namespace stepscope {

// Makes up the batches of a training loop, for loads that no real job on a test machine could give.
// Its steps, named "step", take 10 to 12 ms; every 10th takes 60 ms more, in function_0, and every
// 25th fails. The same id gives the same run.
class SyntheticRun {
 public:
  struct Options {
    std::string job;
    int rank = -1;
    int functions = 20;  // In each step.
    // Each seven steps lie in one named "epoch", which begins with the first and arrives after the
    // last.
    bool nested = false;
    // For each step. They add up to its time.
    int samples = 1;
  };
  static constexpr int64_t kStartNs = 1'798'000'000'000'000'000;

  SyntheticRun(const std::string& id, Options options);
  v1::Batch Next(int steps);

 private:
  void AddTables(v1::Batch& batch) const;
  void AddStep(v1::Batch& batch);

  const Options options_;
  v1::Run run_;
  std::mt19937_64 random_;
  uint64_t sequence_ = 0;
  uint64_t index_ = 0;
  int64_t now_ns_ = kStartNs;
  int64_t epoch_start_ns_ = kStartNs;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TESTS_SUPPORT_SYNTHETIC_RUN_H_
