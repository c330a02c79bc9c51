#include "steps/tracks/track_notices.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace stepscope {

void TrackNotices::OnUnwatched(const TrackedCode& code, const TrackProbes& probes) {
  if (probes.spares_copies()) {
    if (!std::exchange(has_noted_copies_, true)) {
      output_->Add(Notice{.code = Notice::Code::kWatchpointsTooCostly,
                          .allowed_share = probes.max_overhead()});
    }
    return;
  }
  if (has_noted_switches_ || !noted_codes_.insert(code.key).second) return;
  output_->Add(Notice{
      .code = code.watchable ? Notice::Code::kRegistersFull : Notice::Code::kCodeNotWatchable,
      .subject = ValidUtf8(Printable(code.code->name()), 200)});
}

void TrackNotices::OnSwitchesUnseen(std::string reason) {
  if (!std::exchange(has_noted_switches_, true))
    output_->Add(Notice{.code = Notice::Code::kTaskSwitchesUnseen, .detail = std::move(reason)});
}

// The share is told again only once it is off by half, since each notice is a line in the report.
void TrackNotices::OnTurn(int64_t timed_ns, int64_t untimed_ns) {
  timed_ns_ += std::max<int64_t>(timed_ns, 0);
  untimed_ns_ += untimed_ns;
  const double share =
      static_cast<double>(timed_ns_ + 1) / static_cast<double>(timed_ns_ + untimed_ns_ + 1);
  if (share > noted_share_ / 2 && share < 2 * noted_share_) return;
  noted_share_ = share;
  output_->Add(Notice{.code = Notice::Code::kStepsTimedInTurns, .share = share});
}

}  // namespace stepscope
