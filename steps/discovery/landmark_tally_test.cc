#include "steps/discovery/landmark_tally.h"

#include <gtest/gtest.h>

namespace stepscope {
namespace {

class LandmarkTallyTest : public testing::Test {
 protected:
  static constexpr ProbeId kBusy = 1;
  static constexpr ProbeId kQuiet = 2;

  void Add(Observation::Kind kind, ProbeId probe, uint32_t order, bool is_new_pass = false) {
    HistoryEntry entry{.seen = {.kind = kind,
                                .path = {{.id = 10, .order = order, .kind = Place::Kind::kLoop}},
                                .probe = probe}};
    entry.armed = armed_;
    tally_.Add(entry, /*index=*/0, is_new_pass, /*has_counter=*/true);
  }
  ProbeId BestProbe() const { return tally_.best().value_or(Landmark()).probe; }

  decltype(HistoryEntry::armed) armed_ = {kBusy, kQuiet};

 private:
  LandmarkTally tally_;
};

TEST_F(LandmarkTallyTest, AProbeWithManyCallersLeavesRoomForAnother) {
  // The probes are armed in the middle of a pass.
  for (uint32_t order = 100; order < 300; ++order) Add(Observation::Kind::kHit, kBusy, order);
  for (int pass = 0; pass < 5; ++pass) {
    Add(Observation::Kind::kHit, kQuiet, 1, /*is_new_pass=*/true);
    Add(Observation::Kind::kRunning, 0, 50);
  }
  EXPECT_EQ(BestProbe(), kQuiet);
}

TEST_F(LandmarkTallyTest, OfTwoProbesAtOnePlaceTheQuietOneIsChosen) {
  for (int pass = 0; pass < 5; ++pass) {
    Add(Observation::Kind::kHit, kBusy, 1, /*is_new_pass=*/true);
    Add(Observation::Kind::kHit, kQuiet, 1);
    for (uint32_t order = 2; order < 20; ++order) Add(Observation::Kind::kHit, kBusy, order);
    Add(Observation::Kind::kRunning, 0, 50);
  }
  EXPECT_EQ(BestProbe(), kQuiet);
}

TEST_F(LandmarkTallyTest, AnEarlierLandmarkTakesOverOnlyAtItsOwnHit) {
  for (int pass = 0; pass < 5; ++pass) {
    Add(Observation::Kind::kHit, kBusy, 1, /*is_new_pass=*/true);
    Add(Observation::Kind::kHit, kQuiet, 2);
    Add(Observation::Kind::kRunning, 0, 50);
  }
  armed_ = {kQuiet};
  Add(Observation::Kind::kHit, kQuiet, 2, /*is_new_pass=*/true);
  // The earlier probe is armed again just before its hit, which so begins no pass.
  Add(Observation::Kind::kHit, kBusy, 1, /*is_new_pass=*/true);
  armed_ = {kBusy, kQuiet};
  Add(Observation::Kind::kHit, kQuiet, 2);
  EXPECT_EQ(BestProbe(), kQuiet);
  Add(Observation::Kind::kHit, kBusy, 1, /*is_new_pass=*/true);
  EXPECT_EQ(BestProbe(), kBusy);
}

}  // namespace
}  // namespace stepscope
