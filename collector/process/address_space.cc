#include "collector/process/address_space.h"

#include <algorithm>

namespace stepscope {

void AddressSpace::Map(CodeRegion region) {
  if (region.start >= region.end) return;
  const auto first = std::ranges::upper_bound(regions_, region.start, {}, &CodeRegion::end);
  const auto last = std::ranges::lower_bound(regions_, region.end, {}, &CodeRegion::start);
  std::vector<CodeRegion> pieces;
  if (first < last && first->start < region.start) pieces.emplace_back(*first).end = region.start;
  const uint64_t end = pieces.emplace_back(std::move(region)).end;
  if (first < last && last[-1].end > end) pieces.emplace_back(last[-1]).start = end;
  regions_.insert(regions_.erase(first, last), pieces.begin(), pieces.end());
}

const CodeRegion* AddressSpace::Find(uint64_t address) const {
  const auto found = std::ranges::upper_bound(regions_, address, {}, &CodeRegion::end);
  return found != regions_.end() && found->Contains(address) ? &*found : nullptr;
}

}  // namespace stepscope
