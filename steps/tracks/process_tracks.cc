#include "steps/tracks/process_tracks.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/match.h"
#include "base/file.h"
#include "collector/python/code_study.h"
#include "collector/python/coroutines.h"
#include "collector/reasons/listeners.h"
#include "steps/discovery/policy.h"
#include "steps/live/site.h"

namespace stepscope {
namespace {

// A script starts its loop soon after it imports the library. A probe that came only with the first
// stack of a task would miss the first steps.
constexpr int64_t kTrialAfterImportNs = 500 * kMillisecond;
constexpr int64_t kRankingIntervalNs = 200 * kMillisecond;
// A server's thread that has had no step for this long is given back to the search for loops.
constexpr int64_t kClaimNs = 10 * kSecond;
constexpr int64_t kCheckIntervalNs = 15 * kMillisecond;
constexpr size_t kMaxTrackedCodes = 256;

bool IsModuleNamed(const CodeRegion* region, absl::string_view prefix) {
  return region != nullptr && region->module != nullptr &&
         absl::StartsWith(BaseName(region->module->path()), prefix);
}

bool HasCoroutine(const PythonStack& stack) {
  return std::ranges::any_of(stack.frames, [](const PythonFrame& frame) {
    return frame.code != nullptr && (frame.code->head().flags & CodeHead::kCoroutine) != 0;
  });
}

bool IsInFile(const PythonFrame& frame, absl::string_view part) {
  return frame.code != nullptr && absl::StrContains(frame.code->file(), part);
}

bool HasAsyncioFrame(const PythonStack& stack) {
  return std::ranges::any_of(stack.frames,
                             [](const PythonFrame& frame) { return IsInFile(frame, "/asyncio/"); });
}

// A loop in native code may have no frame of asyncio's around it, but it is not the selectors'.
bool IsIdleEventLoop(const PythonStack& stack, const stack_record& wait) {
  return IsEpollWait(static_cast<int32_t>(wait.registers[REGISTER_SYSCALL])) &&
         !stack.frames.empty() &&
         (!IsInFile(stack.frames[0], "/selectors.py") || HasAsyncioFrame(stack));
}

}  // namespace

ProcessTracks::ProcessTracks(const TargetProcess* target, TrackRun* run)
    : target_(target),
      run_(run),
      probes_(run->context.registers),
      census_(&run->context.python->stacks()) {}

ProcessTracks::Thread* ProcessTracks::Find(int32_t tid) {
  const auto found = threads_.find(tid);
  return found == threads_.end() ? nullptr : &found->second;
}

void ProcessTracks::OnThreadStart(const TreeObserver::NewThread& thread) {
  const int32_t tid = thread.tid;
  threads_.erase(tid);
  threads_.emplace(
      tid,
      Thread{TrackFollower(thread.at, &run_->next_track,
                           [this, tid](TrackSwitch change, const PythonStack* stack) {
                             Emit(tid, std::move(change), stack);
                           }),
             TrackCalls(thread.found_at_attach ? 0 : thread.at.time_ns,
                        [this, tid](StepMark mark, const TrackedCode& code, int64_t length_ns) {
                          Emit(tid, std::move(mark), code, length_ns);
                        })});
  probes_.OnThreadStart(*target_, thread);
}

void ProcessTracks::OnThreadEnd(int32_t tid, const std::optional<Moment>& exit) {
  probes_.OnThreadEnd(tid);
  Thread* thread = Find(tid);
  if (thread == nullptr) return;
  const TrackLook last{.from = exit.value_or(Moment()),
                       .previous = thread->follower.previous(),
                       .left_track = thread->running_track};
  exit ? thread->calls.OnReturn(last) : thread->calls.Settle();
  threads_.erase(tid);
}

void ProcessTracks::OnExec(int32_t tid, const Moment& at) {
  if (Thread* thread = Find(tid)) thread->calls.Abandon(at);
}

void ProcessTracks::OnCodeChange(bool is_loaded_now, int64_t time_ns) {
  for (const CodeRegion& region : target_->space.regions()) {
    if (!has_asyncio_module_ && IsModuleNamed(&region, "_asyncio.")) {
      has_asyncio_module_ = true;
      if (is_loaded_now) tasks_expected_until_ns_ = (loaded_ns_ = time_ns) + kTrialAfterImportNs;
    } else if (!has_greenlet_module_ && IsModuleNamed(&region, "_greenlet.")) {
      has_greenlet_module_ = true;
      if (is_loaded_now)
        greenlets_expected_until_ns_ = (loaded_ns_ = time_ns) + kTrialAfterImportNs;
    }
  }
}

void ProcessTracks::OnNamedCode(const PythonProcess& python, std::span<const StepCodePtr> codes) {
  named_.assign(codes.begin(), codes.end());
  TakeNamedCode(python);
}

void ProcessTracks::TakeNamedCode(const PythonProcess& python) {
  for (const StepCodePtr& code : named_) {
    const std::optional<Bytecode::Loop> loop = LoopAt(code->bytecode, code->loop_head.value_or(-1));
    const bool suspends = code->is_coroutine() && (!loop || code->bytecode.MayAwaitIn(*loop));
    if (code->is_on_tracks || !(suspends || runs_greenlets_)) continue;
    const auto& outline = StudyCode(*python.memory, *python.interpreter, *code->code).outline;
    if (outline == nullptr) continue;
    code->is_on_tracks = true;
    auto tracked = std::make_shared<TrackedCode>(*code, outline);
    tracked->named = code;
    tracked->known_since_ns = MonotonicNow();
    codes_.Add(std::move(tracked));
  }
}

void ProcessTracks::OnWatch(const PythonProcess& python, std::span<const uint8_t> bytes) {
  const auto& record = *reinterpret_cast<const python_record*>(bytes.data());
  const std::optional<TrackLook::Kind> kind =
      probes_.OnHit(record, python.interpreter->version.minor, codes_);
  Thread* thread = Find(record.header.tid);
  // Another source's hit may be the first sign of a greenlet.
  if (thread == nullptr || (!kind && (!has_greenlet_module_ || named_.empty()))) return;
  // Only the first way reads loops' counters, and only one source may take it for a hit.
  PythonRuntime& runtime = *run_->context.python;
  PythonStack& stack =
      kind ? *runtime.Decode(target_->pid, bytes) : runtime.stacks().Decode(python, bytes);
  const WatchHit hit = WatchHit::Of(record);
  TrackLook look{.kind = kind.value_or(TrackLook::Kind::kDataHit),
                 .stack = &stack,
                 .hit = &hit,
                 .from = MomentOf(record.header),
                 .to = MomentOf(record.header),
                 .next_greenlet = record.argument};
  runs_tasks_ |= look.kind == TrackLook::Kind::kAwait || look.kind == TrackLook::Kind::kWakeUp;
  thread->is_in_event_loop |= look.kind == TrackLook::Kind::kAwait;
  NoteGreenlets(python, *thread, look, nullptr);
  if (look.kind == TrackLook::Kind::kGreenletSwitch && !thread->runs_greenlets) return;
  const auto entered = codes_.At(hit.address - python.interpreter->layout.code_bytecode);
  if (record.new_frame != 0 && !entered.empty()) AddNewFrame(record, *entered.back(), stack);
  Look(python, record.header.tid, *thread, look);
}

void ProcessTracks::OnStack(const PythonProcess& python, int32_t tid,
                            const StackObservation& seen) {
  Thread* thread = Find(tid);
  const auto& stack = static_cast<const PythonStack&>(*seen.managed);
  // Taken before frames were being read, it does not show that there were none.
  if (thread == nullptr || (stack.frames.empty() && seen.to.time_ns < python.read_since_ns)) return;
  const bool waits = seen.begins_wait ? seen.sleeps : seen.sample->wait.blocked_ns > 0;
  const bool is_late = !waits && !run_->context.subscription->features().bpf;
  TrackLook look{.kind = waits ? TrackLook::Kind::kWait : TrackLook::Kind::kSample,
                 .stack = &stack,
                 .from = seen.from,
                 .to = seen.to,
                 .delay_ns = is_late ? kLatestOutsideReadNs : 0};
  if (waits && run_->discovers) run_->servers.OnWait(python, tid, seen);
  NoteGreenlets(python, *thread, look, seen.stack);
  const bool has_coroutine = HasCoroutine(stack);
  if (has_coroutine && !runs_tasks_ && HasAsyncioFrame(stack)) probes_.OnAsyncioLoop();
  thread->is_in_event_loop =
      !thread->runs_greenlets && (has_coroutine || (waits && IsIdleEventLoop(stack, *seen.record)));
  if (thread->is_in_event_loop && !thread->is_outranked)
    tasks_expected_until_ns_ =
        std::max(tasks_expected_until_ns_, seen.to.time_ns + Policy::kRecentNs);
  Look(python, tid, *thread, look);
  if (waits || !run_->discovers) return;
  // A hub's stack begins with its loop.
  const size_t loop_frames =
      look.track_kind == TrackKind::kTask         ? stack.frames.size() - look.track_frames
      : thread->runs_greenlets && look.track == 0 ? std::min<size_t>(stack.frames.size(), 1)
                                                  : 0;
  run_->servers.OnSample(python, tid, seen, loop_frames);
}

// A greenlet's stack ends at its own first function, so the thread's first frame changes.
void ProcessTracks::NoteGreenlets(const PythonProcess& python, Thread& thread,
                                  const TrackLook& look, const NativeStack* native) {
  if (!has_greenlet_module_ || thread.runs_greenlets || look.stack->frames.empty() ||
      look.stack->end != PythonStack::End::kRoot || runs_tasks_) {
    return;
  }
  const uint64_t before = std::exchange(thread.first_frame, look.stack->frames.back().address);
  const bool has_changed = before != 0 && before != thread.first_frame;
  const bool is_in_module =
      native != nullptr && std::ranges::any_of(native->frames, [](const NativeFrame& frame) {
        return IsModuleNamed(frame.region, "_greenlet.");
      });
  const bool shows_greenlet =
      look.kind == TrackLook::Kind::kGreenletSwitch ||
      (native == nullptr ? has_changed : is_in_module && (has_changed || before == 0));
  if (!shows_greenlet || thread.is_in_event_loop || !probes_.FindGreenlets(python)) return;
  thread.runs_greenlets = runs_greenlets_ = true;
  TakeNamedCode(python);
}

void ProcessTracks::Look(const PythonProcess& python, int32_t tid, Thread& thread,
                         TrackLook& look) {
  const int64_t time_ns = look.to.time_ns;
  if (!thread.runs_greenlets) run_->servers.OnLook(tid, *look.stack);
  const ServerThreads::Server* server = run_->servers.Find(tid);
  const bool has_tracks = thread.runs_greenlets || thread.is_in_event_loop ||
                          thread.running_track != 0 || thread.loop_caller;
  const bool has_use = run_->discovers || !codes_.in_order().empty() || NamesSteps(time_ns);
  if (!has_use ||
      (server == nullptr && !has_tracks && look.hit == nullptr && codes_.in_order().empty())) {
    thread.calls.Skip();
    UpdateClaim(tid, thread, time_ns, /*is_idle=*/false);
    return thread.follower.Skip(look.to);
  }
  if ((look.in_greenlet = thread.runs_greenlets); look.in_greenlet) {
    StudyFrames(python, *look.stack);
    look.has_step_frames =
        std::ranges::any_of(look.stack->frames, [this](const PythonFrame& frame) {
          return IsOwn(frame) || !codes_.MaybeOf(frame).empty();
        });
  }
  if (look.hit != nullptr && look.stack->end != PythonStack::End::kRoot) OnHitsLost(time_ns);
  if (!thread.follower.OnLook(look, probes_.switches_seen_since_ns())) return;
  if (look.track_kind == TrackKind::kTask)
    census_.OnRan(look.stack->frames[look.track_frames - 1].address);
  thread.running_track = look.suspends() ? 0 : look.track;
  if (server == nullptr && run_->discovers) NoteEndOfLoop(python, thread, look);
  const bool has_site = run_->discovers && Propose(python, tid, thread, look);
  thread.calls.OnLook(look, codes_, probes_.turns().turn());
  thread.follower.AfterLook(look, probes_.switches_seen_since_ns());
  FollowCounters(tid, look);
  // An acceptor's own loop is idle for most of each pass.
  const bool is_outside_requests =
      server != nullptr && server->accepts && !has_site &&
      std::ranges::none_of(look.stack->frames, [&](const PythonFrame& frame) {
        return IsOwn(frame) && !server->idle_code.contains(frame.code->head().address);
      });
  UpdateClaim(tid, thread, time_ns, is_outside_requests);
}

void ProcessTracks::UpdateClaim(int32_t tid, Thread& thread, int64_t time_ns, bool is_idle) {
  if (run_->loops == nullptr) return;
  const bool claims = Claims(tid, time_ns);
  if (!claims && std::exchange(thread.told_second, 0) != 0) run_->loops->OnOtherStep(tid, 0);
  const bool is_hidden = claims || is_idle || (thread.runs_greenlets && !named_.empty());
  if (std::exchange(thread.is_hidden, is_hidden) != is_hidden)
    run_->loops->Hide({target_->pid, tid}, is_hidden);
}

// A job may fetch its data on an event loop, and then go on without one.
void ProcessTracks::NoteEndOfLoop(const PythonProcess& python, Thread& thread,
                                  const TrackLook& look) {
  const std::vector<PythonFrame>& frames = look.stack->frames;
  if (look.track_kind == TrackKind::kTask && look.track_frames < frames.size()) {
    StudyFrames(python, *look.stack);
    const auto caller = std::find_if(frames.begin() + static_cast<ptrdiff_t>(look.track_frames),
                                     frames.end() - 1, IsOwn);
    thread.loop_caller = {caller->address, caller->unit};
  } else if (thread.loop_caller && std::ranges::none_of(frames, [&](const PythonFrame& frame) {
               return FramePosition{frame.address, frame.unit} == thread.loop_caller;
             })) {
    thread.loop_caller.reset();
    thread.claimed_ns = 0;
  }
}

void ProcessTracks::FollowCounters(int32_t tid, const TrackLook& look) {
  const auto needs_count = [this](const PythonFrame& frame) {
    return std::ranges::any_of(codes_.MaybeOf(frame), [](const TrackedCodePtr& code) {
      return !code->serves && (code->is_loop || code->is_named());
    });
  };
  if (!look.suspends() || std::ranges::none_of(look.stack->frames, needs_count)) return;
  Runtime& runtime = *run_->context.python;
  std::vector<ManagedFrame> frames;
  runtime.Outline(target_->pid, *look.stack, /*through_imports=*/true, &frames);
  runtime.FollowLoops({target_->pid, tid}, *look.stack, frames, look.to.time_ns);
}

bool ProcessTracks::Propose(const PythonProcess& python, int32_t tid, Thread& thread,
                            const TrackLook& look) {
  if (thread.is_outranked || NamesSteps(look.to.time_ns)) {
    StudyFrames(python, *look.stack);
    return false;
  }
  std::vector<uint64_t> outer;
  for (WorkSite site : sites_.In(python, look, run_->servers.Find(tid))) {
    const PythonCode& code = *look.stack->frames[site.frame].code;
    // An event loop other than asyncio's sets off no probe, but its tasks hit watchpoints.
    site.suspends =
        look.suspends() || (site.loop != nullptr && look.track_kind == TrackKind::kTask &&
                            !runs_tasks_ && run_->context.subscription->features().watchpoints);
    const uint64_t key = TrackedCode::KeyOf(code, site.loop);
    const auto names = [&]() -> WorkChoice::Names {
      const SiteName name = Site{.managed = code.study().outline, .loop = site.loop}.Name();
      if (site.loop != nullptr) return {name.name, "--loop " + name.option, name.function};
      return {name.function, "--step " + name.option, name.function};
    };
    const auto known = codes_.At(code.head().address);
    const auto tracked = std::ranges::find(known, key, &TrackedCode::key);
    // A server's loop polls only if a sleep is what it idles in.
    if (site.serves && tracked != known.end())
      site.sleeps &=
          (*tracked)->LineAt(look.stack->frames[site.frame].unit) <= (*tracked)->idle_line;
    if (!run_->choice.OnSeen(key, site, look, {target_->pid, tid}, outer, names)) continue;
    outer.push_back(key);
    if (tracked == known.end()) {
      Track(python, code, site);
    } else {
      (*tracked)->serves = site.serves;
    }
    if (site.loop != nullptr && site.suspends) thread.claimed_ns = look.to.time_ns;
  }
  return !outer.empty();
}

void ProcessTracks::Track(const PythonProcess& python, const PythonCode& code,
                          const WorkSite& site) {
  if (codes_.in_order().size() >= kMaxTrackedCodes) return;
  CachedMemory memory(python.memory.get());
  std::optional<Bytecode> bytecode =
      ObjectReader(&memory, *python.interpreter).BytecodeOf(code.head());
  if (!bytecode) return;
  const StepCode step(
      code.shared_from_this(), *python.interpreter, *std::move(bytecode), /*series=*/0,
      site.loop != nullptr,
      site.loop == nullptr ? StepCode::kEntry : static_cast<int32_t>(site.loop->head));
  auto tracked = std::make_shared<TrackedCode>(step, code.study().outline);
  tracked->serves = site.serves;
  if (site.is_library) tracked->known_since_ns = MonotonicNow();
  codes_.Add(std::move(tracked));
}

void ProcessTracks::Emit(int32_t tid, StepMark mark, const TrackedCode& code, int64_t length_ns) {
  mark.thread = {target_->pid, tid};
  const int64_t time_ns = mark.at.time_ns;
  Thread* thread = Find(tid);
  if (thread != nullptr) thread->follower.TellResumeUpTo(time_ns);
  const bool lacks_watchpoint =
      mark.kind == StepMark::Kind::kBegin && mark.sampled && code.watched_since_ns == INT64_MAX;
  if (code.is_named()) {
    mark.series = code.series;
    run_->context.output->Add(std::move(mark));
  } else if (!run_->choice.OnMark(code.key, std::move(mark), length_ns)) {
    return;
  }
  if (lacks_watchpoint && time_ns > code.planned_ns &&
      ClaimOf(code, time_ns) == RegisterClaim::kSteps)
    run_->notices.OnUnwatched(code, probes_);
  if (code.is_named() || thread == nullptr || time_ns <= thread->claimed_ns) return;
  if (time_ns / kSecond != thread->told_second) run_->loops->OnOtherStep(tid, time_ns);
  thread->told_second = time_ns / kSecond;
  thread->claimed_ns = time_ns;
}

void ProcessTracks::Emit(int32_t tid, TrackSwitch change, const PythonStack* stack) {
  change.thread = {target_->pid, tid};
  if (stack == nullptr) return run_->context.output->Add(std::move(change));
  suspended_.Clear();
  suspended_.end = StackEnd::kRoot;
  for (const PythonFrame& frame : stack->frames) {
    if (frame.code != nullptr) suspended_.Add(frame.code->FrameAt(frame.unit));
  }
  run_->context.output->Add(std::move(change), suspended_);
}

void ProcessTracks::OnWaitEnd(int32_t tid, const Moment& end) {
  if (Thread* thread = Find(tid)) thread->follower.Skip(end);
}

bool ProcessTracks::Claims(int32_t tid, int64_t now_ns) const {
  const auto thread = threads_.find(tid);
  return thread != threads_.end() && thread->second.claimed_ns != 0 &&
         now_ns - thread->second.claimed_ns <
             (run_->servers.Find(tid) != nullptr ? kClaimNs : Policy::kRecentNs);
}

bool ProcessTracks::NamesSteps(int64_t now_ns) const {
  return named_step_ns_ != 0 && now_ns - named_step_ns_ < Policy::kNamingNs;
}

std::optional<uint32_t> ProcessTracks::SeriesOf(const TrackedCode& code) const {
  return code.is_named() ? code.series : run_->choice.SeriesOf(code.key);
}

void ProcessTracks::CheckCalls(const PythonProcess& python, int64_t now_ns) {
  checked_ns_ = now_ns;
  ObjectReader reader(python.memory.get(), *python.interpreter);
  const auto is_live = [&](uint64_t frame, const CodeHead& code) {
    return IsFrameLive(reader, frame, code);
  };
  for (auto& [tid, thread] : threads_) {
    if (thread.calls.Check(now_ns, is_live) && !runs_tasks_ && !runs_greenlets_)
      run_->notices.OnSwitchesUnseen("they await no future of asyncio's");
  }
}

void ProcessTracks::OnIdle(const PythonProcess& python, int64_t now_ns) {
  if (now_ns - checked_ns_ >= kCheckIntervalNs) CheckCalls(python, now_ns);
  for (auto& [tid, thread] : threads_) {
    const bool matters =
        thread.is_in_event_loop || thread.runs_greenlets || run_->servers.Find(tid) != nullptr;
    if (matters && run_->discovers && now_ns - thread.ranked_ns >= kRankingIntervalNs) {
      thread.ranked_ns = now_ns;
      thread.is_outranked =
          !NamesSteps(now_ns) && run_->rival_of({target_->pid, tid}) == Rival::kHasSteps;
    }
    if (thread.is_in_event_loop && !thread.is_outranked) {
      tasks_expected_until_ns_ = std::max(tasks_expected_until_ns_, now_ns + 1);
      has_event_loop_ = true;
    }
  }
  UpdateProbes(python, now_ns);
  if (!has_event_loop_) return;
  if (auto tasks = census_.Continue(python, now_ns, /*is_last=*/false))
    run_->context.output->Add(*std::move(tasks));
}

void ProcessTracks::UpdateProbes(const PythonProcess& python, int64_t now_ns) {
  if (std::ranges::any_of(codes_.in_order(), [&](const TrackedCodePtr& code) {
        return IsStale(python, *code, now_ns);
      }))
    codes_.RemoveIf([&](const TrackedCode& code) { return code.is_stale; });
  const bool is_outranked =
      std::ranges::any_of(threads_, [](const auto& one) { return one.second.is_outranked; });
  std::multimap<RegisterClaim, TrackedCodePtr> by_claim;
  for (const TrackedCodePtr& code : codes_.in_order()) {
    code->planned_ns = std::min(code->planned_ns, now_ns);
    const std::optional<uint32_t> series = SeriesOf(*code);
    const RegisterClaim claim = ClaimOf(*code, now_ns);
    if (claim != RegisterClaim::kNone && (series ? (run_->sampled_series >> *series & 1) == 0
                                                 : !is_outranked && !NamesSteps(now_ns)))
      by_claim.emplace(claim, code);
  }
  std::vector<TrackedCodePtr> codes;
  for (auto& [claim, code] : by_claim) codes.push_back(std::move(code));
  const bool has_named_code = std::ranges::any_of(codes, &TrackedCode::is_named);
  const bool has_use = run_->discovers || has_named_code || NamesSteps(now_ns);
  const bool has_greenlets = std::ranges::any_of(threads_, [](const auto& one) {
    return one.second.runs_greenlets && !one.second.is_outranked;
  });
  const Turns before = probes_.turns();
  const TrackProbes::Wish wish{
      .tasks = has_use && (now_ns < tasks_expected_until_ns_ ||
                           (has_named_code && !runs_greenlets_ && !has_event_loop_)),
      .greenlets =
          has_use && !runs_tasks_ && (has_greenlets || now_ns < greenlets_expected_until_ns_),
      .codes = codes,
      .has_steps = !codes.empty() || NamesSteps(now_ns),
      .has_open_steps =
          before.is_draining() &&
          std::ranges::any_of(threads_,
                              [](const auto& one) { return one.second.calls.has_open_steps(); }),
      .precedes_tracks = is_expecting(now_ns)};
  if (!run_->context.subscription->features().bpf) {
    if (wish.has_steps && (has_event_loop_ || runs_greenlets_))
      run_->notices.OnSwitchesUnseen("BPF is not in use");
    return;
  }
  probes_.Update(python, wish, codes_, now_ns);
  if (wish.has_steps && (has_event_loop_ || runs_greenlets_) &&
      absl::IsUnavailable(probes_.failure()))
    run_->notices.OnSwitchesUnseen("there are no debug registers");
  for (const TrackedCodePtr& code : codes) {
    if (code->is_named() && code->named->runs_here && code->watched_since_ns == INT64_MAX &&
        !probes_.turns().is_resting())
      run_->notices.OnUnwatched(*code, probes_);
  }
  if (before.is_resting() && !probes_.turns().is_resting()) TellOfRest(before.turn(), now_ns);
  if (!before.is_resting() && probes_.turns().is_resting()) {
    for (auto& [tid, thread] : threads_) thread.calls.DropPasses(thread.follower.previous());
  }
}

RegisterClaim ProcessTracks::ClaimOf(const TrackedCode& code, int64_t now_ns) const {
  if (!code.is_named()) return run_->choice.ClaimToRegisters(code.key, now_ns);
  return IsLikelyMeant(*code.named, named_) ? RegisterClaim::kSteps : RegisterClaim::kNone;
}

bool ProcessTracks::IsStale(const PythonProcess& python, TrackedCode& code, int64_t now_ns) const {
  if (!code.is_named() && run_->choice.IsRefused(code.key)) return code.is_stale = true;
  if (code.watched_since_ns == INT64_MAX || now_ns != checked_ns_) return false;
  ObjectReader reader(python.memory.get(), *python.interpreter);
  return code.is_stale = code.IsFreed(reader);
}

void ProcessTracks::TellOfRest(const TrackCalls::Turn& turn, int64_t end_ns) {
  uint32_t told = 0;
  for (const TrackedCodePtr& code : codes_.in_order()) {
    const std::optional<uint32_t> series = SeriesOf(*code);
    if (!series || (std::exchange(told, told | 1U << *series) >> *series & 1) != 0) continue;
    run_->context.output->Add(Gap{.cause = Gap::Cause::kPassesUnknown,
                                  .start_ns = turn.until_ns,
                                  .end_ns = end_ns,
                                  .pid = target_->pid,
                                  .series = *series});
  }
  if (told == 0) {
    if (NamesSteps(end_ns)) run_->notices.OnSwitchesUnseen("there are too many to see them all");
    return;
  }
  const int64_t first_ns = std::max(turn.from_ns, codes_.in_order().front()->planned_ns);
  run_->notices.OnTurn(turn.until_ns - first_ns, end_ns - turn.until_ns);
}

void ProcessTracks::Finish(const PythonProcess* python, int64_t now_ns) {
  if (probes_.turns().turn().until_ns < now_ns) TellOfRest(probes_.turns().turn(), now_ns);
  probes_ = TrackProbes(run_->context.registers);
  if (python != nullptr) CheckCalls(*python, now_ns);
  for (auto& [tid, thread] : threads_) thread.calls.Settle();
  if (python == nullptr || !has_event_loop_) return;
  if (auto tasks = census_.Continue(*python, now_ns, /*is_last=*/true))
    run_->context.output->Add(*std::move(tasks));
}

}  // namespace stepscope
