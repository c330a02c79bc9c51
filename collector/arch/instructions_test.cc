#include "collector/arch/instructions.h"

#include <gtest/gtest.h>
#include "collector/arch/frame_shape.h"

namespace stepscope {
namespace {

using Bytes = std::vector<uint8_t>;

std::vector<Instruction> Decoded(const Bytes& code) {
  return DecodeAll(code, 0x1000).value_or(std::vector<Instruction>());
}

TEST(Instructions, AReturnByteInsideAnotherInstructionIsNoReturn) {
  // endbr64; mov $0xc3c3c3c3,%eax; jmp back to it; ret
  const auto code =
      Decoded({0xf3, 0x0f, 0x1e, 0xfa, 0xb8, 0xc3, 0xc3, 0xc3, 0xc3, 0xeb, 0xf9, 0xc3});
  ASSERT_EQ(code.size(), 4);
  EXPECT_EQ(code[2].target, 0x1004);
  EXPECT_EQ(code[3].kind, Instruction::Kind::kReturn);
}

TEST(FrameShape, FollowsPushesPastAnEarlyReturn) {
  // push %rbx; sub $0x20,%rsp; je 1f; add $0x20,%rsp; pop %rbx; ret; 1: nop; ud2
  const auto code = Decoded({0x53, 0x48, 0x83, 0xec, 0x20, 0x74, 0x06, 0x48, 0x83, 0xc4, 0x20, 0x5b,
                             0xc3, 0x90, 0x0f, 0x0b});
  const auto shape = [&](uint64_t at) {
    return FrameShapeAt(code, 0x1000 + at).value_or(FrameShape());
  };
  EXPECT_EQ(shape(0).offset, 8);
  EXPECT_EQ(shape(5).offset, 48);
  EXPECT_EQ(shape(12).offset, 8);
  EXPECT_EQ(shape(13).offset, 48);
  EXPECT_EQ(shape(13).saved[0], -16);
}

TEST(FrameShape, ARealignedFrameNeedsItsFramePointer) {
  // push %rbp; mov %rsp,%rbp; and $-64,%rsp; nop; leave; ret
  const auto code = Decoded({0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xe4, 0xc0, 0x90, 0xc9, 0xc3});
  const FrameShape inside = FrameShapeAt(code, 0x1008).value_or(FrameShape());
  EXPECT_EQ(inside.base, kFramePointer);
  EXPECT_EQ(inside.offset, 16);
  EXPECT_EQ(FrameShapeAt(code, 0x100a).value_or(FrameShape()).offset, 8);
  EXPECT_FALSE(FrameShapeAt(Decoded({0x48, 0x83, 0xe4, 0xc0, 0x90}), 0x1004).has_value());
}

TEST(Instructions, VectorInstructionsThatCapstoneLacksAreStepped) {
  // vdpbf16ps 0x40(%rax),%zmm1,%zmm0; vpternlogd $0xc3,%zmm2,%zmm1,%zmm0; vzeroupper; ret
  const auto code = Decoded({0x62, 0xf2, 0x76, 0x48, 0x52, 0x40, 0x01, 0x62, 0xf3, 0x75, 0x48, 0x25,
                             0xc2, 0xc3, 0xc5, 0xf8, 0x77, 0xc3});
  ASSERT_EQ(code.size(), 4);
  EXPECT_EQ(code[3].address, 0x1011);
}

TEST(Instructions, CodeWithDataInItIsNotTrusted) {
  EXPECT_FALSE(DecodeAll(Bytes{0xeb, 0x01, 0xb8, 0x90, 0x90, 0x90, 0xc3}, 0))
      << "a jump into a mov";
  EXPECT_FALSE(DecodeAll(Bytes{0xc3, 0xb8, 0x01}, 0)) << "a cut mov";
}

TEST(Instructions, AProbeMovesPastWhatTheKernelRefuses) {
  EXPECT_EQ(FirstProbeable(Bytes{0x55, 0xc3}), 0);
  EXPECT_EQ(FirstProbeable(Bytes{0xf0, 0xff, 0x07, 0xc5, 0xf8, 0x77, 0xc3}), 6)
      << "lock incl; vzeroupper";
  EXPECT_FALSE(FirstProbeable(Bytes{0x2e, 0x55, 0xc3})) << "a padded push moves the stack";
  EXPECT_FALSE(FirstProbeable(Bytes{0xcc, 0xc3}));
  EXPECT_EQ(FirstProbeable(Bytes{0x0f, 0x1f, 0x44, 0, 0, 0x55}), 5) << "a 5-byte NOP";
}

TEST(Instructions, RecognisesCalls) {
  EXPECT_TRUE(EndsWithCall(Bytes{0x90, 0xff, 0x50, 0x10}));
  EXPECT_FALSE(EndsWithCall(Bytes{0x90, 0x90, 0x90, 0xff, 0xe0}));
  EXPECT_EQ(FindPossibleCalls(Bytes{0x90, 0xe8, 0xfa, 0xff, 0xff, 0xff}, 0x10, 0x10),
            std::vector<uint64_t>{0x11});
}

TEST(IsInSpinLoop, NeedsAPauseOrNothingButALoadAndATest) {
  // pause; mov (%rdi),%eax; test %eax,%eax; je back; ret
  EXPECT_TRUE(
      IsInSpinLoop(std::vector<uint8_t>{0xf3, 0x90, 0x8b, 0x07, 0x85, 0xc0, 0x74, 0xf8, 0xc3}, 2));
  EXPECT_TRUE(IsInSpinLoop(std::vector<uint8_t>{0x8b, 0x07, 0x85, 0xc0, 0x74, 0xfa, 0xc3}, 2));
  // mov (%rdi),%rdi; test %rdi,%rdi; jne back, which walks a list.
  EXPECT_FALSE(
      IsInSpinLoop(std::vector<uint8_t>{0x48, 0x8b, 0x3f, 0x48, 0x85, 0xff, 0x75, 0xf8, 0xc3}, 3));
  // dec %eax; jne back, which counts.
  EXPECT_FALSE(IsInSpinLoop(std::vector<uint8_t>{0xff, 0xc8, 0x75, 0xfc, 0xc3}, 0));
}

}  // namespace
}  // namespace stepscope
