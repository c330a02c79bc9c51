#include "steps/tracks/turns.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"

namespace stepscope {
namespace {

constexpr int64_t kMostCreditNs = 300 * kMillisecond;
// About a thousand hits, so that a turn holds a hundred steps or more.
constexpr int64_t kCostOfATurnNs = 40 * kMillisecond;
// The credit is spent no faster than this many times the share. A busier process forfeits it.
constexpr double kBurstRate = 12;
// Calls that outlast either of these are followed by samples, and passes are dropped.
constexpr int64_t kLongestDrainNs = 3 * kSecond;
constexpr int64_t kLargestDebtNs = 100 * kMillisecond;

}  // namespace

Turns::Turns(double share) : share_(share), credit_ns_(kMostCreditNs) {}

void Turns::OnHit(int64_t cost_ns) {
  credit_ns_ -= cost_ns;
  burst_ns_ += cost_ns;
}

void Turns::OnIdle(int64_t now_ns, bool has_open_steps, bool is_costly) {
  const int64_t before_ns = std::exchange(idle_ns_, now_ns);
  const double earned_ns = before_ns == 0 ? 0 : share_ * static_cast<double>(now_ns - before_ns);
  credit_ns_ = std::min(credit_ns_ + static_cast<int64_t>(earned_ns), kMostCreditNs);
  burst_ns_ = std::max<int64_t>(burst_ns_ - static_cast<int64_t>(kBurstRate * earned_ns), 0);
  if (is_resting_) {
    is_resting_ = credit_ns_ < kCostOfATurnNs || is_costly;
    if (!is_resting_) turn_ = {now_ns};
  } else if (is_draining()) {
    is_resting_ = !has_open_steps || now_ns - turn_.until_ns > kLongestDrainNs ||
                  credit_ns_ < -kLargestDebtNs;
  } else if (credit_ns_ < 0 || burst_ns_ > kCostOfATurnNs || is_costly) {
    turn_.until_ns = now_ns;
    if (!is_costly) credit_ns_ = std::min<int64_t>(credit_ns_, 0);
  }
}

}  // namespace stepscope
