#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "collector/python/bytecode.h"
#include "collector/python/code_cache.h"
#include "collector/python/code_search.h"
#include "collector/python/counter_search.h"
#include "collector/python/interleave.h"
#include "collector/python/outside_walk.h"

namespace stepscope {
namespace {

using testing::ElementsAre;

// A target's memory, from address kBase.
class FakeMemory final : public Memory {
 public:
  static constexpr uint64_t kBase = 0x10000;

  bool Read(uint64_t address, void* out, size_t size) override {
    if (size > bytes.size() || address - kBase > bytes.size() - size) return false;
    std::memcpy(out, &bytes[address - kBase], size);
    return true;
  }
  void Put(uint64_t address, uint64_t word) { std::memcpy(&bytes[address - kBase], &word, 8); }

  std::vector<uint8_t> bytes = std::vector<uint8_t>(1 << 14);
};

TEST(Counters, AnIntThatTheJobHasFreedSinceItsOwnerWasReadIsReadAfresh) {
  constexpr uint64_t kFrame = FakeMemory::kBase;
  constexpr uint64_t kOwner = kFrame + 0x100;
  constexpr uint64_t kFreed = kFrame + 0x200;
  constexpr uint64_t kCurrent = kFrame + 0x300;
  constexpr uint64_t kType = kFrame + 0x400;
  constexpr uint64_t kName = kFrame + 0x500;
  Interpreter interpreter{.version = {3, 11}};
  interpreter.layout = LayoutFor(interpreter.version).value_or(python_layout{});
  FakeMemory earlier;
  earlier.Put(kFrame + 8, kOwner);
  earlier.Put(kOwner + 16, kFreed);
  FakeMemory now = earlier;
  ObjectReader owners(&earlier, interpreter);
  ObjectReader live(&now, interpreter);
  now.Put(kOwner + 16, kCurrent);
  now.Put(kCurrent + interpreter.layout.object_type, kType);
  now.Put(kCurrent + live.OffsetOfField(0), 1);
  now.Put(kCurrent + live.OffsetOfField(1), 1100);
  now.Put(kType + interpreter.layout.type_name, kName);
  std::memcpy(&now.bytes[kName - kFrame], "int", 4);

  const IntReading reading =
      ReadInt(owners, live, kFrame, {.hops = {8, 16}}).value_or(IntReading());
  EXPECT_EQ(reading.value, 1100);
  EXPECT_EQ(reading.type, kType);
}

std::vector<size_t> Places(const std::vector<uint64_t>& anchors, bool has_anchors,
                           const std::vector<NativeSpot>& native, bool has_root) {
  PythonStack python;
  for (const uint64_t anchor : anchors) python.frames.push_back({.anchor = anchor});
  std::vector<size_t> places;
  PlacePythonFrames(python, has_anchors, native, has_root, &places);
  return places;
}

TEST(Interleave, ARunGoesToTheNativeFrameThatHoldsItsAnchor) {
  // No frame is known as the evaluator, as in a stripped or a tail-calling build.
  const std::vector<NativeSpot> native = {{100}, {200, true}, {300}, {400, true}, {500}};
  EXPECT_THAT(Places({0, 250, 450}, true, native, true), ElementsAre(1, 1, 3));
  EXPECT_THAT(Places({250, 0, 900}, true, native, false), ElementsAre(1, 5, 5)) << "beyond the cut";
}

TEST(Interleave, WithoutAnchorsAnEvaluatorThatHasNoFrameYetIsPassedOver) {
  const std::vector<NativeSpot> native = {
      {1, true, true}, {2}, {3, true, true}, {4, true, true}, {5}};
  EXPECT_THAT(Places({0, 0}, false, native, true), ElementsAre(2, 3));
  EXPECT_THAT(Places({0, 0, 0, 0}, false, native, false), ElementsAre(0, 2, 3, 5));
}

// The code is that of `async def f(x): return len(await x)`.
TEST(Bytecode, AnAwaitReachesFromItsSendToItsJumpBack) {
  const std::vector<uint8_t> of_39 = {116, 0, 124, 0, 73, 0, 100, 0, 72, 0, 131, 1, 83, 0};
  EXPECT_EQ(Bytecode(9, of_39, {}).UnitsOfAwaits(), std::vector({3, 4}));
  const std::vector<uint8_t> of_312 = {75,  0, 1,   0, 151, 0, 116, 1, 0, 0, 0,   0, 0,   0, 0,   0,
                                       124, 0, 131, 0, 100, 0, 123, 3, 0, 0, 150, 2, 151, 3, 134, 5,
                                       5,   0, 171, 1, 0,   0, 0,   0, 0, 0, 83,  0};
  EXPECT_EQ(Bytecode(12, of_312, {}).UnitsOfAwaits(), std::vector({11, 12, 13, 14, 15}));
}

TEST(Layout, OnlyKnownVersionsHaveOne) {
  EXPECT_TRUE(LayoutFor({3, 9}) && LayoutFor({3, 15}) && LayoutFor({3, 14, true}));
  EXPECT_FALSE(LayoutFor({3, 8}) || LayoutFor({3, 16}) || LayoutFor({2, 12}) ||
               LayoutFor({3, 12, true}));
}

TEST(Layout, PublishedOffsetsWinUnlessTheyAreAbsurd) {
  python_layout layout = LayoutFor({3, 13}).value_or(python_layout{});
  std::vector<uint8_t> published(1024);
  published[layout.published_frame] = 80;
  ASSERT_TRUE(AdoptPublishedOffsets(published, &layout));
  EXPECT_EQ(layout.thread_frame, 80);
  published[layout.published_frame + 5] = 1;
  EXPECT_FALSE(AdoptPublishedOffsets(published, &layout));
  EXPECT_EQ(layout.thread_frame, 80);
}

TEST(Walk, ARunThatIsHalfLinkedIsSkippedOrMarked) {
  constexpr uint64_t kState = 0x11000, kInner = 0x11100, kOuter = 0x11200,
                     kRoot = 0x11300;                                      // NOLINT
  constexpr uint64_t kStale = 0x12000, kFrame = 0x12100, kShim = 0x12200;  // NOLINT
  const auto walk = [&](int minor) {
    const python_layout layout = LayoutFor({3, minor}).value_or(python_layout{});
    FakeMemory memory;
    memory.Put(kState + layout.thread_frame, minor == 12 ? kInner : kStale);
    if (minor == 12) {
      memory.Put(kInner + layout.cframe_frame, kStale);
      memory.Put(kInner + layout.cframe_previous, kOuter);
      memory.Put(kOuter + layout.cframe_frame, kFrame);
      memory.Put(kOuter + layout.cframe_previous, kRoot);
    }
    memory.Put(kFrame + layout.frame_previous, kShim);
    memory.Put(kShim + layout.frame_owner, 3);
    return WalkFromOutside(memory, layout, 0, kState, nullptr);
  };
  std::vector<uint8_t> bytes = walk(12);
  const auto* record = reinterpret_cast<const python_record*>(bytes.data());
  ASSERT_EQ(record->frame_count, 1);
  EXPECT_EQ(record->frames[0].address, kFrame);
  EXPECT_EQ(record->frames[0].context, kShim);
  EXPECT_EQ(record->flags, PYTHON_SKIPPED_RUN);
  bytes = walk(13);
  EXPECT_EQ(reinterpret_cast<const python_record*>(bytes.data())->flags, PYTHON_BROKEN);
}

TEST(Objects, RandomMemoryIsReadWithinBounds) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 600; ++round) {
    FakeMemory memory;
    const auto pointer = [&] { return FakeMemory::kBase + random() % 2000 * 8; };
    for (uint64_t at = 0; at < memory.bytes.size(); at += 8) {
      const uint64_t kinds[] = {pointer(), pointer(), random() % 64, random(), 0x65646f63};
      memory.Put(FakeMemory::kBase + at, kinds[random() % std::size(kinds)]);
    }
    Interpreter interpreter{.version = {3, kOldestPythonMinor + round % 6}};
    interpreter.layout = LayoutFor(interpreter.version).value_or(python_layout{});
    const std::vector<uint8_t> walked =
        WalkFromOutside(memory, interpreter.layout, pointer(), pointer(), nullptr);
    EXPECT_LE(walked.size(), sizeof(python_record));

    ObjectReader reader(&memory, interpreter);
    CodeSearch search;
    CodeCache cache;
    for (int i = 0; i < 50; ++i) {
      search.AddNamespace(pointer());
      cache.Find(memory, interpreter, {.code = pointer(), .context = pointer()});
      EXPECT_LE(reader.Text(pointer()).size(), 4096);
    }
    search.Run(reader, 100'000, [](const CodeHead&, const std::string&) {});
    EXPECT_TRUE(search.done());

    const int minor = interpreter.version.minor;
    const LineTable lines(minor, memory.bytes, 1);
    const Bytecode bytecode(minor, memory.bytes, memory.bytes);
    for (const int32_t site : bytecode.ArrivalsAt(lines, lines.LineAt(100))) {
      EXPECT_LE(site, memory.bytes.size() / 2);
    }
  }
}

}  // namespace
}  // namespace stepscope
