#include "collector/symbols/raw_events.h"

#include <algorithm>

namespace stepscope {

void RawStack::Add(const ModulePtr& module, uint64_t address) {
  if (module == nullptr) return locations.push_back({Location::kGeneratedCode, 0});
  if ((locations.empty() || locations.back().module != module->id()) &&
      std::ranges::count(modules, module) == 0) {
    modules.push_back(module);
  }
  locations.push_back({module->id(), address});
}

void RawStack::Clear() {
  locations.clear();
  modules.clear();
  end = StackEnd::kNotTaken;
  used_frame_pointers = false;
}

void RawEvents::Add(Event event, const RawStack& stack) {
  stacks_.push_back({static_cast<uint32_t>(events_.size()),
                     static_cast<uint32_t>(locations_.size()),
                     static_cast<uint32_t>(stack.locations.size() + 1)});
  locations_.insert(locations_.end(), stack.locations.begin(), stack.locations.end());
  locations_.push_back(
      {static_cast<uint64_t>(stack.end), static_cast<uint64_t>(stack.used_frame_pointers)});
  for (const ModulePtr& module : stack.modules) modules_.try_emplace(module->id(), module);
  events_.push_back(std::move(event));
}

}  // namespace stepscope
