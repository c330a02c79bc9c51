#include "steps/native/call_tracker.h"

#include <algorithm>
#include <numeric>

#include "collector/arch/instructions.h"

namespace stepscope {
namespace {

constexpr size_t kMaxCalls = 1 << 16;
// A stack pointer further above a slot than this is on another stack: a signal's or a fiber's.
constexpr uint64_t kSameStackBytes = 4 << 20;

bool IsAbove(uint64_t sp, uint64_t slot) { return sp > slot && sp - slot < kSameStackBytes; }

// Whether a thread at `pc` is on the instruction at `site`, or in the trap of a probe there.
bool IsAt(uint64_t pc, uint64_t site) { return pc - site <= kBreakpointSize; }

// Whether a thread is back from a call, and no further than the probe that stands for its caller.
bool JustReturned(uint64_t pc, uint64_t sp, uint64_t slot, uint64_t return_address) {
  return sp == slot + kReturnAddressSize && pc - return_address <= kFurthestProbe;
}

}  // namespace

CallTracker CallTracker::Forked(const Moment& start) const {
  CallTracker child(start);
  child.calls_ = calls_;
  for (Call& call : child.calls_) call.is_step = false;
  return child;
}

void CallTracker::OnHit(const Hit& hit, const Context& context) {
  // A call made from the catching frame has the same slot as the call that threw.
  const uint64_t sp = hit.sp + static_cast<uint64_t>(hit.catches);
  while (!calls_.empty() && IsAbove(sp, calls_.back().slot)) {
    const Call& call = calls_.back();
    if (JustReturned(hit.pc, hit.sp, call.slot, call.return_address)) {
      Close({.at = hit.at}, context);
    } else if (hit.catches) {
      Close({.at = hit.at, .status = StepStatus::kFailed, .failure = "exception"}, context);
    } else {
      CloseUnseen(hit.at, context);
    }
  }
  for (const StepFunctionPtr& function : hit.enters) Enter(function, hit, context);
  if (!hit.returns_from.empty()) Return(hit, context);
  last_ = hit.at;
}

void CallTracker::Enter(const StepFunctionPtr& function, const Hit& hit, const Context& context) {
  if (function->is_loop && !function->jumps_to_entry) {
    return context.emit(
        {.at = hit.at, .kind = StepMark::Kind::kArrival, .series = function->series},
        function.get());
  }
  // Calls that have this slot either led here by a jump, or ended unseen.
  size_t first = calls_.size();
  while (first > 0 && calls_[first - 1].slot == hit.sp) --first;
  for (size_t i = first; i < calls_.size(); ++i) {
    const StepFunction& open = *calls_[i].function;
    const bool same_caller = calls_[i].return_address == hit.stack_word;
    const bool same_series = open.series == function->series;
    const bool same_code = open.entry == function->entry && open.module_id == function->module_id;
    // Recursion by tail calls is a loop within one call. It has not returned if that would have
    // shown.
    const bool looped = function->jumps_to_entry ||
                        (open.may_jump_out && WatchedSince(calls_[i], context) <= last_.time_ns);
    if (same_caller && same_series && same_code && looped) return;
    if (same_caller && !(same_series && same_code) && (open.may_jump_out || same_code)) continue;
    while (calls_.size() > i) CloseUnseen(hit.at, context);
  }
  const bool continues = function->is_part && !calls_.empty() && !calls_.back().function->is_part &&
                         calls_.back().function->series == function->series;
  if (continues || calls_.size() >= kMaxCalls) return;

  const bool is_step = !function->is_loop && calls_.size() < kMaxStepDepth;
  if (is_step || function->is_loop) {
    context.emit({.at = hit.at,
                  .kind = is_step ? StepMark::Kind::kBegin : StepMark::Kind::kArrival,
                  .series = function->series},
                 function.get());
  }
  calls_.push_back({function, hit.sp, hit.stack_word, is_step});
}

void CallTracker::Return(const Hit& hit, const Context& context) {
  if ((calls_.empty() || calls_.back().slot != hit.sp) && MayHaveMissedEntries(context)) {
    for (const StepFunctionPtr& function : hit.returns_from) {
      Adopt({function, hit.sp, hit.stack_word}, hit.at, context);
    }
  }
  // One return also ends the calls that led to this one by tail calls.
  while (!calls_.empty() && calls_.back().slot == hit.sp) Close({.at = hit.at}, context);
}

void CallTracker::OnStack(const StackObservation& seen, std::span<const StepFunctionPtr> functions,
                          const Context& context) {
  const std::vector<NativeFrame>& frames = seen.stack->frames;
  // A handler may be on a stack of its own, which says nothing of the calls that it interrupted.
  if (frames.empty() || seen.stack->in_signal_handler) return;
  const auto has_ended = [&](const Call& call) {
    if (JustReturned(frames[0].address, frames[0].sp, call.slot, call.return_address)) {
      return false;  // The probe there is about to say so, exactly.
    }
    uint64_t word = 0;
    return IsAbove(frames[0].sp, call.slot) ||
           (seen.copy->Read(call.slot, &word) && word != 0 && word != call.return_address);
  };
  while (!calls_.empty() && has_ended(calls_.back())) CloseUnseen(seen.from, context);

  for (size_t i = frames.size() - 1; MayHaveMissedEntries(context) && i-- > 0;) {
    const CodeRegion* region = frames[i].region;
    if (region == nullptr || region->module == nullptr) continue;
    const uint64_t address = frames[i].address - region->bias;
    for (const StepFunctionPtr& function : functions) {
      if (function->module_id != region->module->id() || !function->Contains(address)) continue;
      const auto at_leaf = [&](uint64_t site) { return i == 0 && IsAt(address, site); };
      const bool entering = i == 0 && address >= function->entry &&
                            address <= function->entry_probe + kBreakpointSize;
      if (entering || std::ranges::any_of(function->returns, at_leaf)) continue;
      Adopt({function, frames[i + 1].sp - kReturnAddressSize, frames[i + 1].address + 1}, seen.from,
            context);
    }
  }
  checked_ns_ = seen.to.time_ns;
  last_ = seen.to;
}

void CallTracker::OnExec(const Moment& at, const Context& context) {
  while (!calls_.empty()) Close({.at = at, .status = StepStatus::kUnfinished}, context);
  last_ = at;
}

void CallTracker::Abandon(uint32_t series_mask, const Context& context) {
  std::erase_if(calls_, [&](const Call& call) {
    const uint32_t series = call.function->series;
    const bool abandoned = (series_mask >> series & 1) != 0;
    if (abandoned && call.is_step) {
      context.emit({.at = last_,
                    .kind = StepMark::Kind::kEnd,
                    .series = series,
                    .status = StepStatus::kUnfinished},
                   nullptr);
    }
    return abandoned;
  });
}

void CallTracker::OnCleanExit(const Moment& at, const Context& context) {
  while (!calls_.empty() && last_.time_ns < context.blind.until_ns) CloseUnseen(at, context);
}

void CallTracker::Close(StepMark mark, const Context& context) {
  const Call call = std::move(calls_.back());
  calls_.pop_back();
  if (!call.is_step) return;
  mark.kind = StepMark::Kind::kEnd;
  mark.series = call.function->series;
  context.emit(std::move(mark), nullptr);
}

int64_t CallTracker::WatchedSince(const Call& call, const Context& context) {
  return std::max(context.blind.until_ns,
                  call.function->may_jump_out ? context.probed_since(call.return_address) : 0);
}

void CallTracker::CloseUnseen(const Moment& noticed, const Context& context) {
  const int64_t watched_since = WatchedSince(calls_.back(), context);
  // If no probe could have seen it return, it is taken to have returned.
  const bool may_have_returned = last_.time_ns < watched_since;
  const int64_t latest =
      may_have_returned ? std::min(noticed.time_ns, watched_since) : noticed.time_ns;
  const int64_t error = std::max<int64_t>(latest - last_.time_ns + 1, 0) / 2;
  Close({.at = Interpolate(last_, noticed, last_.time_ns + error),
         .status = may_have_returned ? StepStatus::kOk : StepStatus::kFailed,
         .failure = may_have_returned ? "" : "long jump or stack switch",
         .sampled = true,
         .error_ns = error},
        context);
}

void CallTracker::Adopt(Call call, const Moment& noticed, const Context& context) {
  const uint32_t series = call.function->series;
  // Steps of one series end innermost first, so one cannot be slipped in under another.
  const bool known_or_covered = std::ranges::any_of(calls_, [&](const Call& open) {
    return open.function->series == series && open.slot <= call.slot;
  });
  if (known_or_covered || call.function->is_loop || calls_.size() >= kMaxStepDepth) return;
  const BlindSpan& blind = context.blind;
  const int64_t earliest = std::max(blind.from_ns, checked_ns_);
  const int64_t latest = std::max(earliest, std::min(blind.until_ns, noticed.time_ns));
  const Moment begin =
      Interpolate(last_, noticed, blind.at_attach ? 0 : std::midpoint(earliest, latest));
  context.emit(
      {.at = begin,
       .series = series,
       .sampled = true,
       .error_ns = blind.at_attach ? 0 : std::max(begin.time_ns - earliest, latest - begin.time_ns),
       .began_before_attach = blind.at_attach},
      call.function.get());
  if (call.function->may_jump_out) adopted_callers_.push_back(call.return_address);
  const auto inner =
      std::ranges::find_if(calls_, [&](const Call& open) { return open.slot < call.slot; });
  calls_.insert(inner, std::move(call));
}

}  // namespace stepscope
