#include "collector/probes/duplicate_hits.h"

#include "gtest/gtest.h"

namespace stepscope {
namespace {

bool IsDuplicate(DuplicateHits& hits, uint64_t cpu_us, uint64_t event_id, uint64_t address = 0x10) {
  return hits.IsDuplicate({.header = {.cpu_ns = cpu_us * 1000},
                           .watched_address = address,
                           .event_id = event_id,
                           .pc = 0x400});
}

TEST(DuplicateHits, EachTrapOfAFastLoopCountsOnceThoughTwoEventsReportIt) {
  DuplicateHits hits;
  for (const uint64_t cpu_us : {100, 125, 150}) {
    EXPECT_FALSE(IsDuplicate(hits, cpu_us, 1));
    EXPECT_TRUE(IsDuplicate(hits, cpu_us + 10, 2));
  }
}

TEST(DuplicateHits, AnotherAddressOrALaterEventIsAnotherTrap) {
  DuplicateHits hits;
  EXPECT_FALSE(IsDuplicate(hits, 100, 1));
  EXPECT_FALSE(IsDuplicate(hits, 4000, 2));
  EXPECT_FALSE(IsDuplicate(hits, 4010, 3, 0x20));
}

}  // namespace
}  // namespace stepscope
