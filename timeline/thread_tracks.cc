#include "timeline/thread_tracks.h"

#include <algorithm>
#include <utility>

namespace stepscope {

ThreadTracks::Track* ThreadTracks::Find(uint64_t id) {
  const auto found = tracks_.find(id);
  return found == tracks_.end() ? nullptr : &found->second;
}

void ThreadTracks::On(const TrackSwitch& change, OpenSteps& threads_own) {
  Resume(change.track, change.at, change.ready_ns);
  if (change.resumes) return;
  AdoptNamedSteps(change, threads_own);
  SuspendRunning(change.at, running() == nullptr ? nullptr : awaits_.Complete(change.stack));
}

void ThreadTracks::AdoptNamedSteps(const TrackSwitch& change, OpenSteps& threads_own) {
  std::erase_if(threads_own, [&](OpenStep& open) {
    const bool is_named = change.kind == TrackKind::kTask ? open.interleaved : open.token != 0;
    if (!is_named || open.step.start_ns < change.runs_since_ns) return false;
    Track& track =
        tracks_.try_emplace(change.track, change.kind, TrackClock(open.begin)).first->second;
    const Moment own = track.clock.At(change.at);
    open.begin.cpu_ns += own.cpu_ns - change.at.cpu_ns;
    open.begin.blocked_ns += own.blocked_ns - change.at.blocked_ns;
    open.begin.memory = track.clock.switched().memory;
    open.step.track = tracks_by_token_[open.token] = change.track;
    open.step.track_kind = track.kind;
    track.open.push_back(std::move(open));
    return true;
  });
}

void ThreadTracks::Resume(uint64_t id, const Moment& at, int64_t ready_ns) {
  if (id == running_id_) return;
  SuspendRunning(at, nullptr);
  running_id_ = id;
  Track* track = running();
  if (track == nullptr) return;
  ChargeSuspension(id, ready_ns, at.time_ns);
  track->clock.Resume(at);
}

void ThreadTracks::ChargeSuspension(uint64_t id, int64_t ready_ns, int64_t end_ns) {
  Track& track = tracks_.at(id);
  for (Sample& part : track.clock.Suspension(ready_ns, end_ns)) {
    part.thread = thread_;
    part.track = id;
    sink_->OnSuspension(part, track.open.SeriesMask());
    for (OpenStep& open : track.open) open.account.AddOwn(part);
  }
}

void ThreadTracks::SuspendRunning(const Moment& at, StackPtr stack) {
  if (Track* track = running()) {
    NoteRun(*track, track->clock.At(at));
    track->clock.Suspend(at, std::move(stack));
  }
  running_id_ = 0;
}

void ThreadTracks::NoteRun(Track& track, const Moment& now) {
  for (OpenStep& open : track.open) {
    const TimeSplit run =
        Between(std::ranges::max(open.begin, track.clock.switched(), {}, &Moment::time_ns), now);
    open.step.longest_run_ns = std::max(open.step.longest_run_ns, run.cpu_ns + run.blocked_ns);
  }
}

void ThreadTracks::Place(StepMark& mark) {
  using Kind = StepMark::Kind;
  const bool begins = mark.kind == Kind::kBegin || mark.kind == Kind::kArrival;
  if (const auto named = tracks_by_token_.extract(begins ? 0 : mark.token))
    mark.track = named.mapped();
  if (begins && mark.token != 0 && running() != nullptr && running()->kind == TrackKind::kGreenlet)
    mark.track = tracks_by_token_[mark.token] = running_id_;
  if (mark.track == 0) return;
  Track* track = Find(mark.track);
  const bool only_drops = mark.kind == Kind::kDiscard || mark.kind == Kind::kUncounted;
  // A step whose beginning was dropped has no track to end on.
  const bool stays_suspended =
      !begins &&
      (track == nullptr || (!track->clock.is_running() &&
                            (mark.sampled || mark.at.time_ns <= track->clock.switched().time_ns)));
  if (stays_suspended && !only_drops && track != nullptr) {
    ChargeSuspension(mark.track, INT64_MAX, mark.at.time_ns);
    track->clock.Switch(mark.at);
  } else if (!stays_suspended && !only_drops) {
    Resume(mark.track, mark.at, INT64_MAX);
  }
  if (track == nullptr)
    track = &tracks_.try_emplace(mark.track, mark.track_kind, TrackClock(mark.at)).first->second;
  mark.at = track->clock.At(mark.at);
  mark.track_kind = track->kind;
  if (track->clock.is_running()) NoteRun(*track, mark.at);
}

void ThreadTracks::DropIfEmpty(uint64_t id) {
  if (const Track* track = Find(id); track != nullptr && track->open.empty()) tracks_.erase(id);
}

void ThreadTracks::TellOngoing(uint64_t id, int64_t now_ns) const {
  const Track& track = tracks_.at(id);
  for (Sample& part : track.clock.Suspension(INT64_MAX, now_ns)) {
    part.thread = thread_;
    part.track = id;
    part.ongoing = true;
    sink_->OnSuspension(part, track.open.SeriesMask());
  }
}

}  // namespace stepscope
