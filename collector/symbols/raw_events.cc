#include "collector/symbols/raw_events.h"

#include <algorithm>
#include <cstring>

namespace stepscope {

void RawStack::Add(const ModulePtr& module, uint64_t address) {
  if (module == nullptr) return locations.push_back({Location::kGeneratedCode, 0});
  if ((locations.empty() || locations.back().module != module->id()) &&
      std::ranges::count(modules, module) == 0) {
    modules.push_back(module);
  }
  locations.push_back({module->id(), address});
}

void RawStack::Add(const FramePtr& frame) {
  locations.push_back({Location::kNamed, reinterpret_cast<uint64_t>(frame.get())});
  if (named.empty() || named.back() != frame) named.push_back(frame);
}

void RawStack::Clear() {
  named.clear();
  locations.clear();
  modules.clear();
  end = StackEnd::kNotTaken;
  doubts = {};
}

void RawEvents::Add(Event event, const RawStack& stack) {
  stacks_.push_back({static_cast<uint32_t>(events_.size()),
                     static_cast<uint32_t>(locations_.size()),
                     static_cast<uint32_t>(stack.locations.size() + 1)});
  locations_.insert(locations_.end(), stack.locations.begin(), stack.locations.end());
  Location& last = locations_.emplace_back(Location{static_cast<uint64_t>(stack.end)});
  static_assert(sizeof stack.doubts <= sizeof last.address);
  std::memcpy(&last.address, &stack.doubts, sizeof stack.doubts);
  for (const FramePtr& frame : stack.named) {
    named_.try_emplace(reinterpret_cast<uint64_t>(frame.get()), frame);
  }
  for (const ModulePtr& module : stack.modules) modules_.try_emplace(module->id(), module);
  events_.push_back(std::move(event));
}

}  // namespace stepscope
