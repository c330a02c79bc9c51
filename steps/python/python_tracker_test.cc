#include "steps/python/python_tracker.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"

namespace stepscope {
namespace {

using testing::ElementsAre;

constexpr int64_t kUs = 1000;
constexpr uint8_t kReturnValue = 83;  // Up to 3.12.

// Code of ten instructions that do nothing, with returns at its end.
StepCodePtr MakeCode(int minor, uint64_t address, int returns = 1, uint32_t series = 0,
                     bool is_loop = false) {
  Interpreter interpreter{.version = {3, minor}};
  interpreter.layout = LayoutFor(interpreter.version).value_or(python_layout{});
  std::vector<uint8_t> bytes(20, 1);
  for (int i = 1; i <= returns; ++i)
    bytes[bytes.size() - 2 * static_cast<size_t>(i)] = kReturnValue;
  const CodeHead head{.address = address, .references = 1, .bytecode = address + 200, .units = 10};
  return std::make_shared<StepCode>(std::make_shared<PythonCode>(head, "f", "f.py", LineTable()),
                                    interpreter, Bytecode(minor, bytes, {}), series, is_loop,
                                    StepCode::kEntry);
}

class PythonTrackerTest : public testing::Test {
 protected:
  static constexpr int32_t kGone = -2;

  void Use(const StepCodePtr& code, bool watched = true) {
    code_ = code;
    if (watched) code_->watched_since_ns = 0;
    codes_[code_->code->head().address] = {code_};
  }
  // A look at `us`, with the step's frame at `unit` under a caller at `caller_unit`.
  void Look(int64_t us, int32_t unit, int32_t caller_unit = 5, const WatchHit* hit = nullptr) {
    PythonStack stack;
    if (unit != kGone) stack.frames.push_back({code_->code.get(), 0x200, unit});
    stack.frames.push_back({nullptr, 0x100, caller_unit});
    const Moment at{us * kUs, us * kUs};
    tracker_.OnStack(at, at, stack, hit, codes_);
  }
  void Hit(const std::optional<Watchpoint>& on, int64_t us, int32_t unit, WatchHit hit = {},
           int32_t caller_unit = 5) {
    hit.address = on.value_or(Watchpoint()).address;
    Look(us, unit, caller_unit, &hit);
  }

  StepCodePtr code_;
  StepCodes codes_;
  std::vector<std::string> marks_;
  PythonTracker tracker_{
      {.time_ns = 1}, false, [this](const StepMark& mark, const StepCode*) {
        marks_.push_back(absl::StrCat(
            mark.kind == StepMark::Kind::kEnd ? "end " : "begin ", mark.at.time_ns / kUs,
            mark.sampled ? "?" : "", mark.status == StepStatus::kFailed ? " " + mark.failure : ""));
      }};
};

TEST_F(PythonTrackerTest, RepeatedReadsAndOtherReferencesAreNoBoundaries) {
  Use(MakeCode(12, 0x1000));
  Hit(code_->exit, 100, kGone);
  Hit(code_->arrival, 110, -1, {.pc = 1});
  Hit(code_->arrival, 120, -1, {.pc = 2});
  Hit(code_->exit, 500, 3);
  Look(900, kGone);  // Its locals are being freed.
  Hit(code_->exit, 1000, kGone, {.exception = "KeyError"});
  Hit(code_->exit, 1010, kGone, {.exception = "KeyError"});
  EXPECT_THAT(marks_, ElementsAre("begin 100", "end 1000 exception KeyError"));
}

TEST_F(PythonTrackerTest, AFrameThatIsStillLinkedAfterItsReturnIsNoNewCall) {
  Use(MakeCode(11, 0x1000));
  Hit(code_->arrival, 100, -1);
  Hit(code_->exit, 200, 8);
  Look(201, 8);
  Hit(code_->arrival, 210, -1);
  Hit(code_->arrival, 1210, -1);
  EXPECT_THAT(marks_,
              ElementsAre("begin 100", "end 200", "begin 210", "end 710? exception", "begin 1210"));
}

TEST_F(PythonTrackerTest, In310AReadOfTheLineIsAnExceptionOnlyIfTheFrameThenGoes) {
  Use(MakeCode(10, 0x1000, /*returns=*/2));
  Hit(code_->arrival, 100, -1);
  Hit(code_->raise, 200, 3);
  Hit(code_->exit, 300, kGone);
  Hit(code_->arrival, 1000, -1);
  Hit(code_->raise, 1200, 3);
  Hit(code_->exit, 1300, kGone, {}, /*caller_unit=*/9);
  EXPECT_THAT(marks_, ElementsAre("begin 100", "end 300", "begin 1000", "end 1200 exception"));
}

TEST_F(PythonTrackerTest, SamplesPartCallsWhereTheFrameGoesBackOrItsCallerMoves) {
  Use(MakeCode(13, 0x1000), /*watched=*/false);
  Look(1000, 2);
  Look(2000, 7);
  Look(3000, 1);
  Look(4000, 7, /*caller_unit=*/9);
  Look(5000, kGone);
  EXPECT_THAT(marks_, ElementsAre("begin 500?", "end 2500?", "begin 2500?", "end 3500?",
                                  "begin 3500?", "end 4500?"));
}

TEST_F(PythonTrackerTest, AnEndAmongLostHitsIsSampledAndNotAFailure) {
  Use(MakeCode(11, 0x1000));
  Hit(code_->arrival, 100, -1);
  tracker_.OnHitsLost(800 * kUs);
  Look(1100, kGone);
  EXPECT_THAT(marks_, ElementsAre("begin 100", "end 600?"));
}

TEST(PlanWatchpoints, EachNameGetsOneFunctionBeforeAnyGetsMore) {
  const std::vector<StepCodePtr> codes = {MakeCode(11, 0x1000), MakeCode(11, 0x2000),
                                          MakeCode(11, 0x3000, 1, 1, /*is_loop=*/true)};
  codes[1]->first_run_ns = 1;
  const WatchPlan plan = PlanWatchpoints(codes, 4);
  EXPECT_THAT(plan.watched, ElementsAre(codes[1].get(), codes[2].get()));
  EXPECT_EQ(plan.watchpoints.back(), codes[1]->raise);
  EXPECT_THAT(PlanWatchpoints(codes, 1).watched, ElementsAre(codes[2].get()));
  EXPECT_TRUE(PlanWatchpoints(codes, 0).watchpoints.empty());
}

}  // namespace
}  // namespace stepscope
