#include "steps/discovery/landmark_tally.h"

#include <gtest/gtest.h>

namespace stepscope {
namespace {

TEST(LandmarkTallyTest, AProbeWithManyCallersLeavesRoomForAnother) {
  constexpr ProbeId kBusy = 1;
  constexpr ProbeId kQuiet = 2;
  LandmarkTally tally;
  const auto add = [&](Observation::Kind kind, ProbeId probe, uint32_t order, bool is_new_pass) {
    HistoryEntry entry{.seen = {.kind = kind,
                                .path = {{.id = 10, .order = order, .kind = Place::Kind::kLoop}},
                                .probe = probe}};
    entry.armed = {kBusy, kQuiet};
    tally.Add(entry, /*index=*/0, is_new_pass, /*has_counter=*/true);
  };
  // The probes are armed in the middle of a pass.
  for (uint32_t order = 100; order < 300; ++order)
    add(Observation::Kind::kHit, kBusy, order, false);
  for (int pass = 0; pass < 5; ++pass) {
    add(Observation::Kind::kHit, kQuiet, 1, true);
    add(Observation::Kind::kRunning, 0, 50, false);
  }
  EXPECT_EQ(tally.best().value_or(Landmark()).probe, kQuiet);
}

}  // namespace
}  // namespace stepscope
