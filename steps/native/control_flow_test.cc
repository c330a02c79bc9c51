#include "steps/native/control_flow.h"

#include <gtest/gtest.h>

namespace stepscope {
namespace {

// 100 call; 105 call; 10a jne 105; 10c call; 111 ret; 112 call (a handler); 117 jmp 10c.
ControlFlow Example() {
  const uint8_t code[] = {0xe8, 0, 1, 0, 0,    0xe8, 0, 1, 0, 0, 0x75, 0xf9, 0xe8,
                          0,    1, 0, 0, 0xc3, 0xe8, 0, 1, 0, 0, 0xeb, 0xf3};
  return {0x100, DecodeAll(code, 0x100).value_or(std::vector<Instruction>())};
}

TEST(ControlFlow, AnEarlierPlaceIsAnotherCallUnlessALoopLeadsThere) {
  EXPECT_TRUE(Example().MayReach(0x104, 0x110));
  EXPECT_TRUE(Example().MayReach(0x10a, 0x109));
  EXPECT_FALSE(Example().MayReach(0x109, 0x104));
  EXPECT_FALSE(Example().MayReach(0x110, 0x109));
}

TEST(ControlFlow, AHandlerCanFollowAnything) {
  EXPECT_TRUE(Example().MayReach(0x104, 0x116));
  EXPECT_TRUE(Example().MayReach(0x116, 0x110));
  EXPECT_FALSE(Example().MayReach(0x116, 0x104));
}

TEST(ControlFlow, TellsWhetherALineWasPassed) {
  EXPECT_FALSE(Example().MayReach(0x104, 0x10a, /*avoided=*/0x105));
  EXPECT_TRUE(Example().MayReach(0x109, 0x110, /*avoided=*/0x105));
  EXPECT_FALSE(Example().Contains(0x119));
}

}  // namespace
}  // namespace stepscope
