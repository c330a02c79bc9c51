#include "collector/python/coroutines.h"

#include <string>

namespace stepscope {
namespace {

constexpr size_t kLongestAwaitChain = 128;
constexpr uint64_t kUntagged = ~uint64_t{3};

// Members of a frame that only a suspended one has use for.
constexpr int kStackTopIn39 = 72;
constexpr int kExecutingIn39 = 116;
constexpr int kStackDepthIn310 = 80;
constexpr int kStateIn310 = 108;
constexpr int kStackTop = 64;
// From 3.11 a coroutine holds its frame, and has its state just ahead of it.
constexpr int kStateBeforeFrame = 5;

// From 3.15 the states count up from zero: not begun, at a yield, two kinds of await, running and
// over. These are the earlier numbers for them.
constexpr int kStatesSince315[] = {-3, -2, -1, -1, 0, 1};

// Negative while it is suspended or has not begun, zero while it runs, and positive once it is
// over.
int StateOf(ObjectReader& reader, uint64_t frame) {
  Memory& memory = reader.memory();
  if (reader.minor() >= 11) {
    const auto state = static_cast<uint8_t>(memory.Word(frame - kStateBeforeFrame));
    if (reader.minor() < 15) return static_cast<int8_t>(state);
    return state < std::size(kStatesSince315) ? kStatesSince315[state] : 1;
  }
  if (reader.minor() == 10) return static_cast<int8_t>(memory.Word(frame + kStateIn310));
  if (static_cast<int8_t>(memory.Word(frame + kExecutingIn39)) != 0) return 0;
  return memory.Word(frame + kStackTopIn39) != 0 ? -1 : 1;
}

bool IsAwaiting(ObjectReader& reader, uint64_t frame) {
  return StateOf(reader, frame) == -1 &&
         (reader.minor() > 9 || static_cast<int32_t>(reader.memory().Word(
                                    frame + reader.layout().frame_instruction)) >= 0);
}

// What a frame awaits is on top of its value stack, or from 3.15 just beneath.
uint64_t AwaitedBy(ObjectReader& reader, uint64_t frame) {
  Memory& memory = reader.memory();
  const python_layout& layout = reader.layout();
  const auto slots = [&](int offset) {
    return uint64_t{static_cast<uint32_t>(memory.Word(frame + offset))} * sizeof frame;
  };
  uint64_t top = 0;
  if (reader.minor() == 9) {
    top = memory.Word(frame + kStackTopIn39);
  } else if (reader.minor() == 10) {
    top = memory.Word(frame + layout.frame_value_stack) + slots(kStackDepthIn310);
  } else if (reader.minor() < 14) {
    top = frame + layout.frame_locals + slots(kStackTop);
  } else {
    top = memory.Word(frame + kStackTop) - (reader.minor() >= 15 ? sizeof top : 0);
  }
  return memory.Word(top - sizeof top) & kUntagged;
}

}  // namespace

bool IsFrameLive(ObjectReader& reader, uint64_t frame, const CodeHead& code) {
  if ((reader.memory().Word(frame + reader.layout().frame_code) & kUntagged) != code.address)
    return false;
  if (reader.minor() >= 11 && (code.flags & CodeHead::kResumable) == 0) return true;
  // Whatever has got a freed object's memory may have left a part of it as it was.
  const uint64_t object = frame - (reader.minor() < 11 ? 0 : reader.layout().generator_frame);
  const std::string type = reader.TypeName(object);
  return (type == "frame" || type == "coroutine" || type.ends_with("generator")) &&
         StateOf(reader, frame) <= 0;
}

std::vector<python_frame> AwaitChainOf(ObjectReader& reader, uint64_t coroutine) {
  Memory& memory = reader.memory();
  const python_layout& layout = reader.layout();
  std::vector<python_frame> chain;
  uint64_t object = coroutine;
  for (size_t hop = 0; hop < kLongestAwaitChain; ++hop) {
    const std::string type = reader.TypeName(object);
    if (type == "coroutine_wrapper" || type.starts_with("async_generator_a")) {
      object = reader.Field(object, 0);
      continue;
    }
    if (type != "coroutine" && type != "generator" && type != "async_generator") break;
    const uint64_t frame = reader.minor() < 11 ? memory.Word(object + layout.generator_frame)
                                               : object + layout.generator_frame;
    // A generator that stands for a future yields it, and awaits nothing.
    const bool is_awaiting = IsAwaiting(reader, frame);
    if (!is_awaiting && (type != "generator" || StateOf(reader, frame) >= 0)) return {};
    chain.push_back(
        {.address = frame,
         .code = memory.Word(frame + layout.frame_code) & kUntagged,
         .context = reader.minor() < 11 ? memory.Word(frame + layout.frame_globals) : 0,
         .instruction = static_cast<uint32_t>(memory.Word(frame + layout.frame_instruction))});
    if (!is_awaiting) break;
    object = AwaitedBy(reader, frame);
  }
  return chain;
}

}  // namespace stepscope
