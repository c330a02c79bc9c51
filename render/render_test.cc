#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "render/notices.h"
#include "render/step_names.h"
#include "tests/support/protos.h"

namespace stepscope {
namespace {

using testing::HasSubstr;
using Code = Notice::Code;

TEST(Notices, EachCodeHasASentenceOfItsOwnThatFitsABatch) {
  const std::string garbage(100'000, '\xff');
  std::set<std::string> texts;
  for (int code = 1; code <= v1::Notice::Code_MAX; ++code) {
    const v1::Notice notice =
        Render({.code = static_cast<Code>(code), .subject = garbage, .detail = garbage});
    EXPECT_TRUE(notice.text().ends_with(".")) << code;
    EXPECT_TRUE(texts.insert(notice.text()).second) << code;
    EXPECT_LT(notice.ByteSizeLong(), 8192) << code;
    EXPECT_EQ(WhyWindows(notice).has_value(), code <= v1::Notice::CODE_LOOPS_IN_GENERATED_CODE);
  }
}

TEST(Notices, FieldsAreKeptAndPutIntoWords) {
  const v1::Notice held = Render({.code = Code::kRegistersHeld, .subject = "--step f", .count = 3});
  EXPECT_EQ(held.code(), v1::Notice::CODE_REGISTERS_HELD);
  EXPECT_EQ(held.count(), 3);
  EXPECT_THAT(held.text(), HasSubstr("--step f has sampled boundaries: another run or a debugger "
                                     "holds 3 of the four"));
  EXPECT_THAT(Render({.code = Code::kProbeTooBusy, .subject = "a.py:3"}).text(),
              HasSubstr("The loop at a.py:3 became too fast"));
  EXPECT_THAT(Render({.code = Code::kWatchpointsTooCostly, .allowed_share = 0.005}).text(),
              HasSubstr("more than 0.5%."));
  EXPECT_THAT(Render({.code = Code::kWatchpointCost, .share = 1.234}).text(),
              HasSubstr("about 123%"));
}

v1::StepNumber JobStep(int64_t job_index, int64_t outer_index) {
  v1::StepNumber step;
  step.set_job_index(job_index);
  step.set_outer_index(outer_index);
  return step;
}

TEST(StepNames, TheOuterPassIsGivenUnlessNumbersAreSeenToCountOn) {
  StepNames names;
  EXPECT_EQ(names.Of(FromText<v1::StepNumber>("index: 7")), "7");
  names.Observe(1, JobStep(24, 3));
  EXPECT_EQ(names.Of(JobStep(24, 3)), "24 of outer pass 3");
  EXPECT_EQ(names.Of(FromText<v1::StepNumber>("index: 7")), "7 (by stepscope's count)");
  names.Observe(1, JobStep(25, 4));
  EXPECT_EQ(names.Of(JobStep(24, 3)), "24");
  names.Observe(1, JobStep(0, 5));
  EXPECT_EQ(names.Of(JobStep(24, 3)), "24 of outer pass 3");
}

TEST(ClockTime, IsInTheRunsZoneAndHasADateAfterTheFirstDay) {
  constexpr int64_t kHourNs = 3'600'000'000'000;
  v1::Run run;
  EXPECT_EQ(DateAndTime(kHourNs, run), "1970-01-01 01:00:00.000 UTC");
  run.set_utc_offset_seconds(19'800);
  EXPECT_EQ(TimeZoneOf(run), "UTC+05:30");
  EXPECT_EQ(ClockTime(kHourNs + 250'000'000, run), "06:30:00.250");
  EXPECT_EQ(ClockTime(20 * kHourNs, run), "1970-01-02 01:30:00.000");
  run.set_utc_offset_seconds(-8 * 3600);
  EXPECT_EQ(TimeZoneOf(run), "UTC-08:00");
}

}  // namespace
}  // namespace stepscope
