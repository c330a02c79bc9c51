#include <algorithm>
#include <sstream>

#include "tests/live/findings_test.h"

namespace stepscope {
namespace {

// The steps of counters.py are faster than the samples, so only a loop's counter gets them right.
class CountersTest : public FindingsTest {
 protected:
  struct Head {
    int64_t number = 0;
    int64_t before_ns = 0;
    int64_t after_ns = 0;
  };

  static constexpr size_t kPasses = 150;  // As in counters.py.

  void ExpectEachPass(const v1::Report& report) {
    std::vector<std::vector<Head>> loops;
    std::istringstream lines(output_);
    for (Head head; lines >> head.number >> head.before_ns >> head.after_ns;) {
      if (loops.empty() || loops.back().size() == kPasses) loops.emplace_back();
      loops.back().push_back(head);
    }
    ASSERT_EQ(report.run().series_size(), loops.size() + 1) << errors_;
    for (size_t i = 0; i < loops.size(); ++i) {
      // The first series is that of time windows.
      ExpectLoop(report, report.run().series(static_cast<int>(i) + 1).name(), loops[i]);
    }
  }

  static void ExpectLoop(const v1::Report& report, const std::string& series,
                         const std::vector<Head>& heads) {
    SCOPED_TRACE(series);
    const std::vector<v1::Step> steps = StepsNamed(report, series);
    ASSERT_GT(steps.size(), kPasses / 2);
    ASSERT_LE(steps.size(), kPasses);
    // A counter does not always say where it will end, so the passes after the last sample can be
    // a gap. Samples are taken by CPU, and can miss a thread for long if it shares one.
    for (size_t i = steps.size(); i < kPasses; ++i) {
      EXPECT_TRUE(std::ranges::any_of(report.gaps(), [&](const v1::Gap& gap) {
        return gap.series() == series && gap.start_unix_ns() <= heads[i].after_ns + 10'000'000 &&
               heads[i].before_ns <= gap.end_unix_ns() + 10'000'000;
      })) << i;
    }
    for (size_t i = 0; i < steps.size(); ++i) {
      ASSERT_EQ(steps[i].job_index(), heads[i].number);
      // The job reads its clock on both sides of the head.
      const int64_t error_ns = steps[i].boundary_error_ns() + 50'000;
      EXPECT_GE(steps[i].start_unix_ns(), heads[i].before_ns - error_ns) << i;
      EXPECT_LE(steps[i].start_unix_ns(), heads[i].after_ns + error_ns) << i;
    }
  }
};

class EachCountersTest : public CountersTest, public testing::WithParamInterface<Python> {
 protected:
  static Words Loops() {
    return {GetParam().path, Workload("counters.py"), "over_range",
            "over_list",     "over_enumerate",        "over_zip",
            "in_while",      "in_while_true",         "resumed",
            "from_keyword",  "counting_down",         "in_attribute"};
  }
};
ON_PYTHONS(EachCountersTest, OneOfEach(Pythons(HasGil)));

TEST_P(EachCountersTest, EachPassIsAStepUnderItsOwnNumber) { ExpectEachPass(Run({}, Loops())); }

TEST_P(EachCountersTest, WithoutDebugRegistersTooAndWithinItsError) {
  options_.environment = {"STEPSCOPE_WITHOUT=watchpoints"};
  ExpectEachPass(Run({}, Loops()));
}

TEST_P(EachCountersTest, ARestoredCounterInventsNoSteps) {
  const v1::Report report = Run({}, {GetParam().path, Workload("counters.py"), "restored"});
  const std::vector<v1::Step> steps = StepsNamed(report, report.summary().main_series());
  ASSERT_GT(steps.size(), kPasses / 2) << errors_;
  EXPECT_LE(steps.size(), kPasses);
  EXPECT_GE(steps.front().job_index(), 300);
}

TEST_P(EachCountersTest, CallsThatNoSampleFallsInAreCountedByTheirLoop) {
  options_.environment = {"STEPSCOPE_WITHOUT=watchpoints"};
  EXPECT_EQ(Run({"--step", "brief"}, {GetParam().path, Workload("counters.py"), "brief_calls"})
                .steps_size(),
            kPasses);
}

TEST_F(CountersTest, UnderTqdmAndADataLoader) {
  if (FrameworksPython().empty()) GTEST_SKIP() << "needs the frameworks; run ./dev pythons";
  ExpectEachPass(
      Run({}, {FrameworksPython(), Workload("counters.py"), "over_tqdm", "over_loader"}));
}

}  // namespace
}  // namespace stepscope
