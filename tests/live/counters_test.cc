#include <algorithm>
#include <map>
#include <sstream>

#include "tests/live/findings_test.h"

namespace stepscope {
namespace {

// The steps of counters.py are faster than the samples, so only a loop's counter gets them right.
class CountersTest : public FindingsTest {
 protected:
  using Heads = std::map<int64_t, std::pair<int64_t, int64_t>>;  // By the loop's number.

  static constexpr size_t kPasses = 150;  // As in counters.py.

  void ExpectEachPass(const v1::Report& report) {
    std::vector<Heads> loops;
    std::istringstream lines(output_);
    for (int64_t number = 0, before_ns = 0, after_ns = 0;
         lines >> number >> before_ns >> after_ns;) {
      if (loops.empty() || loops.back().size() == kPasses) loops.emplace_back();
      loops.back()[number] = {before_ns, after_ns};
    }
    ASSERT_EQ(report.run().series_size(), loops.size() + 1) << errors_;
    for (size_t i = 0; i < loops.size(); ++i) {
      // The first series is that of time windows.
      ExpectLoop(report, report.run().series(static_cast<int>(i) + 1).name(), loops[i]);
    }
  }

  static void ExpectLoop(const v1::Report& report, const std::string& series,
                         const Heads& heads_ns) {
    SCOPED_TRACE(series);
    const std::vector<v1::Step> steps = StepsNamed(report, series);
    // A counter does not always say where it began or will end. Passes before its first reading or
    // after its last are then a gap.
    ASSERT_GE(steps.size(), kPasses * 4 / 5);
    EXPECT_TRUE(steps.size() == kPasses ||
                std::ranges::count(report.gaps(), series, &v1::Gap::series) > 0);
    for (size_t i = 0; i < steps.size(); ++i) {
      const v1::Step& step = steps[i];
      ASSERT_EQ(step.job_index(), steps[0].job_index() + static_cast<int64_t>(i));
      ASSERT_TRUE(heads_ns.contains(step.job_index())) << step.job_index();
      // The job reads its clock on both sides of the head.
      const auto [before_ns, after_ns] = heads_ns.at(step.job_index());
      const int64_t error_ns = step.boundary_error_ns() + 50'000;
      EXPECT_GE(step.start_unix_ns(), before_ns - error_ns) << step.job_index();
      EXPECT_LE(step.start_unix_ns(), after_ns + error_ns) << step.job_index();
    }
  }
};

class EachCountersTest : public CountersTest, public testing::WithParamInterface<Python> {
 protected:
  static Words Loops() {
    return {GetParam().path, Workload("counters.py"), "over_range",
            "over_list",     "over_enumerate",        "over_zip",
            "in_while",      "in_while_true"};
  }
};
ON_PYTHONS(EachCountersTest, OneOfEach(Pythons(HasGil)));

TEST_P(EachCountersTest, EachPassIsAStepUnderItsOwnNumber) { ExpectEachPass(Run({}, Loops())); }

TEST_P(EachCountersTest, WithoutDebugRegistersTooAndWithinItsError) {
  options_.environment = {"STEPSCOPE_WITHOUT=watchpoints"};
  ExpectEachPass(Run({}, Loops()));
}

TEST_F(CountersTest, UnderTqdmAndADataLoader) {
  if (FrameworksPython().empty()) GTEST_SKIP() << "needs the frameworks; run ./dev pythons";
  ExpectEachPass(
      Run({}, {FrameworksPython(), Workload("counters.py"), "over_tqdm", "over_loader"}));
}

}  // namespace
}  // namespace stepscope
