#include "analysis/memory_trend.h"

#include <cmath>
#include <functional>
#include <vector>

#include "base/clock.h"
#include "gtest/gtest.h"

namespace stepscope {
namespace {

// The growth in MB a second of a run of a minute, whose floor in MB is a function of its seconds.
double GrowthOf(const std::function<double(double)>& floor_at) {
  std::vector<MemoryFloor> floors;
  for (int64_t ns = kSecond; ns < 61 * kSecond; ns += kSecond / 4)
    floors.push_back(
        {ns, ns + kSecond / 4, std::llround(1e6 * floor_at(1e-9 * static_cast<double>(ns) - 1))});
  const std::optional<MemoryTrend> trend = FindMemoryTrend(floors, 0, 61 * kSecond, 2 * kSecond);
  return trend ? trend->bytes_per_ns() * 1e3 : 0;
}

TEST(MemoryTrend, IsFoundUnderTemporariesInStairsAndWhenItBeginsLate) {
  EXPECT_NEAR(GrowthOf([](double s) { return 300 + 2 * s; }), 2, 0.01);
  EXPECT_NEAR(GrowthOf([](double s) { return 300 + 2 * s + 100 * std::fmod(s, 3); }), 2, 0.01);
  EXPECT_NEAR(GrowthOf([](double s) { return 300 + 20 * std::floor(s / 10); }), 2, 0.4);
  EXPECT_NEAR(GrowthOf([](double s) { return 300 + 5 * std::max(s - 40, 0.0); }), 5, 0.01);
}

TEST(MemoryTrend, IsNotGrowthThatLevelsOffJumpsRepeatsOrIsTiny) {
  EXPECT_EQ(GrowthOf([](double s) { return 300 + 10 * std::min(s, 30.0); }), 0);
  EXPECT_EQ(GrowthOf([](double s) { return 300 + 10 * std::min(s, 46.0); }), 0);
  EXPECT_EQ(GrowthOf([](double s) { return 800 - 500 * std::exp(-s / 12); }), 0);
  EXPECT_EQ(GrowthOf([](double s) { return s < 35 ? 300 : 900; }), 0);
  EXPECT_EQ(GrowthOf([](double s) { return 300 + 20 * std::fmod(s, 8); }), 0);
  EXPECT_EQ(GrowthOf([](double s) { return 300 + 0.1 * s; }), 0);
}

}  // namespace
}  // namespace stepscope
