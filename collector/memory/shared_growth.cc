#include "collector/memory/shared_growth.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace stepscope {
namespace {

// Each CPU holds back some pages from both totals, so a smaller change says little.
constexpr int64_t kSmallestChangeBytes = 2 << 20;

}  // namespace

int64_t SharedGrowth::Update(int64_t bytes, absl::FunctionRef<Totals()> read_totals) {
  const int64_t change = bytes - last_bytes_;
  if (std::abs(change) < kSmallestChangeBytes) return new_bytes_;
  last_bytes_ = bytes;
  UpdateShare(read_totals());
  new_bytes_ += change > 0 ? std::llround(static_cast<double>(change) * new_share_) : change;
  return new_bytes_ = std::max<int64_t>(new_bytes_, 0);
}

// Each reading is held against the last, so that what others free hides the growth of only one.
void SharedGrowth::UpdateShare(const Totals& totals) {
  if (last_totals_) {
    const int64_t own_change = totals.own_bytes - last_totals_->own_bytes;
    if (std::abs(own_change) < kSmallestChangeBytes / 2) return;
    if (own_change > 0) {
      const auto hosts_change = static_cast<double>(totals.hosts_bytes - last_totals_->hosts_bytes);
      new_share_ = std::clamp(hosts_change / static_cast<double>(own_change), 0.0, 1.0);
    }
  }
  last_totals_ = totals;
}

}  // namespace stepscope
