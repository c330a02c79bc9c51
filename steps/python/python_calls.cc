#include "steps/python/python_calls.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "collector/python/code_study.h"

namespace stepscope {
namespace {

using Exit = StepCode::Exit;

// Deeper calls are part of the step around them.
constexpr size_t kMaxStepDepth = 256;

// More between two looks are no steps that anyone could look into.
constexpr int64_t kMostUnseenCalls = 512;

// One place can call another function in each pass. Unless its code rules that out, it must first
// have kept to this one.
constexpr int kTrustedStreak = 2;

// From a new frame's reference to its first instruction, with a trap between.
constexpr int64_t kFrameSetUpNs = 100'000;

bool CallsOnceInEachPass(const PythonCode& caller, const FramePosition& position,
                         const std::optional<CallerPass>& pass) {
  const std::optional<Bytecode>& bytecode = caller.study().bytecode;
  if (!bytecode || !pass || position.address != pass->loop.frame) return false;
  const std::optional<Bytecode::Loop> loop = LoopAt(*bytecode, pass->loop.head);
  return loop && bytecode->RunsOnceInEachPass(*loop, position.unit);
}

bool CallsUnchangedName(const PythonCode& caller, const FramePosition& position,
                        const CallerPass& pass) {
  const std::optional<Bytecode>& bytecode = caller.study().bytecode;
  if (!bytecode) return false;
  const std::optional<Bytecode::Loop> loop = LoopAt(*bytecode, pass.loop.head);
  return loop && bytecode->CallsUnchangedName(*loop, position.unit);
}

}  // namespace

PythonCalls PythonCalls::Forked(const StepCodes& codes) const {
  PythonCalls child;
  for (Call call : calls_) {
    const auto copies = codes.find(call.code->code->head().address);
    if (copies == codes.end()) continue;
    const auto copy = std::ranges::find(copies->second, call.code->series, &StepCode::series);
    if (copy == copies->second.end()) continue;
    call.code = *copy;
    call.is_step = false;
    // Its last look may be long past, and the child's unit must not seem to have gone back.
    call.position.unit = StepCode::kEntry;
    child.calls_.push_back(std::move(call));
  }
  return child;
}

void PythonCalls::OnLook(const PythonLook& look, const PythonCode* entered) {
  has_hits_ |= look.hit != nullptr;
  begin_share_ = 0.5;
  const size_t open_before = calls_.size();
  CloseEnded(look, entered);
  const bool closed = calls_.size() < open_before;
  if (closed) referenced_at_ = 0;
  if (calls_.empty()) AddCallsBetweenLooks(look, closed ? 0.5 : 0);
  OpenNew(look, entered);
  referenced_at_ = look.hit != nullptr && !closed ? look.hit->address : 0;
  for (Call& call : calls_) {
    if (const std::optional<size_t> index = IndexOf(call, look)) {
      if (*index != 0 || call.position != look.PositionAt(0)) call.raised_at.reset();
      call.position = look.PositionAt(*index);
      if (auto pass = look.PassOfCaller(*index)) call.caller_pass = pass;
    }
  }
  CloseOnHit(look);
}

std::optional<size_t> PythonCalls::IndexOf(const Call& call, const PythonLook& look) {
  for (const PythonLook::Step& step : look.steps) {
    if (step.code == call.code && look.PositionAt(step.index).address == call.position.address) {
      return step.index;
    }
  }
  return std::nullopt;
}

bool PythonCalls::IsRelease(const Call& call, const PythonLook& look) {
  // Up to 3.11 it is the call's end only if the caller has not moved on.
  return call.code->exit_kind == Exit::kRelease && look.HitOn(call.code->exit) &&
         (call.code->minor >= 12 || look.PositionAt(0) == call.caller);
}

bool PythonCalls::HasEnded(const Call& call, const PythonLook& look, const PythonCode* entered) {
  const StepCode& code = *call.code;
  const bool watched = look.Watched(code);
  if (const std::optional<size_t> index = IndexOf(call, look)) {
    // The next call often has the same frame. From 3.12 no end passes unseen.
    if (entered != nullptr && *index == 0) return !watched || code.minor < 12;
    const bool caller_is_known = *index + 1 < look.stack->frames.size();
    return !watched && ((caller_is_known && look.PositionAt(*index + 1) != call.caller) ||
                        CallerPass::Differ(call.caller_pass, look.PassOfCaller(*index)) ||
                        code.bytecode.CameBy(StepCode::kEntry, call.position.unit,
                                             look.PositionAt(*index).unit));
  }
  if (look.stack->end != PythonStack::End::kRoot) return false;
  const bool not_yet_linked = call.position.unit <= code.unstarted_unit() && look.hit == nullptr &&
                              look.PositionAt(0) == call.caller;
  if (watched && not_yet_linked) return false;
  if (!watched || code.exit_kind != Exit::kRelease || call.raised_at || look.HitOn(code.exit) ||
      (entered != nullptr && look.PositionAt(1) == call.caller)) {
    return true;
  }
  // Its locals are freed between the frame's unlinking and its release, and that can take long.
  for (size_t i = 0; i <= look.stack->frames.size(); ++i) {
    if (look.PositionAt(i) == call.caller) return false;
  }
  return true;
}

int64_t PythonCalls::PassesBetween(const Call& call, const PythonLook& look) {
  const std::optional<size_t> index = IndexOf(call, look);
  if (!index || !call.is_step || look.Watched(*call.code) || !call.caller_pass) return 0;
  const std::optional<CallerPass> now = look.PassOfCaller(*index);
  if (!now || now->loop != call.caller_pass->loop) return 0;
  return call.caller_pass->PassesUpTo(*now).value_or(1) - 1;
}

void PythonCalls::CloseWithUnseenCalls(const PythonLook& look, int64_t passes) {
  const Call call = calls_.back();
  const StepCode& code = *call.code;
  // Each pass has made one call only if the loop's own code makes it, on every way through.
  const size_t index = IndexOf(call, look).value_or(0) + 1;
  const PythonCode* caller =
      index < look.stack->frames.size() ? look.stack->frames[index].code : nullptr;
  const bool is_counted = caller != nullptr && passes <= kMostUnseenCalls &&
                          look.PositionAt(index) == call.caller &&
                          CallsOnceInEachPass(*caller, call.caller, call.caller_pass);
  const auto share = [passes](int64_t boundary) {
    return (static_cast<double>(boundary) + 0.5) / static_cast<double>(passes + 1);
  };
  Close(look.Midway(code, StepMark::Kind::kEnd, share(0)), look);
  const int64_t each = is_counted ? 1 : passes;
  for (int64_t pass = 0; pass < passes; pass += each) {
    look.emit(look.Midway(code, StepMark::Kind::kBegin, share(pass)), &code);
    look.emit(look.Midway(code, is_counted ? StepMark::Kind::kEnd : StepMark::Kind::kUncounted,
                          share(pass + each)),
              nullptr);
  }
  begin_share_ = share(passes);
  latest_.reset();
}

void PythonCalls::RememberLoopCall(const Call& call) {
  if (!call.is_step || !call.caller_pass) return latest_.reset();
  const bool follows = latest_ && latest_->code == call.code && latest_->caller == call.caller &&
                       latest_->pass.PassesUpTo(*call.caller_pass) == 1;
  latest_ = {call.code, call.caller, *call.caller_pass, call.is_direct,
             follows ? latest_->streak + 1 : 0};
}

void PythonCalls::AddCallsBetweenLooks(const PythonLook& look, double from_share) {
  if (!latest_ || look.Watched(*latest_->code)) return;
  const auto& frames = look.stack->frames;
  size_t index = 0;
  while (index < frames.size() && frames[index].address != latest_->caller.address) ++index;
  const auto counted = std::ranges::find_if(look.stack->counts, [this](const auto& entry) {
    const auto& [loop, count] = entry;
    return loop == latest_->pass.loop && count.counter == 0;
  });
  if (index == frames.size() || frames[index].code == nullptr ||
      counted == look.stack->counts.end())
    return;
  const auto& [loop, count] = *counted;
  const int32_t unit = frames[index].unit;
  if (unit == latest_->caller.unit && index > 0 && look.steps.empty()) return latest_.reset();
  // The pass that the look falls in has made its call only if it is past that place.
  const int64_t calls =
      latest_->pass.PassesUpTo({loop, count}).value_or(0) - (unit > latest_->caller.unit ? 0 : 1);
  const PythonCode& caller = *frames[index].code;
  if (calls <= 0 || calls > kMostUnseenCalls ||
      !CallsOnceInEachPass(caller, latest_->caller, latest_->pass))
    return;
  if (latest_->streak < kTrustedStreak &&
      !(latest_->is_direct && CallsUnchangedName(caller, latest_->caller, latest_->pass)))
    return;
  const StepCode& code = *latest_->code;
  // What is left over is for a call that the look falls in.
  const double each = (1 - from_share) / static_cast<double>(calls + 1);
  begin_share_ = from_share + each / 2;
  for (int64_t call = 0; call < calls; ++call) {
    look.emit(look.Midway(code, StepMark::Kind::kBegin, begin_share_), &code);
    look.emit(look.Midway(code, StepMark::Kind::kEnd, begin_share_ += each), nullptr);
  }
  latest_->pass.count.least += calls;
  latest_->pass.count.most += calls;
}

void PythonCalls::CloseEnded(const PythonLook& look, const PythonCode* entered) {
  size_t open = 0;
  while (open < calls_.size() && !HasEnded(calls_[open], look, entered)) ++open;
  // A stack that is too deep hides the outer calls, but shows that the innermost has gone.
  if (open == calls_.size() && open > 0 && IsRelease(calls_.back(), look) &&
      look.PositionAt(0) == calls_.back().caller) {
    --open;
  }
  while (calls_.size() > open) {
    const Call& call = calls_.back();
    const bool left_by_exception = call.raised_at && call.caller == FramePosition();
    if (const int64_t passes = PassesBetween(call, look); passes > 0) {
      CloseWithUnseenCalls(look, passes);
    } else if (!IsRelease(call, look) || IndexOf(call, look) || left_by_exception) {
      CloseUnseen(look);
    } else if (look.hit->exception.empty()) {
      Close({.at = look.at}, look);
    } else {
      Close(FailedAt(look.at, look.hit->exception), look);
    }
  }
}

void PythonCalls::OpenNew(const PythonLook& look, const PythonCode* entered) {
  // Steps end innermost first, so none can be slipped in under one that is open.
  auto first_new = look.steps.begin();
  bool still_leaving = false;
  for (auto step = look.steps.begin(); step != look.steps.end(); ++step) {
    const uint64_t address = look.PositionAt(step->index).address;
    const bool is_leaving = address == leaving_frame_ && step->code->code.get() == leaving_code_ &&
                            !(entered != nullptr && step->index == 0);
    still_leaving |= is_leaving;
    if (is_leaving || (!calls_.empty() && address == calls_.back().position.address)) {
      first_new = std::next(step);
    }
  }
  if (!still_leaving) leaving_frame_ = 0;
  const bool too_deep_to_tell = !calls_.empty() && look.stack->end != PythonStack::End::kRoot &&
                                !IndexOf(calls_.back(), look);

  for (auto step = first_new; step != look.steps.end() && calls_.size() < kMaxStepDepth; ++step) {
    const StepCode& code = *step->code;
    const FramePosition position = look.PositionAt(step->index);
    const bool is_entry = entered != nullptr && step->index == 0;
    const bool hit_is_due =
        code.watched_since_ns <= look.at.time_ns && position.unit <= code.unstarted_unit();
    const bool is_open = std::ranges::any_of(calls_, [&](const Call& call) {
      return call.code == step->code && call.position.address == position.address;
    });
    if (code.is_loop || is_open || (!is_entry && (hit_is_due || too_deep_to_tell))) continue;
    StepMark mark = look.Midway(code, StepMark::Kind::kBegin, begin_share_);
    if (is_entry) {
      const bool just_referenced = referenced_at_ == code.code->head().address &&
                                   look.at.time_ns - look.previous.time_ns < kFrameSetUpNs;
      mark = {.at = just_referenced ? look.previous : look.at, .series = code.series};
    } else if (look.first_since_attach) {
      mark = {
          .at = look.previous, .series = code.series, .sampled = true, .began_before_attach = true};
    }
    look.emit(std::move(mark), &code);
    calls_.push_back(
        {.code = step->code,
         .position = position,
         .caller = look.PositionAt(step->index + 1),
         // Up to 3.10 each call enters the evaluator anew, and so all look alike.
         .is_direct = code.minor >= 11 && look.stack->frames[step->index].anchor == 0});
  }
}

void PythonCalls::CloseOnHit(const PythonLook& look) {
  // Two names for one function are two calls with one frame.
  for (size_t count = calls_.size(); count > 0 && IndexOf(calls_[count - 1], look) == 0; --count) {
    Call& call = calls_[count - 1];
    const StepCode& code = *call.code;
    const int32_t unit = call.position.unit;
    if (code.exit_kind == Exit::kReturn && look.HitOn(code.exit) &&
        code.bytecode.MayFollow(unit, code.return_unit)) {
      leaving_frame_ = call.position.address;
      leaving_code_ = code.code.get();
      Close({.at = look.at}, look);
    } else if (!look.HitOn(code.raise)) {
      return;
    } else if (code.minor < 11) {
      // Asking for the frame's line hits too.
      call.raised_in_block |= look.hit->in_block;
      if (!look.hit->in_block) call.raised_at = look.at;
    } else if (!look.hit->exception.empty() && !code.bytecode.HasHandlerAt(unit)) {
      leaving_frame_ = call.position.address;
      leaving_code_ = code.code.get();
      Close(FailedAt(look.at, look.hit->exception), look);
    } else if (!look.hit->exception.empty()) {
      // Raising it again puts the frame back where it was first raised, which hides the true place.
      const uint64_t object = look.hit->exception_object;
      const bool again = unit == call.handled_unit && object != 0 &&
                         (call.handled_object == 0 || call.handled_object == object);
      call.handled_unit = unit;
      call.handled_object = object;
      call.raised_at = again ? std::optional(look.at) : std::nullopt;
      call.raised_type = std::string(look.hit->exception);
    }
  }
}

void PythonCalls::CloseUnseen(const PythonLook& look) {
  const Call& call = calls_.back();
  if (call.raised_at) return Close(FailedAt(*call.raised_at, call.raised_type), look);
  StepMark mark = look.Midway(*call.code, StepMark::Kind::kEnd);
  // It has gone without its return, or a traceback has kept its frame.
  if (look.Watched(*call.code) && has_hits_ &&
      (call.code->exit_kind == Exit::kReturn || call.raised_in_block)) {
    mark.status = StepStatus::kFailed;
    mark.failure = "exception";
  }
  Close(std::move(mark), look);
}

void PythonCalls::Close(StepMark mark, const PythonLook& look) {
  const Call call = std::move(calls_.back());
  calls_.pop_back();
  mark.kind = call.code->is_on_tracks ? StepMark::Kind::kDiscard : StepMark::Kind::kEnd;
  mark.series = call.code->series;
  if (call.is_step) look.emit(std::move(mark), nullptr);
  RememberLoopCall(call);
}

void PythonCalls::Settle(const PythonLook& last) {
  while (!calls_.empty() && calls_.back().raised_at) CloseUnseen(last);
}

void PythonCalls::EndAll(const Moment& at, const PythonLook& last) {
  Settle(last);
  while (!calls_.empty()) Close({.at = at, .status = StepStatus::kUnfinished}, last);
}

}  // namespace stepscope
