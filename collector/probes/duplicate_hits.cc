#include "collector/probes/duplicate_hits.h"

#include <algorithm>

#include "base/clock.h"

namespace stepscope {
namespace {

// Each record of a trap takes about 10 us. Later, another event is one that has replaced the first.
constexpr uint64_t kLongestTrapNs = 500 * kMicrosecond;

}  // namespace

bool DuplicateHits::IsDuplicate(const python_record& hit) {
  // An event that comes again is in the next trap, however soon that is.
  const bool is_duplicate = hit.watched_address == address_ && hit.pc == pc_ &&
                            hit.header.cpu_ns < cpu_ns_ + kLongestTrapNs &&
                            std::ranges::count(event_ids_, hit.event_id) == 0;
  if (!is_duplicate) {
    address_ = hit.watched_address;
    pc_ = hit.pc;
    cpu_ns_ = hit.header.cpu_ns;
    event_ids_.clear();
  }
  event_ids_.push_back(hit.event_id);
  return is_duplicate;
}

}  // namespace stepscope
