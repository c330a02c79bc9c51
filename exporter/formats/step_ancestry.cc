#include "exporter/formats/step_ancestry.h"

#include <algorithm>

namespace stepscope {
namespace {

// Bounds the walk where a damaged run's parents form a ring.
constexpr int kMaxDepth = 1000;

StepAncestry::Id ParentOf(const v1::Step& step) {
  return {step.parent().name(), step.parent().index()};
}

}  // namespace

void StepAncestry::Add(const v1::Batch& batch) {
  for (const v1::Step& step : batch.steps()) {
    if (step.has_parent()) Link({step.name(), step.index()}, ParentOf(step));
  }
}

void StepAncestry::Remove(const v1::Batch& batch) {
  for (const v1::Step& step : batch.steps()) parents_.erase(Id(step.name(), step.index()));
}

void StepAncestry::Skim(const v1::Batch& batch) {
  const uint64_t start = skimmed_bytes_;
  skimmed_bytes_ += batch.ByteSizeLong();
  for (const v1::Step& step : batch.steps()) {
    const Id id(step.name(), step.index());
    const auto awaited = awaited_.extract(id);
    if (!step.has_parent()) continue;
    const uint64_t needed_at = awaited ? awaited.mapped() : skimmed_bytes_;
    if (start >= needed_at + kLookaheadBytes) distant_parents_[id] = ParentOf(step);
    uint64_t& first = awaited_.try_emplace(ParentOf(step), needed_at).first->second;
    first = std::min(first, needed_at);
  }
}

StepAncestry::Id StepAncestry::RootOf(Id step) const {
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    if (const auto near = parents_.find(step); near != parents_.end()) {
      step = near->second;
    } else if (const auto distant = distant_parents_.find(step);
               distant != distant_parents_.end()) {
      step = distant->second;
    } else {
      break;
    }
  }
  return step;
}

}  // namespace stepscope
