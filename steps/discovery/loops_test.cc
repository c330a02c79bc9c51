#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "steps/discovery/loop_choice.h"
#include "steps/discovery/pass_cutter.h"

namespace stepscope {
namespace {

using testing::ElementsAre;
using testing::Pair;
using Kind = StepMark::Kind;

constexpr uint64_t kEpochHead = 1;
constexpr uint64_t kBatchHead = 3;

// A function of one-byte instructions: a loop of epochs from 1 to 8, with one of batches from 3 to
// 6 in it.
class LoopsTest : public testing::Test {
 protected:
  LoopsTest() {
    std::vector<Instruction> code;
    code.reserve(10);
    for (uint64_t address = 0; address < 10; ++address)
      code.push_back({.address = address, .size = 1});
    for (const auto& [from, to] : {std::pair(6, kBatchHead), std::pair(8, kEpochHead)}) {
      code[from].kind = Instruction::Kind::kJump;
      code[from].target = to;
    }
    code[9] = {.address = 9, .size = 1, .kind = Instruction::Kind::kReturn, .falls_through = false};
    routine_.study =
        std::make_shared<Routine::Study>(Routine::Study{true, CodeShape::OfMachineCode(0, code)});
  }

  // A sample, 10 ms after the last.
  Sight At(uint64_t position) {
    now_ns_ += 10 * kMillisecond;
    const Moment at{.time_ns = now_ns_, .cpu_ns = now_ns_};
    return {at, at, std::make_shared<const Path>(Path{{&routine_, position}})};
  }

  // The head of the loop that is chosen, or zero.
  uint64_t ChosenAfter(int epochs, int batches) {
    Trail trail;
    for (int epoch = 0; epoch < epochs; ++epoch) {
      trail.Add(At(2), SIZE_MAX);
      for (int sight = 0; sight < 3 * batches; ++sight) trail.Add(At(3 + sight % 3), SIZE_MAX);
      trail.Add(At(7), SIZE_MAX);
    }
    const std::vector<SiteStats> sites = SurveySites(trail);
    const LoopChoice choice(sites, {.now_ns = now_ns_,
                                    .measurement = [](const Site::Id&) { return nullptr; },
                                    .is_adopted = [](const Site::Id&) { return false; },
                                    .can_be_named = [](const Site&) { return true; }});
    return choice.Best() == nullptr ? 0 : choice.Best()->stats->site.id().second;
  }

  PassCutter::Emit Keep() {
    return [this](const StepMark& mark) {
      marks_.emplace_back(mark.kind, mark.at.time_ns / kMillisecond);
    };
  }

  Routine routine_{.key = 1};
  int64_t now_ns_ = 0;
  std::vector<std::pair<Kind, int64_t>> marks_;
};

TEST_F(LoopsTest, NestedLoopsAreFoundOuterFirst) {
  const std::vector<CodeLoop>& loops = routine_.shape()->loops();
  ASSERT_EQ(loops.size(), 2U);
  EXPECT_EQ(loops[0].head, kEpochHead);
  EXPECT_TRUE(loops[0].Contains(7));
  EXPECT_EQ(loops[1].head, kBatchHead);
  EXPECT_FALSE(loops[1].Contains(7));
}

TEST_F(LoopsTest, GoingBackIsATurnOfTheInnermostLoopThatHoldsBothPlaces) {
  EXPECT_EQ(TurnBetween(At(5), At(4)).loop, Site::Id(1, kBatchHead));
  EXPECT_EQ(TurnBetween(At(7), At(4)).loop, Site::Id(1, kEpochHead));
  EXPECT_EQ(TurnBetween(At(4), At(5)).loop, std::nullopt);
  EXPECT_EQ(TurnBetween(At(9), At(0)).call, Site::Id(1, Site::kEntry));
}

TEST_F(LoopsTest, BatchesWinOverEpochsButAFewPartsDoNotWinOverTheirStep) {
  EXPECT_EQ(ChosenAfter(12, 20), kBatchHead);
  EXPECT_EQ(ChosenAfter(40, 2), kEpochHead);
  EXPECT_EQ(ChosenAfter(1, 2), 0U);
}

TEST_F(LoopsTest, PassesAreCutBetweenSightsUntilArrivalsAreExact) {
  PassCutter cutter({.period_ns = 20 * kMillisecond}, {}, /*is_outside=*/true);
  cutter.OnSight(At(4), true, false, Keep());
  cutter.OnSight(At(5), true, false, Keep());
  cutter.OnSight(At(4), true, true, Keep());
  cutter.OnExactArrival({.time_ns = 38 * kMillisecond}, Keep());
  cutter.OnSight(At(3), true, true, Keep());
  cutter.OnSight(At(5), true, false, Keep());
  cutter.OnSight(At(9), false, false, Keep());
  EXPECT_THAT(marks_, ElementsAre(Pair(Kind::kArrival, 5), Pair(Kind::kArrival, 25),
                                  Pair(Kind::kArrival, 38), Pair(Kind::kEnd, 55)));
}

TEST_F(LoopsTest, ALoopsLastTestIsNoPass) {
  PassCutter cutter({.period_ns = 20 * kMillisecond}, {}, /*is_outside=*/true);
  cutter.OnExactArrival({.time_ns = 8 * kMillisecond}, Keep());
  cutter.OnSight(At(9), false, false, Keep());
  EXPECT_THAT(marks_, ElementsAre(Pair(Kind::kArrival, 8), Pair(Kind::kDiscard, 9)));
}

}  // namespace
}  // namespace stepscope
