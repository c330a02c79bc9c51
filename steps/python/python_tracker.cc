#include "steps/python/python_tracker.h"

#include <algorithm>

namespace stepscope {

PythonTracker::PythonTracker(const Moment& start, bool found_at_attach, Emit emit)
    : look_{.previous = start, .first_since_attach = found_at_attach, .emit = std::move(emit)} {}

void PythonTracker::OnStack(const Moment& from, const Moment& to, const PythonStack& stack,
                            const WatchHit* hit, const StepCodes& codes) {
  if (stack.end == PythonStack::End::kUnreadable && hit == nullptr) return;
  look_.stack = &stack;
  look_.hit = hit;
  look_.at = from;
  look_.steps.clear();
  const StepCode* arrived = nullptr;
  for (size_t i = stack.frames.size(); !codes.empty() && i-- > 0;) {
    const PythonFrame& frame = stack.frames[i];
    const auto found = frame.code == nullptr ? codes.end() : codes.find(frame.code->head().address);
    if (found == codes.end()) continue;
    for (const StepCodePtr& code : found->second) {
      if (!code->IsCodeOf(frame) || code->is_on_tracks) continue;
      look_.steps.push_back({code, i});
      if (i == 0 && Arrives(*code)) arrived = code.get();
      // An exit parts two calls, however close they are.
      if (look_.HitOn(code->exit)) arrivals_.erase(code->arrival.address);
    }
  }
  if (const auto released = codes.find(hit == nullptr ? 0 : hit->address);
      released != codes.end()) {
    for (const StepCodePtr& code : released->second) arrivals_.erase(code->arrival.address);
  }
  if (arrived != nullptr && arrivals_[hit->address].IsRepeat(stack, hit->pc, from.cpu_ns))
    arrived = nullptr;
  const bool entered = arrived != nullptr && arrived->site == StepCode::kEntry;
  calls_.OnLook(look_, entered ? arrived->code.get() : nullptr);
  FollowLoops(arrived != nullptr);
  look_.previous = to;
  look_.first_since_attach = false;
}

bool PythonTracker::Arrives(const StepCode& code) const {
  return look_.HitOn(code.arrival) && code.ArrivesFrom(look_.stack->frames[0].unit);
}

void PythonTracker::FollowLoops(bool is_new_arrival) {
  // A generator's frame leaves the stack while it is suspended.
  std::erase_if(loops_, [this](const Loop& loop) {
    return (loop.code->code->head().flags & CodeHead::kResumable) == 0 &&
           std::ranges::count(look_.steps, loop.code, &PythonLook::Step::code) == 0;
  });
  for (auto step = look_.steps.begin(); step != look_.steps.end(); ++step) {
    const StepCode& code = *step->code;
    const bool has_inner_call = std::ranges::find(std::next(step), look_.steps.end(), step->code,
                                                  &PythonLook::Step::code) != look_.steps.end();
    if (!code.is_loop || code.is_header || has_inner_call) continue;
    Loop now{step->code, look_.PositionAt(step->index), look_.PositionAt(step->index + 1),
             look_.PassOfCaller(step->index)};
    auto before = std::ranges::find(loops_, step->code, &Loop::code);

    if (step->index == 0 && look_.HitOn(code.arrival)) {
      if (is_new_arrival && Arrives(code)) {
        look_.emit({.at = look_.at, .kind = StepMark::Kind::kArrival, .series = code.series},
                   &code);
      }
      now.position.unit = std::max(code.site, 0);
    } else if (!look_.Watched(code) && !look_.first_since_attach && !code.is_copy) {
      const bool resumable = (code.code->head().flags & CodeHead::kResumable) != 0;
      const bool same_call =
          before != loops_.end() && before->position.address == now.position.address &&
          (resumable || (before->caller == now.caller &&
                         !CallerPass::Differ(before->caller_pass, now.caller_pass)));
      if (same_call ? code.bytecode.CameBy(code.site, before->position.unit, now.position.unit)
                    : now.position.unit >= code.site) {
        look_.emit(look_.Midway(code, StepMark::Kind::kArrival), &code);
      }
    }
    (before == loops_.end() ? loops_.emplace_back() : *before) = std::move(now);
  }
}

void PythonTracker::OnExec(const Moment& at) {
  calls_.EndAll(at, look_);
  loops_.clear();
  arrivals_.clear();
  look_.previous = at;
  look_.first_since_attach = false;
}

}  // namespace stepscope
