#include "collector/python/interleave.h"

#include <algorithm>

namespace stepscope {
namespace {

constexpr size_t kUnplaced = SIZE_MAX;

void PlaceByAnchors(std::span<const PythonFrame> frames, std::span<const NativeSpot> native,
                    std::span<size_t> places) {
  size_t run_start = 0;
  size_t from = 0;
  for (size_t i = 0; i < frames.size(); ++i) {
    const uint64_t anchor = frames[i].anchor;
    if (anchor == 0) continue;
    for (size_t host = from; host + 1 < native.size(); ++host) {
      if (!native[host].in_interpreter || anchor < native[host].sp || anchor >= native[host + 1].sp)
        continue;
      std::ranges::fill(places.subspan(run_start, i + 1 - run_start), host);
      from = host;
      break;
    }
    run_start = i + 1;
  }
  // A run that was cut belongs to the next call of the evaluator.
  const auto next =
      std::ranges::find_if(native.subspan(std::min(native.size(), run_start == 0 ? 0 : from + 1)),
                           &NativeSpot::in_evaluator);
  if (next != native.end()) std::ranges::fill(places.subspan(run_start), next - native.begin());
}

void PlaceByCount(std::span<const NativeSpot> native, bool from_root, std::span<size_t> places) {
  const size_t calls = std::ranges::count_if(native, &NativeSpot::in_evaluator);
  size_t skipped = from_root && calls > places.size() ? calls - places.size() : 0;
  size_t next = 0;
  for (size_t host = 0; host < native.size() && next < places.size(); ++host) {
    if (!native[host].in_evaluator) continue;
    if (skipped > 0) {
      --skipped;
    } else {
      places[next++] = host;
    }
  }
}

}  // namespace

void PlacePythonFrames(const PythonStack& python, bool has_anchors,
                       std::span<const NativeSpot> native, bool native_has_root,
                       std::vector<size_t>* places) {
  places->assign(python.frames.size(), kUnplaced);
  if (has_anchors) {
    PlaceByAnchors(python.frames, native, *places);
  } else {
    PlaceByCount(native, native_has_root && python.end == PythonStack::End::kRoot, *places);
  }
  size_t least = 0;
  for (size_t& place : *places) {
    if (place == kUnplaced && native_has_root) {
      place = std::ranges::find_if(native, &NativeSpot::in_interpreter) - native.begin();
    }
    least = place = std::clamp(place, least, native.size());
  }
}

}  // namespace stepscope
