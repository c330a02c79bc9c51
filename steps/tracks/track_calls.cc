#include "steps/tracks/track_calls.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/clock.h"
#include "steps/tracks/track_follower.h"

namespace stepscope {
namespace {

using MarkKind = StepMark::Kind;

constexpr size_t kMaxTracksWithCalls = 16'384;
constexpr size_t kMaxCallsOfTrack = 64;
// Of suspended tracks in one Check, at two reads each.
constexpr size_t kCheckedAtOnce = 64;
// A connection's loop may come round for each line of a request. Such passes belong together.
constexpr int64_t kShortestRequestPassNs = 2 * kMillisecond;
constexpr int64_t kLatestRereadNs = 500 * kMicrosecond;
// After the first, a look may still show that another task has taken over the frame.
constexpr int kChecksToBeLive = 2;

std::optional<CallerPass> PassOf(const TrackLook& look, size_t index, const TrackedCode& code) {
  if (!code.is_head()) return PythonLook{.stack = look.stack}.PassOfCaller(index);
  const ManagedLoop own{look.stack->frames[index].address, code.loop->head};
  for (const auto& [loop, count] : look.stack->counts) {
    if (loop == own && count.counter == 0) return CallerPass{loop, count};
  }
  return std::nullopt;
}

// The loops around the frames from `first` up to `end`. One that has not been read counts as one.
size_t LoopsAround(const PythonStack& stack, size_t first, size_t end) {
  size_t count = 0;
  for (size_t index = first; index < end; ++index) {
    const PythonFrame& frame = stack.frames[index];
    const ManagedCode* code = frame.code == nullptr ? nullptr : frame.code->study().outline.get();
    count +=
        code == nullptr ? 1 : std::ranges::count_if(code->shape.loops(), [&](const CodeLoop& loop) {
          return loop.Contains(std::max(frame.unit, 0));
        });
  }
  return count;
}

StepMark Released(const TrackLook& look) {
  const absl::string_view exception = look.hit->exception;
  // That is how a coroutine may hand over its result.
  return exception.empty() || exception == "StopIteration" ? StepMark{.at = look.from}
                                                           : FailedAt(look.from, exception);
}

bool IsRelease(const TrackLook& look, const TrackedCode& code) {
  return code.exit_kind == StepCode::Exit::kRelease && look.HitOn(code.exit);
}

}  // namespace

std::optional<size_t> TrackCalls::View::IndexOf(const Call& call) const {
  for (size_t index = first_frame; index < end_frame; ++index) {
    const PythonFrame& frame = look.stack->frames[index];
    if (frame.address == call.position.address && frame.code != nullptr &&
        frame.code->head().address == call.frame_code->head().address) {
      return index;
    }
  }
  return std::nullopt;
}

int32_t TrackCalls::View::UnitOf(const Call& call, size_t index) const {
  const int32_t unit = look.stack->frames[index].unit;
  return index == 0 && unit == call.arrived_from && !Arrives(*call.code, index) ? call.code->site
                                                                                : unit;
}

bool TrackCalls::View::Arrives(const TrackedCode& code, size_t index) const {
  return index == 0 && arrived != nullptr && arrived->arrival == code.arrival;
}

void TrackCalls::OnLook(const TrackLook& look, const TrackedCodes& codes, const Turn& turn) {
  if (look.left_track != 0) OnLeft(look);
  const bool may_begin = look.from.time_ns >= turn.from_ns && look.from.time_ns < turn.until_ns;
  const auto follow = [&](uint64_t id, size_t first_frame, size_t end_frame, int64_t known_ns) {
    if (tracks_.size() >= kMaxTracksWithCalls && !tracks_.contains(id)) return;
    Track& track = tracks_[id];
    if (id != 0) {
      const PythonFrame& root = look.stack->frames[end_frame - 1];
      track.kind = look.track_kind;
      track.root = root.address;
      if (track.root_code.get() != root.code && root.code != nullptr)
        track.root_code = root.code->shared_from_this();
    }
    Follow(
        {look, id, track, first_frame, end_frame, may_begin, may_begin && known_ns > turn.from_ns},
        codes);
    if (track.calls.empty()) tracks_.erase(id);
  };
  if (look.track_kind != TrackKind::kGreenlet) {
    follow(0, look.track_frames, look.stack->frames.size(), thread_seen_ns_);
    thread_seen_ns_ = look.to.time_ns;
  }
  if (look.track != 0) follow(look.track, 0, look.track_frames, look.known_since_ns);
}

void TrackCalls::OnLeft(const TrackLook& look) {
  const auto found = tracks_.find(look.left_track);
  if (found == tracks_.end()) return;
  auto& [id, track] = *found;
  const auto first = [&calls = track.calls](const auto& is_it) -> size_t {
    return std::ranges::find_if(calls, is_it) - calls.begin();
  };
  if (look.track == 0) {
    const size_t released = first([&](const Call& call) { return IsRelease(look, *call.code); });
    if (released < track.calls.size()) Close(id, track, released, Released(look));
  }
  // A plain function cannot be suspended with its task.
  Close(id, track, first([&, kind = track.kind](const Call& call) {
          return look.left_has_ended ||
                 (kind == TrackKind::kTask &&
                  (call.frame_code->head().flags & CodeHead::kResumable) == 0);
        }),
        look.GuessEnd());
  track.left = look.GuessEnd();
  track.live_checks = 0;
  if (track.calls.empty()) tracks_.erase(found);
}

void TrackCalls::Follow(View view, const TrackedCodes& codes) {
  const TrackLook& look = view.look;
  const std::vector<PythonFrame>& frames = look.stack->frames;
  Track& track = view.track;
  if (view.first_frame == 0 && view.end_frame > 0 && look.kind == TrackLook::Kind::kDataHit) {
    for (const TrackedCodePtr& code : codes.MaybeOf(frames[0])) {
      if (code->IsCodeOf(frames[0]) && look.HitOn(code->arrival) &&
          code->ArrivesFrom(frames[0].unit))
        view.arrived = code.get();
    }
    if (view.arrived != nullptr &&
        repeats_[look.hit->address].IsRepeat(*look.stack, look.hit->pc, look.from.cpu_ns)) {
      view.arrived = nullptr;
    }
  }
  for (size_t call = track.calls.size(); call-- > 0;) {
    if (!HasEnded(view, track.calls[call])) continue;
    Leave(view.id, track, track.calls[call], EndOf(view, track.calls[call]));
    track.calls.erase(track.calls.begin() + static_cast<ptrdiff_t>(call));
  }
  track.left.reset();
  track.dead_ns = 0;
  track.live_ns = look.to.time_ns;
  for (Call& call : track.calls) {
    if (const std::optional<size_t> index = view.IndexOf(call)) Advance(view, call, *index);
  }
  for (size_t index = view.end_frame; index-- > view.first_frame;) {
    for (const TrackedCodePtr& code : codes.MaybeOf(frames[index])) {
      if (code->IsCodeOf(frames[index])) Open(view, code, index);
    }
  }
}

// The interpreter may read a call's first instruction again, later than RepeatFilter allows for.
bool TrackCalls::IsSameEntry(const View& view, const Call& call) {
  return call.began_ns && !view.track.left && call.code->IsUnstartedAt(call.position.unit) &&
         call.code->exit_watched_since_ns <= *call.began_ns && view.look.hit->pc != call.entry_pc &&
         view.look.from.cpu_ns - call.began_cpu_ns < kLatestRereadNs;
}

void TrackCalls::TakeFrame(uint64_t id, uint64_t frame) {
  if (owners_.size() >= kMaxTracksWithCalls) owners_.clear();
  const auto owner = tracks_.find(std::exchange(owners_[frame], id));
  if (owner == tracks_.end() || owner->first == 0 || owner->first == id) return;
  Track& track = owner->second;
  const auto gone =
      std::ranges::find(track.calls, frame, [](const Call& call) { return call.position.address; });
  if (track.left) Close(owner->first, track, gone - track.calls.begin(), *track.left);
  if (track.calls.empty()) tracks_.erase(owner);
}

bool TrackCalls::HasEnded(const View& view, const Call& call) {
  const std::optional<size_t> index = view.IndexOf(call);
  const TrackedCode& code = *call.code;
  // A frame fetches its first instruction before it is linked, and a sample may fall in between.
  if (!index) {
    return code.is_loop || view.look.hit != nullptr || !code.IsUnstartedAt(call.position.unit) ||
           view.look.stack->PositionAt(0) != call.caller ||
           view.look.from.cpu_ns - call.began_cpu_ns > kLatestRereadNs;
  }
  const int32_t unit = view.UnitOf(call, *index);
  if (code.is_loop) return code.loop != nullptr && !code.loop->Contains(std::max(unit, 0));
  // The next call often has the same frame.
  if (view.Arrives(code, *index)) return !IsSameEntry(view, call);
  if (code.IsUnstartedAt(unit)) return !code.IsUnstartedAt(call.position.unit);
  if (view.Watches(code)) return false;
  return (view.track.left && view.look.kind != TrackLook::Kind::kWakeUp) ||
         code.bytecode.CameBy(StepCode::kEntry, call.position.unit, unit) ||
         (!code.is_coroutine() && view.look.stack->PositionAt(*index + 1) != call.caller);
}

StepMark TrackCalls::EndOf(const View& view, const Call& call) {
  const TrackedCode& code = *call.code;
  if (!view.track.left && IsRelease(view.look, code)) return Released(view.look);
  StepMark mark = view.track.left.value_or(view.look.GuessEnd());
  // It may have ended while it was taken to be suspended.
  if (!view.track.left && view.look.resumed && view.look.resumed->sampled) {
    mark = view.look.GuessBegin();
    mark.error_ns = std::max(mark.error_ns, mark.at.time_ns - view.track.live_ns);
  }
  return mark;
}

void TrackCalls::Open(const View& view, const TrackedCodePtr& code, size_t index) {
  const TrackLook& look = view.look;
  Track& track = view.track;
  // The passes of a --loop on a function go on while its caller does.
  const bool is_callers = code->is_loop && code->site == StepCode::kEntry &&
                          index + 1 < view.end_frame &&
                          look.stack->frames[index + 1].code != nullptr;
  const PythonFrame& frame = look.stack->frames[index + (is_callers ? 1 : 0)];
  const auto known = std::ranges::find_if(track.calls, [&](const Call& call) {
    return call.code == code && call.position.address == frame.address;
  });
  const bool arrives = view.Arrives(*code, index);
  const bool is_inside = code->is_loop
                             ? code->is_head() && code->loop->Contains(std::max(frame.unit, 0))
                             : !code->IsUnstartedAt(frame.unit);
  if (known == track.calls.end() &&
      (!(arrives || is_inside) || track.calls.size() >= kMaxCallsOfTrack))
    return;
  if (known != track.calls.end() && !(arrives && code->is_loop)) return;
  if (known == track.calls.end() && view.id != 0) TakeFrame(view.id, frame.address);
  Call& call = known != track.calls.end()
                   ? *known
                   : track.calls.emplace_back(code, frame.code->shared_from_this(),
                                              FramePosition{frame.address, frame.unit},
                                              look.stack->PositionAt(index + 1));
  if (arrives && code->serves && code->is_loop && call.began_ns && call.first_wait == 0 &&
      look.from.cpu_ns - call.began_cpu_ns < kShortestRequestPassNs) {
    call.has_request = call.is_in_body = true;
  } else if (arrives) {
    End(view.id, track, call, {.at = look.from, .kind = MarkKind::kEnd});
    if (view.may_begin) Begin(view.id, track, call, {.at = look.from});
  }
  if (arrives) {
    call.pass.reset();
    call.entry_pc = look.hit->pc;
    if (code->site == StepCode::kEntry) return;
    call.arrived_from = frame.unit;
    call.position.unit = code->site;
    return;
  }
  // A `while` loop may be entered past its head.
  const bool would_have_hit = view.Watches(*code) && (!code->is_loop || code->loop->tests_first);
  const int64_t known_ns = view.id == 0 ? thread_seen_ns_ : look.known_since_ns;
  if (view.may_guess && !would_have_hit && known_ns >= code->known_since_ns &&
      look.kind != TrackLook::Kind::kWakeUp) {
    Begin(view.id, track, call, look.GuessBegin());
  }
  Advance(view, call, index);
}

void TrackCalls::Advance(const View& view, Call& call, size_t index) {
  const TrackedCode& code = *call.code;
  const TrackLook& look = view.look;
  const int32_t unit = view.UnitOf(call, index);
  if (unit != code.site) call.arrived_from.reset();
  if ((code.is_head() || !code.is_loop) && !view.Arrives(code, index)) {
    if (look.resumed && std::exchange(call.is_idle, false)) {
      if (view.may_begin) Begin(view.id, view.track, call, *look.resumed);
      call.has_request = true;
    } else if (!view.Watches(code) && !(code.serves && code.is_loop) &&
               look.kind != TrackLook::Kind::kWakeUp) {
      GuessRepeat(view, call, index);
    }
    const std::optional<CallerPass> before = std::exchange(call.pass, PassOf(look, index, code));
    // A new step would have been a hit, so other tracks have moved the counter.
    if (look.resumed && view.Watches(code) && CallerPass::Differ(before, call.pass))
      call.code->shares_counter = true;
    if (look.suspends() && call.first_wait == 0) call.first_wait = PlaceOf(*look.stack, index + 1);
    if (code.is_loop) AdvanceLoop(view, call, index);
  }
  // The frame stays for a moment, and is then no step.
  if (index == 0 && code.exit_kind == StepCode::Exit::kReturn && look.HitOn(code.exit) &&
      code.bytecode.MayFollow(unit, code.return_unit)) {
    End(view.id, view.track, call, {.at = look.from, .kind = MarkKind::kEnd});
  }
  call.position.unit = unit;
}

void TrackCalls::AdvanceLoop(const View& view, Call& call, size_t index) {
  const TrackLook& look = view.look;
  TrackedCode& code = *call.code;
  const int32_t line = code.LineAt(view.UnitOf(call, index));
  call.is_in_body |= line != code.LineAt(code.site) && line != code.idle_line;
  if (!look.suspends() || !code.serves || line > code.idle_line) return;
  code.idle_line = line;
  call.is_idle = true;
  End(view.id, view.track, call,
      {.at = look.from, .kind = call.has_request ? MarkKind::kEnd : MarkKind::kDiscard});
}

// A counter says it best. Otherwise a pass is over once its frame has gone back. A step that waits
// where it first did may be the next, or be in an inner loop, or in a native call that switches.
TrackCalls::Repeat TrackCalls::RepeatOf(const View& view, const Call& call, size_t index) {
  const TrackLook& look = view.look;
  const TrackedCode& code = *call.code;
  const int32_t unit = view.UnitOf(call, index);
  const bool goes_back = code.is_loop && unit < call.position.unit &&
                         code.LineAt(unit) != code.LineAt(call.position.unit) &&
                         code.bytecode.CameBy(code.site, call.position.unit, unit);
  const bool waits_again = look.suspends() && call.first_wait == PlaceOf(*look.stack, index + 1);
  const std::optional<CallerPass> pass = PassOf(look, index, code);
  if (pass && call.pass && pass->loop == call.pass->loop) {
    const int64_t passes = call.pass->PassesUpTo(*pass).value_or(1);
    if (passes == 0 && !goes_back) return Repeat::kNo;
    // No look shows a greenlet's counter as it resumes, and others may have moved it.
    const bool is_greenlet = view.track.kind == TrackKind::kGreenlet;
    call.code->shares_counter |= is_greenlet && passes > 1;
    if (!call.code->shares_counter || !(is_greenlet || look.resumed))
      return passes <= 1 ? Repeat::kNext : Repeat::kUnknown;
    if (passes <= 1 && waits_again) return Repeat::kNext;
  }
  if (goes_back) return Repeat::kNext;
  if (!waits_again || (!code.is_loop && LoopsAround(*look.stack, index + 1, view.end_frame) == 0))
    return Repeat::kNo;
  const bool has_inner_loop = LoopsAround(*look.stack, 0, index + 1) > (code.is_loop ? 1 : 0);
  if (view.track.kind == TrackKind::kTask && !has_inner_loop) return Repeat::kNext;
  // A library's loop comes round only once its handler has been seen to be gone.
  return code.serves && !code.is_loop ? Repeat::kNo : Repeat::kUnknown;
}

void TrackCalls::GuessRepeat(const View& view, Call& call, size_t index) {
  const Repeat repeat = RepeatOf(view, call, index);
  if (repeat == Repeat::kNo) return;
  const TrackLook& look = view.look;
  StepMark mark = look.resumed && look.resumed->sampled ? *look.resumed : look.GuessEnd();
  mark.kind = repeat == Repeat::kNext ? MarkKind::kEnd : MarkKind::kUncounted;
  End(view.id, view.track, call, mark);
  if (repeat == Repeat::kNext && view.may_begin) Begin(view.id, view.track, call, mark);
}

void TrackCalls::Begin(uint64_t id, const Track& track, Call& call, StepMark mark) {
  call.began_ns = mark.at.time_ns;
  call.began_cpu_ns = mark.at.cpu_ns;
  call.is_in_body = call.is_idle = call.has_request = false;
  call.first_wait = 0;
  mark.kind = MarkKind::kBegin;
  mark.track = id;
  mark.track_kind = track.kind;
  if (!call.code->is_loop) mark.scope = call.code->scope;
  emit_(std::move(mark), *call.code, -1);
}

void TrackCalls::End(uint64_t id, const Track& track, Call& call, StepMark mark) {
  const std::optional<int64_t> began_ns = std::exchange(call.began_ns, std::nullopt);
  if (!began_ns) return;
  mark.track = id;
  mark.track_kind = track.kind;
  const int64_t length_ns =
      mark.kind == MarkKind::kEnd ? std::max<int64_t>(mark.at.time_ns - *began_ns, 0) : -1;
  emit_(std::move(mark), *call.code, length_ns);
}

void TrackCalls::Leave(uint64_t id, const Track& track, Call& call, StepMark mark) {
  const TrackedCode& code = *call.code;
  // The last visit of a loop's head only finds that it is over.
  const bool was_none =
      code.is_head() && (code.loop->tests_first || code.serves) && !call.is_in_body;
  mark.kind = was_none ? MarkKind::kDiscard : MarkKind::kEnd;
  if (!code.is_loop && code.exit_kind == StepCode::Exit::kReturn && call.began_ns &&
      code.exit_watched_since_ns <= *call.began_ns) {
    mark.status = StepStatus::kFailed;
    mark.failure = "exception";
  }
  End(id, track, call, std::move(mark));
}

void TrackCalls::Close(uint64_t id, Track& track, size_t first_call, const StepMark& mark) {
  for (; track.calls.size() > first_call; track.calls.pop_back())
    Leave(id, track, track.calls.back(), mark);
}

bool TrackCalls::Check(int64_t now_ns, IsLive is_live) {
  bool has_missed_switch = false;
  size_t checked = 0;
  const uint64_t first = std::exchange(next_checked_, 1);
  for (auto entry = tracks_.lower_bound(1); entry != tracks_.end();) {
    auto& [id, track] = *entry;
    if (track.dead_ns != 0) {
      const int64_t error_ns = (track.dead_ns - track.live_ns) / 2;
      Close(
          id, track, track.live_calls,
          track.left.value_or(StepMark{
              .at = {.time_ns = track.live_ns + error_ns}, .sampled = true, .error_ns = error_ns}));
      track.dead_ns = 0;
    } else if (track.left || (id >= first && checked < kCheckedAtOnce)) {
      if (!track.left && ++checked == kCheckedAtOnce) next_checked_ = id + 1;
      track.live_calls =
          std::ranges::find_if(track.calls,
                               [&, &one = track](const Call& call) {
                                 return one.kind == TrackKind::kGreenlet && one.root_code != nullptr
                                            ? !is_live(one.root, one.root_code->head())
                                            : !is_live(call.position.address,
                                                       call.frame_code->head());
                               }) -
          track.calls.begin();
      (track.live_calls < track.calls.size() ? track.dead_ns : track.live_ns) = now_ns;
      if (track.left && track.dead_ns == 0 && ++track.live_checks >= kChecksToBeLive) {
        track.left.reset();
        has_missed_switch |= track.calls.back().began_ns.has_value();
      }
    }
    entry = track.calls.empty() ? tracks_.erase(entry) : std::next(entry);
  }
  return has_missed_switch;
}

void TrackCalls::DropPasses(const Moment& at) {
  for (auto& [id, track] : tracks_) {
    for (Call& call : track.calls) {
      if (call.code->is_loop) End(id, track, call, {.at = at, .kind = MarkKind::kDiscard});
    }
    std::erase_if(track.calls, [](const Call& call) { return !call.began_ns; });
  }
  std::erase_if(tracks_, [](const auto& entry) { return entry.second.calls.empty(); });
}

void TrackCalls::OnReturn(const TrackLook& last) {
  for (auto& [id, track] : tracks_) {
    if (track.left || id == 0 || id == last.left_track)
      Close(id, track, 0, track.left.value_or(last.GuessEnd()));
  }
  tracks_.clear();
}

void TrackCalls::Abandon(const Moment& at) {
  for (auto& [id, track] : tracks_) {
    for (Call& call : track.calls | std::views::reverse)
      End(id, track, call, {.at = at, .kind = MarkKind::kEnd, .status = StepStatus::kUnfinished});
  }
  tracks_.clear();
}

void TrackCalls::Settle() {
  for (auto& [id, track] : tracks_) {
    if (track.left && track.dead_ns != 0) Close(id, track, track.live_calls, *track.left);
  }
  tracks_.clear();
}

bool TrackCalls::has_open_steps() const {
  return std::ranges::any_of(tracks_, [](const auto& entry) {
    return std::ranges::any_of(entry.second.calls,
                               [](const Call& call) { return call.began_ns.has_value(); });
  });
}

}  // namespace stepscope
