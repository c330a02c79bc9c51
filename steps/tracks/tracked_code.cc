#include "steps/tracks/tracked_code.h"

#include "absl/hash/hash.h"

namespace stepscope {

TrackedCode::TrackedCode(const StepCode& step, std::shared_ptr<const ManagedCode> outline)
    : StepCode(step),
      outline(std::move(outline)),
      scope(std::make_shared<const Stack>(Stack{{code->FrameAt(0)}})) {
  watched_since_ns = INT64_MAX;
  arrival.rationed = true;
  if (exit) exit->rationed = true;
  for (const CodeLoop& around : this->outline->shape.loops()) {
    if (site != kEntry && around.Contains(site)) loop = &around;
  }
  key = KeyOf(*code, loop);
}

uint64_t TrackedCode::KeyOf(const PythonCode& code, const CodeLoop* loop) {
  return absl::HashOf(code.key(), loop == nullptr ? UINT64_MAX : loop->head);
}

void TrackedCodes::Add(TrackedCodePtr code) {
  by_address_[code->code->head().address].push_back(code);
  in_order_.push_back(std::move(code));
}

void TrackedCodes::RemoveIf(const std::function<bool(const TrackedCode&)>& is_unwanted) {
  by_address_.clear();
  for (TrackedCodePtr& code : std::exchange(in_order_, {})) {
    if (!is_unwanted(*code)) Add(std::move(code));
  }
}

std::span<const TrackedCodePtr> TrackedCodes::At(uint64_t code_address) const {
  const auto found = by_address_.find(code_address);
  return found == by_address_.end() ? std::span<const TrackedCodePtr>() : found->second;
}

}  // namespace stepscope
