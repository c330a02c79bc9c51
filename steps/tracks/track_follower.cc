#include "steps/tracks/track_follower.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "base/clock.h"

namespace stepscope {
namespace {

// A stack still shows a track for this much CPU time after the hit at which it suspends.
constexpr int64_t kSuspendingNs = 200 * kMicrosecond;
constexpr size_t kMaxTracksOfThread = 32'768;
constexpr size_t kMaxPlacesOfWaits = 4096;

uint64_t CodeAddressOf(const PythonFrame& frame) {
  return frame.code == nullptr ? 0 : frame.code->head().address;
}

uint64_t FirstFrameOf(const PythonStack& stack) {
  return stack.frames.empty() ? 0 : stack.frames.back().address;
}

}  // namespace

uint64_t PlaceOf(const PythonStack& stack, size_t frame_count) {
  uint64_t hash = 0;
  for (size_t index = 0; index < frame_count; ++index)
    hash = absl::HashOf(hash, CodeAddressOf(stack.frames[index]), stack.frames[index].unit);
  return hash;
}

bool TrackFollower::OnLook(TrackLook& look, int64_t probed_since_ns) {
  look.previous = previous_;
  const PythonFrame* root = FindRoot(look);
  const uint64_t address = root == nullptr ? 0 : root->address;
  if (IsMisleading(look, address) || (root != nullptr && IsPassingThrough(look, *root)))
    return false;
  just_suspended_ = 0;
  if (running_ != 0 &&
      (running_ != address || tracks_.at(running_).root_code != CodeAddressOf(*root)))
    Leave(look, probed_since_ns <= previous_.time_ns);
  if (running_ == 0 && look.from.blocked_ns > previous_.blocked_ns)
    none_ready_ns_ = look.from.time_ns - Between(previous_, look.from).cpu_ns;
  if (root == nullptr && look.kind == TrackLook::Kind::kWait) none_ready_ns_ = look.to.time_ns;
  if (root != nullptr) Enter(look, *root, probed_since_ns);
  return true;
}

void TrackFollower::AfterLook(const TrackLook& look, int64_t probed_since_ns) {
  TellResumeUpTo(INT64_MAX);
  if (look.suspends()) {
    Suspend(look, probed_since_ns);
  } else if (look.track_kind == TrackKind::kGreenlet && !look.has_step_frames) {
    // A hub is a track only while it runs a callback of the job's.
    emit_({.at = look.from, .track = look.track, .kind = look.track_kind}, nullptr);
    tracks_.erase(std::exchange(running_, 0));
  }
  TellResumeUpTo(INT64_MAX);
  previous_ = look.to;
}

void TrackFollower::TellResumeUpTo(int64_t time_ns) {
  if (!untold_resume_ || untold_resume_->at.time_ns > time_ns) return;
  emit_(*untold_resume_, nullptr);
  untold_resume_.reset();
}

const PythonFrame* TrackFollower::FindRoot(TrackLook& look) const {
  const std::vector<PythonFrame>& frames = look.stack->frames;
  size_t count = frames.size();
  if (look.in_greenlet) {
    if (count == 0 || !(look.has_step_frames || tracks_.contains(frames.back().address)))
      return nullptr;
  } else {
    while (count > 0 && (frames[count - 1].code == nullptr ||
                         (frames[count - 1].code->head().flags & CodeHead::kCoroutine) == 0)) {
      --count;
    }
    if (count == 0) return nullptr;
  }
  look.track_kind = look.in_greenlet ? TrackKind::kGreenlet : TrackKind::kTask;
  look.track_frames = count;
  return &frames[count - 1];
}

bool TrackFollower::IsMisleading(const TrackLook& look, uint64_t root) const {
  if (look.stack->end != PythonStack::End::kRoot) return true;
  if (look.hit == nullptr && look.stack->may_lack_inner_frames) return true;
  const uint64_t left = look.in_greenlet ? FirstFrameOf(*look.stack) : root;
  if (look.hit == nullptr && left != 0 && left == just_suspended_)
    return look.from.cpu_ns - previous_.cpu_ns < kSuspendingNs;
  // A task may run synchronous code in a greenlet, whose stack does not lead back to it.
  return running_ != 0 && !look.in_greenlet && root == 0 && !look.stack->frames.empty() &&
         look.stack->frames.back().address != loop_base_;
}

// A task links its frames one by one as it resumes, and unlinks them so as it suspends. A sample in
// between lacks the inner ones, though their calls go on.
bool TrackFollower::IsPassingThrough(const TrackLook& look, const PythonFrame& root) const {
  const auto track = tracks_.find(root.address);
  const PythonFrame& innermost = look.stack->frames.front();
  return look.kind == TrackLook::Kind::kSample && track != tracks_.end() &&
         look.track_frames < track->second.depth && innermost.code != nullptr &&
         std::ranges::binary_search(innermost.code->study().units_of_awaits, innermost.unit);
}

void TrackFollower::Leave(TrackLook& look, bool is_probed) {
  const Track track = tracks_.at(running_);
  look.left_track = track.id;
  // A task can also yield without a future.
  look.left_has_ended = is_probed && track.kind == TrackKind::kGreenlet;
  // The release of a task's coroutine ends its step exactly.
  const Moment at = look.kind == TrackLook::Kind::kDataHit && look.track_frames == 0
                        ? look.from
                        : look.GuessEnd().at;
  emit_({.at = at, .track = track.id, .kind = track.kind}, nullptr);
  if (look.left_has_ended) {
    tracks_.erase(running_);
    roots_.erase(std::exchange(running_greenlet_, 0));
  }
  running_ = 0;
  resumed_.reset();
  switched_ns_ = look.previous.time_ns;
}

void TrackFollower::Enter(TrackLook& look, const PythonFrame& root, int64_t probed_since_ns) {
  if (running_ == 0) Trim();
  Track& track = tracks_[root.address];
  const bool is_wake_up = look.kind == TrackLook::Kind::kWakeUp;
  if (track.id == 0 || track.root_code != CodeAddressOf(root)) {
    track = {.id = (*next_id_)++, .kind = look.track_kind, .root_code = CodeAddressOf(root)};
    // It has not suspended since the probe was set, so it is new, or has waited all that time.
    if (!is_wake_up) track.seen_ns = previous_.time_ns;
  } else if (track.suspended_ns == 0 && running_ == 0 && !is_wake_up) {
    track.seen_ns = previous_.time_ns;  // Most likely it has ended, and this one has its frame.
  }
  if (running_ == 0)
    Resume(root.address, is_wake_up ? StepMark{.at = look.from} : look.GuessBegin());
  look.track = track.id;
  look.known_since_ns = track.seen_ns >= probed_since_ns ? track.seen_ns : 0;
  look.resumed = std::exchange(resumed_, std::nullopt);
  track.seen_ns = look.to.time_ns;
  track.depth = look.track_frames;
  loop_base_ = look.stack->frames.back().address;
}

void TrackFollower::Resume(uint64_t root, const StepMark& when) {
  Track& track = tracks_.at(root);
  TrackSwitch change{.at = when.at, .track = track.id, .kind = track.kind, .resumes = true};
  if (const int64_t suspended_ns = std::exchange(track.suspended_ns, 0); suspended_ns != 0) {
    if (shortest_waits_.size() >= kMaxPlacesOfWaits) shortest_waits_.clear();
    int64_t& shortest_ns = shortest_waits_.try_emplace(track.place, INT64_MAX).first->second;
    shortest_ns = std::min(shortest_ns, when.at.time_ns - suspended_ns);
    change.ready_ns = std::max(none_ready_ns_, suspended_ns + shortest_ns);
    none_ready_ns_ = std::max(none_ready_ns_, suspended_ns);
    switched_ns_ = when.sampled ? previous_.time_ns : when.at.time_ns;
  }
  untold_resume_ = std::move(change);
  running_ = root;
  resumed_ = when;
}

void TrackFollower::Suspend(const TrackLook& look, int64_t probed_since_ns) {
  if (running_ != 0) {
    Track& track = tracks_.at(running_);
    track.suspended_ns = look.from.time_ns;
    track.place = PlaceOf(*look.stack, look.track_frames);
    emit_({.at = look.from,
           .track = track.id,
           .kind = track.kind,
           .runs_since_ns = std::max(switched_ns_, probed_since_ns)},
          look.stack);
  }
  switched_ns_ = look.from.time_ns;
  just_suspended_ = std::exchange(running_, 0);
  if (look.kind != TrackLook::Kind::kGreenletSwitch) return;
  if (just_suspended_ != 0 && running_greenlet_ != 0) roots_[running_greenlet_] = just_suspended_;
  just_suspended_ = FirstFrameOf(*look.stack);
  running_greenlet_ = look.next_greenlet;
  const auto next = roots_.extract(look.next_greenlet);
  if (next && tracks_.contains(next.mapped())) Resume(next.mapped(), {.at = look.from});
}

void TrackFollower::Trim() {
  if (roots_.size() >= kMaxTracksOfThread) roots_.clear();
  if (tracks_.size() < kMaxTracksOfThread) return;
  absl::erase_if(tracks_, [](const auto& entry) { return entry.second.suspended_ns == 0; });
  if (tracks_.size() >= kMaxTracksOfThread / 2) tracks_.clear();
}

}  // namespace stepscope
