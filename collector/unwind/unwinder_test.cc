#include "collector/unwind/unwinder.h"

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <set>

#include "collector/process/module_cache.h"
#include "collector/unwind/odd_frames_for_test.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>

namespace stepscope {
namespace {

// This process, interrupted at some instruction: what a sample would hold, and the frames that
// plain libunwind finds in the live stack. It shares no code with the unwinder under test.
struct Capture {
  Registers registers;
  uint8_t stack[32768];
  size_t stack_size;
  uint64_t pcs[128];
  uint64_t sps[128];
  size_t depth;
};

constexpr size_t kCaptures = 3000;
constexpr uint64_t kRedZone = 128;
Capture* captures;
std::atomic<size_t> captured;
uint64_t stack_top;

__attribute__((no_sanitize("address"))) void OnTimer(int, siginfo_t*, void* raw_context) {
  if (captured == kCaptures) return;
  Capture& capture = captures[captured];
  auto* context = static_cast<ucontext_t*>(raw_context);
  constexpr int kOrder[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                            REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                            REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  for (int i = 0; i < kRegisterCount; ++i)
    capture.registers[i] = context->uc_mcontext.gregs[kOrder[i]];
  const uint64_t from = capture.registers[kStackPointer] - kRedZone;
  capture.stack_size = std::min<size_t>(stack_top - from, sizeof capture.stack);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* live = reinterpret_cast<const volatile uint8_t*>(from);
  for (size_t i = 0; i < capture.stack_size; ++i) capture.stack[i] = live[i];

  unw_cursor_t cursor;
  unw_init_local2(&cursor, context, UNW_INIT_SIGNAL_FRAME);
  do {
    unw_get_reg(&cursor, UNW_REG_IP, &capture.pcs[capture.depth]);
    unw_get_reg(&cursor, UNW_REG_SP, &capture.sps[capture.depth]);
  } while (++capture.depth < std::size(capture.pcs) && unw_step(&cursor) > 0);
  ++captured;
}

class UnwinderTest : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    captures = new Capture[kCaptures]();
    pthread_attr_t attributes;
    void* low = nullptr;
    size_t size = 0;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    stack_top = reinterpret_cast<uint64_t>(low) + size;
    // libunwind's own cache is keyed by address alone, which confuses a return address with the
    // same address as an interrupted one.
    unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_NONE);

    struct sigaction action{};
    action.sa_sigaction = OnTimer;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(SIGALRM, &action, nullptr);
    for (int round = 0; captured < kCaptures;) {
      const size_t before = captured;
      const itimerval once{.it_value = {.tv_usec = 30 + round % 50}};
      setitimer(ITIMER_REAL, &once, nullptr);
      while (captured == before) RunUnderOddFrames(round++);
    }
  }

  UnwinderTest() {
    for (const MappedRange& range : ReadMaps(getpid()))
      space_.Map(modules_.RegionFor(getpid(), range));
  }

  NativeStack Unwind(const Capture& capture, size_t stack_size) {
    NativeStack stack;
    const StackCopy copy{capture.registers[kStackPointer] - kRedZone, {capture.stack, stack_size}};
    unwinder_.Unwind(space_, capture.registers, copy, /*in_syscall=*/false, &stack);
    return stack;
  }

  ModuleCache modules_{AllRights()};
  AddressSpace space_;
  Unwinder unwinder_;
};

TEST_F(UnwinderTest, AgreesWithPlainLibunwindFrameForFrame) {
  std::set<uint64_t> leaves;
  for (const Capture& capture : std::span(captures, kCaptures)) {
    const NativeStack stack = Unwind(capture, capture.stack_size);
    ASSERT_EQ(stack.end, StackEnd::kRoot);
    ASSERT_EQ(stack.frames.size(), capture.depth);
    for (size_t i = 0; i < capture.depth; ++i) {
      ASSERT_EQ(stack.frames[i].sp, capture.sps[i]) << "frame " << i;
      // A caller's address is one before its return address.
      ASSERT_LE(capture.pcs[i] - stack.frames[i].address, i == 0 ? 0 : 1) << "frame " << i;
    }
    leaves.insert(capture.pcs[0]);
  }
  const Unwinder::Counts& counts = unwinder_.counts();
  EXPECT_GT(leaves.size(), 50) << "the interruptions fell on many instructions";
  EXPECT_GT(counts.general_steps, 0) << "signal frames were met";
  EXPECT_GT(counts.cached_steps, 10 * (counts.general_steps + counts.rules_learned))
      << "the cache did the work";
}

TEST_F(UnwinderTest, AShortCopyGivesTrueFramesAndSaysThatItIsCut) {
  for (const Capture& capture : std::span(captures, 200)) {
    const NativeStack stack = Unwind(capture, capture.stack_size / 4);
    ASSERT_EQ(stack.end, StackEnd::kCopyTooShort);
    for (size_t i = 0; i < stack.frames.size(); ++i) ASSERT_EQ(stack.frames[i].sp, capture.sps[i]);
  }
}

}  // namespace
}  // namespace stepscope
