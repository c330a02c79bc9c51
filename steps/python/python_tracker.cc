#include "steps/python/python_tracker.h"

#include <algorithm>

namespace stepscope {
namespace {

// Reads of one instruction lie within this much CPU time, with their traps and a sample.
constexpr int64_t kRepeatWithinNs = 150'000;
constexpr uint64_t kFetchBytes = 32;

}  // namespace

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
      if (!code->IsCodeOf(frame)) continue;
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
  if (arrived != nullptr && IsRepeat()) arrived = nullptr;
  const bool entered = arrived != nullptr && arrived->site == StepCode::kEntry;
  calls_.OnLook(look_, entered ? arrived->code.get() : nullptr);
  FollowLoops(arrived != nullptr);
  look_.previous = to;
  look_.first_since_attach = false;
}

bool PythonTracker::Arrives(const StepCode& code) const {
  if (!look_.HitOn(code.arrival)) return false;
  const int32_t unit = look_.stack->frames[0].unit;
  if (code.site == StepCode::kEntry) return unit <= code.unstarted_unit();
  // From 3.11 a frame notes an instruction after it has fetched it.
  return code.minor < 11 || (unit != code.site && code.bytecode.MayFollow(unit, code.site));
}

bool PythonTracker::IsRepeat() {
  Arrival& last = arrivals_[look_.hit->address];
  // The opcode and its argument may be two loads, with the frame's unit stored between them.
  const bool same_fetch = last.position.address == look_.PositionAt(0).address &&
                          !last.pcs.empty() && look_.hit->pc - last.pcs.back() <= kFetchBytes;
  // A loop that is faster than the limit comes round to a machine instruction that it has used.
  const bool soon =
      last.position == look_.PositionAt(0) && look_.at.cpu_ns - last.cpu_ns < kRepeatWithinNs;
  const bool repeat = (same_fetch || soon) && last.caller == look_.PositionAt(1) &&
                      std::ranges::count(last.pcs, look_.hit->pc) == 0;
  if (!repeat) last.pcs.clear();
  last.position = look_.PositionAt(0);
  last.caller = look_.PositionAt(1);
  last.cpu_ns = look_.at.cpu_ns;
  last.pcs.push_back(look_.hit->pc);
  return repeat;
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
    if (!code.is_loop || has_inner_call) continue;
    Loop now{step->code, look_.PositionAt(step->index), look_.PositionAt(step->index + 1)};
    auto before = std::ranges::find(loops_, step->code, &Loop::code);

    if (step->index == 0 && look_.HitOn(code.arrival)) {
      if (is_new_arrival && Arrives(code)) {
        look_.emit({.at = look_.at, .kind = StepMark::Kind::kArrival, .series = code.series},
                   nullptr);
      }
      now.position.unit = std::max(code.site, 0);
    } else if (!look_.Watched(code) && !look_.first_since_attach && !code.is_copy) {
      const bool resumable = (code.code->head().flags & CodeHead::kResumable) != 0;
      const bool same_call = before != loops_.end() &&
                             before->position.address == now.position.address &&
                             (resumable || before->caller == now.caller);
      if (same_call ? code.bytecode.CameBy(code.site, before->position.unit, now.position.unit)
                    : now.position.unit >= code.site) {
        look_.emit(look_.Midway(code, StepMark::Kind::kArrival), nullptr);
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
