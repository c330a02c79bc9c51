#include "steps/tracks/turns.h"

#include <algorithm>

#include "base/clock.h"

namespace stepscope {
namespace {

// Some thousand hits, so that a turn holds hundreds of steps.
constexpr int64_t kDebtOfATurnNs = 40 * kMillisecond;
// Calls that outlast either of these are followed by samples, and passes are dropped.
constexpr int64_t kLongestDrainNs = 3 * kSecond;
constexpr int64_t kLargestDebtNs = 100 * kMillisecond;

}  // namespace

void Turns::OnIdle(int64_t now_ns, bool has_open_steps, bool is_costly) {
  const auto earned_ns =
      static_cast<int64_t>(share_ * static_cast<double>(paid_ns_ == 0 ? 0 : now_ns - paid_ns_));
  debt_ns_ = std::max<int64_t>(debt_ns_ - earned_ns, 0);
  paid_ns_ = now_ns;
  if (is_resting_) {
    is_resting_ = debt_ns_ > 0 || is_costly;
    if (!is_resting_) turn_ = {now_ns};
  } else if (is_draining()) {
    is_resting_ =
        !has_open_steps || now_ns - turn_.until_ns > kLongestDrainNs || debt_ns_ > kLargestDebtNs;
  } else if (debt_ns_ > kDebtOfATurnNs || is_costly) {
    turn_.until_ns = now_ns;
  }
}

}  // namespace stepscope
