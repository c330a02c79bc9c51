#include "steps/native/sampled_calls.h"

#include <algorithm>

namespace stepscope {

SampledCalls SampledCalls::Forked(const Moment& start) const {
  SampledCalls child(start);
  child.calls_ = calls_;
  for (Call& call : child.calls_) call.is_step = false;
  return child;
}

std::vector<SampledCalls::Call> SampledCalls::CallsIn(const NativeStack& stack,
                                                      std::span<const StepFunctionPtr> functions) {
  std::vector<Call> calls;
  const std::vector<NativeFrame>& frames = stack.frames;
  for (size_t i = frames.size() - 1; i-- > 0 && calls.size() < CallTracker::kMaxStepDepth;) {
    const CodeRegion* region = frames[i].region;
    if (region == nullptr || region->module == nullptr) continue;
    const uint64_t address = frames[i].address - region->bias;
    for (const StepFunctionPtr& function : functions) {
      if (function->module_id != region->module->id() ||
          !(function->Contains(address) || function->flow->Contains(address))) {
        continue;
      }
      const bool is_continued =
          function->is_part && !calls.empty() && calls.back().function->series == function->series;
      if (is_continued) continue;
      calls.push_back(
          {function, frames[i + 1].sp - kReturnAddressSize, frames[i + 1].address + 1, address});
    }
  }
  return calls;
}

bool SampledCalls::GoesOn(const Call& call, const Call* seen, const NativeStack& stack) {
  if (seen != nullptr) {
    return call.position != 0 && call.function->flow->MayReach(call.position, seen->position);
  }
  if (stack.end != StackEnd::kRoot && call.slot >= stack.frames.back().sp) return true;
  return call.function->may_jump_out && std::ranges::any_of(stack.frames, [&](const auto& frame) {
           return frame.sp == call.slot + kReturnAddressSize &&
                  frame.address + 1 == call.return_address;
         });
}

void SampledCalls::OnStack(const StackObservation& seen_stack,
                           std::span<const StepFunctionPtr> functions, int64_t watched_since_ns,
                           const Emit& emit) {
  const NativeStack& stack = *seen_stack.stack;
  if (stack.frames.empty() || stack.in_signal_handler) return;
  const Moment before = std::exchange(previous_, seen_stack.to);
  if (functions.empty()) return;
  const int64_t error = std::max<int64_t>(seen_stack.from.time_ns - before.time_ns + 1, 0) / 2;
  const auto midway = [&](StepMark::Kind kind, uint32_t series) {
    return StepMark{.at = Interpolate(before, seen_stack.from, before.time_ns + error),
                    .kind = kind,
                    .series = series,
                    .sampled = true,
                    .error_ns = error};
  };

  std::vector<Call> seen = CallsIn(stack, functions);
  size_t open = 0;
  for (; open < calls_.size(); ++open) {
    Call& call = calls_[open];
    const auto same = std::ranges::find_if(seen, [&](const Call& now) {
      return now.function == call.function && now.slot == call.slot &&
             now.return_address == call.return_address;
    });
    if (!GoesOn(call, same == seen.end() ? nullptr : &*same, stack)) break;
    if (same == seen.end()) {
      if (stack.end == StackEnd::kRoot) call.position = 0;
      continue;
    }
    const StepFunction& function = *call.function;
    if (function.is_line &&
        !function.flow->MayReach(call.position, same->position, function.entry)) {
      emit(midway(StepMark::Kind::kArrival, function.series), &function);
    }
    call.position = same->position;
    seen.erase(same);
  }
  CloseFrom(open, midway(StepMark::Kind::kEnd, 0), emit);

  const bool was_under_way = before.time_ns < watched_since_ns;
  for (Call& call : seen) {
    // Steps end innermost first, so none can be slipped in under one that is open.
    if (!calls_.empty() && call.slot > calls_.back().slot) continue;
    const StepFunction& function = *call.function;
    call.is_step = !function.is_loop;
    if (call.is_step && was_under_way) {
      emit({.at = before, .series = function.series, .sampled = true, .began_before_attach = true},
           &function);
    } else if (call.is_step) {
      emit(midway(StepMark::Kind::kBegin, function.series), &function);
    } else if (!was_under_way &&
               (!function.is_line ||
                !function.flow->MayReach(function.flow->entry(), call.position, function.entry))) {
      emit(midway(StepMark::Kind::kArrival, function.series), &function);
    }
    calls_.push_back(std::move(call));
  }
}

void SampledCalls::OnExec(const Moment& at, const Emit& emit) {
  CloseFrom(0, {.at = at, .kind = StepMark::Kind::kEnd, .status = StepStatus::kUnfinished}, emit);
  previous_ = at;
}

void SampledCalls::CloseFrom(size_t first, StepMark mark, const Emit& emit) {
  for (; calls_.size() > first; calls_.pop_back()) {
    mark.series = calls_.back().function->series;
    if (calls_.back().is_step) emit(mark, nullptr);
  }
}

}  // namespace stepscope
