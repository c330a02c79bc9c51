#include "steps/discovery/first_passes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "base/clock.h"

namespace stepscope {
namespace {

// Samples 10 ms apart show two passes of 20 ms. Then a landmark times four, and the last has a
// number. Returns the numbers of all passes, with -1 for any other mark.
std::vector<int64_t> NumbersAfterMending(int64_t last_number, int64_t quickest_ms) {
  std::vector<StepMark> marks;
  int64_t time_ns = kSecond;
  for (const int64_t ms : std::to_array<int64_t>({20, 20, 20, quickest_ms, 20, 20})) {
    const bool is_sampled = marks.size() < 2;
    marks.push_back({.at = {.time_ns = time_ns, .cpu_ns = time_ns},
                     .kind = StepMark::Kind::kArrival,
                     .sampled = is_sampled,
                     .error_ns = is_sampled ? 5 * kMillisecond : 0});
    time_ns += ms * kMillisecond;
  }
  marks.back().job_index = last_number;
  DoubtFirstPasses(marks, /*first_number=*/0, /*stride=*/1);
  NumberEarlierPasses(marks, /*stride=*/1, /*spans_runs=*/true);
  CountFirstPasses(marks, /*first_number=*/0, /*stride=*/1, 15 * kMillisecond);
  std::vector<int64_t> numbers;
  numbers.reserve(marks.size());
  for (const StepMark& mark : marks) numbers.push_back(mark.job_index.value_or(-1));
  return numbers;
}

TEST(FirstPassesTest, OneThatFellBetweenTwoSamplesIsRestored) {
  EXPECT_THAT(NumbersAfterMending(6, 11), testing::ElementsAre(0, 1, 2, 3, 4, 5, 6));
}

TEST(FirstPassesTest, NoneIsAddedIfAllWereSeen) {
  EXPECT_THAT(NumbersAfterMending(5, 11), testing::ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(FirstPassesTest, NoneIsAddedToAJobThatCountsFromOneAndIsSlowerThanTheSamples) {
  EXPECT_THAT(NumbersAfterMending(6, 16), testing::ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(FirstPassesTest, NoneIsAddedToAResumedJob) {
  EXPECT_THAT(NumbersAfterMending(15, 11), testing::ElementsAre(10, 11, 12, 13, 14, 15));
}

}  // namespace
}  // namespace stepscope
