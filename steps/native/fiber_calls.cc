#include "steps/native/fiber_calls.h"

#include <algorithm>

namespace stepscope {
namespace {

// Half of the smallest stack that libraries give a fiber.
constexpr uint64_t kSameFiberBytes = 8 << 10;
constexpr size_t kMaxFibersOfThread = 16'384;

// A loop's passes stay the thread's, since nothing would show that a fiber has left it.
CallTracker::Context OnTrack(CallTracker::Context context, uint64_t track) {
  context.emit = [emit = context.emit, track](StepMark mark, const StepFunction* function) {
    if (mark.kind != StepMark::Kind::kArrival) {
      mark.track = track;
      mark.track_kind = TrackKind::kFiber;
    }
    emit(std::move(mark), function);
  };
  return context;
}

}  // namespace

FiberCalls::Fibers::iterator FiberCalls::Near(uint64_t sp) {
  const auto found = fibers_.lower_bound(sp - kSameFiberBytes);
  if (found == fibers_.end()) return found;
  const uint64_t lowest =
      std::min(found->first, found->second.calls.innermost_slot().value_or(UINT64_MAX));
  return lowest <= sp + kSameFiberBytes ? found : fibers_.end();
}

void FiberCalls::OnHit(const CallTracker::Hit& hit, const Context& context) {
  auto fiber = Near(hit.sp);
  if (fiber == fibers_.end()) {
    if (fibers_.size() >= kMaxFibersOfThread)
      std::erase_if(fibers_, [](const auto& one) { return !one.second.calls.innermost_slot(); });
    if (hit.enters.empty() || fibers_.size() >= kMaxFibersOfThread) return;
    fiber = fibers_.emplace(hit.sp, Fiber{(*context.next_track)++, CallTracker(hit.at)}).first;
  }
  SwitchTo(fiber->second.track, hit.at, hit.at, context);
  fiber->second.calls.OnHit(hit, OnTrack(context.calls, fiber->second.track));
}

void FiberCalls::OnStack(const StackObservation& seen, const Context& context) {
  auto fiber = fibers_.end();
  for (const NativeFrame& frame : seen.stack->frames) {
    if (fiber == fibers_.end()) fiber = Near(frame.sp);
  }
  SwitchTo(fiber == fibers_.end() ? 0 : fiber->second.track, seen.from, seen.to, context);
  if (fiber != fibers_.end())
    fiber->second.calls.OnStack(seen, {}, OnTrack(context.calls, fiber->second.track));
}

void FiberCalls::OnOwnStack(const Moment& from, const Moment& to, const Context& context) {
  SwitchTo(0, from, to, context);
}

void FiberCalls::SwitchTo(uint64_t track, const Moment& from, const Moment& to,
                          const Context& context) {
  if (track != running_ && previous_.time_ns != 0) {
    const Moment at = previous_.After({.cpu_ns = Between(previous_, from).cpu_ns / 2});
    if (running_ != 0) context.emit({.at = at, .track = running_, .kind = TrackKind::kFiber});
    if (track != 0)
      context.emit({.at = at, .track = track, .kind = TrackKind::kFiber, .resumes = true});
  }
  running_ = track;
  previous_ = to;
}

void FiberCalls::ForEach(
    const Context& context,
    const std::function<void(CallTracker&, const CallTracker::Context&)>& visit) {
  for (auto& [sp, fiber] : fibers_) visit(fiber.calls, OnTrack(context.calls, fiber.track));
}

}  // namespace stepscope
