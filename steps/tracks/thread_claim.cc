#include "steps/tracks/thread_claim.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "steps/discovery/policy.h"
#include "steps/tracks/work_sites.h"

namespace stepscope {
namespace {

// A request that outlasts this may be a whole job, as an actor's method can be.
constexpr int64_t kServersClaimNs = 10 * kSecond;

}  // namespace

void ThreadClaim::OnSuspension(bool is_loop, int64_t time_ns) {
  if (is_loop || told_ns_ != 0) claimed_ns_ = time_ns;
}

void ThreadClaim::OnStep(int64_t time_ns) {
  claimed_ns_ = std::max(claimed_ns_, time_ns);
  if (time_ns - told_ns_ >= kSecond) loops_->OnOtherStep(thread_.tid, told_ns_ = time_ns);
}

void ThreadClaim::FollowEventLoop(const TrackLook& look) {
  const std::vector<PythonFrame>& frames = look.stack->frames;
  const auto is_caller = [this](const PythonFrame& frame) {
    return FramePosition{frame.address, frame.unit} == loop_caller_;
  };
  if (look.track_kind == TrackKind::kTask && look.track_frames < frames.size()) {
    const auto caller = std::find_if(frames.begin() + static_cast<ptrdiff_t>(look.track_frames),
                                     frames.end() - 1, IsOwn);
    loop_caller_ = {caller->address, caller->unit};
  } else if (loop_caller_ && std::ranges::none_of(frames, is_caller)) {
    loop_caller_.reset();
    claimed_ns_ = 0;
  }
}

void ThreadClaim::Update(int64_t time_ns, bool serves, bool hides) {
  if (loops_ == nullptr) return;
  serves_ = serves;
  const bool holds = Holds(time_ns);
  if (!holds && std::exchange(told_ns_, 0) != 0) loops_->OnOtherStep(thread_.tid, 0);
  if (std::exchange(is_hidden_, holds || hides) != (holds || hides))
    loops_->Hide(thread_, is_hidden_);
}

bool ThreadClaim::Holds(int64_t now_ns) const {
  return claimed_ns_ != 0 && now_ns - claimed_ns_ < (serves_ ? kServersClaimNs : Policy::kRecentNs);
}

}  // namespace stepscope
