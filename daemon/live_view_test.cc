#include "daemon/live_view.h"

#include "gtest/gtest.h"

namespace stepscope {
namespace {

StackPtr PythonCalls(const std::vector<std::string>& names) {
  Stack stack;
  for (const std::string& name : names) {
    stack.frames.push_back(std::make_shared<const Frame>(
        Frame{MakeFunction({.name = name, .kind = FunctionKind::kPython})}));
  }
  return std::make_shared<const Stack>(stack);
}

Sample WaitIn(int32_t tid, const std::string& function, int64_t from_ns, int64_t to_ns,
              bool ongoing) {
  const TimeSplit length{.blocked_ns = to_ns - from_ns};
  return {.thread = {1, tid},
          .at = {from_ns},
          .state = ThreadState::kSleeping,
          .wait = length,
          .weight = length,
          .ongoing = ongoing,
          .stack = PythonCalls({"main", function}),
          .blocked_on = Reason::kSleep};
}

v1::FunctionTime TimeIn(const v1::LiveView& view, const std::string& name) {
  const auto found = std::ranges::find(view.functions(), name, &v1::FunctionTime::name);
  return found == view.functions().end() ? v1::FunctionTime() : *found;
}

TEST(LiveViewTest, CountsOnlyWhatLiesInTheWindow) {
  LiveViewBuilder builder(0);
  builder.Add(WaitIn(1, "long_ago", 0, kSecond, false));
  builder.Add(WaitIn(1, "load", kSecond, 7 * kSecond, false));
  builder.Add(Sample{.thread = {1, 1},
                     .at = {8 * kSecond},
                     .weight = {.cpu_ns = kSecond},
                     .stack = PythonCalls({"main", "compute", "compute"})});
  builder.Add(WaitIn(1, "save", 8 * kSecond, 9 * kSecond, true));
  const v1::LiveView view = builder.View(10 * kSecond, "");
  EXPECT_EQ(TimeIn(view, "long_ago").wall_ns(), 0);
  EXPECT_EQ(TimeIn(view, "load").self_wall_ns(), 2 * kSecond);
  EXPECT_EQ(TimeIn(view, "compute").cpu_ns(), kSecond);
  EXPECT_EQ(TimeIn(view, "save").self_wall_ns(), 2 * kSecond);
  EXPECT_EQ(TimeIn(view, "main").wall_ns(), 5 * kSecond);
  EXPECT_EQ(TimeIn(view, "main").self_wall_ns(), 0);
}

TEST(LiveViewTest, AThreadThatNeverRunsKeepsItsPlaceAndAddsFunctionsOnlyIfNoneRuns) {
  LiveViewBuilder builder(0);
  builder.Add(WaitIn(2, "idle", 0, kSecond, true));
  const v1::LiveView view = builder.View(60 * kSecond, "");
  EXPECT_EQ(TimeIn(view, "idle").wall_ns(), 5 * kSecond);
  ASSERT_EQ(view.threads_size(), 1);
  EXPECT_EQ(view.threads(0).place().function(), "idle");
  EXPECT_EQ(view.threads(0).reason(), v1::REASON_SLEEP);
  builder.Add(WaitIn(1, "load", 59 * kSecond, 60 * kSecond, false));
  EXPECT_EQ(TimeIn(builder.View(60 * kSecond, ""), "idle").wall_ns(), 0);
}

}  // namespace
}  // namespace stepscope
