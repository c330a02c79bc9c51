#include "steps/tracks/process_tracks.h"

#include <algorithm>
#include <utility>

#include "collector/python/code_study.h"
#include "collector/python/coroutines.h"
#include "steps/discovery/policy.h"
#include "steps/live/site.h"

namespace stepscope {
namespace {

constexpr int64_t kRankingIntervalNs = 200 * kMillisecond;
constexpr int64_t kCheckIntervalNs = 15 * kMillisecond;
constexpr size_t kMaxTrackedCodes = 256;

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
                        }),
             ThreadClaim({target_->pid, tid}, run_->loops)});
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

void ProcessTracks::OnNamedCode(const PythonProcess& python, std::span<const StepCodePtr> codes) {
  named_.assign(codes.begin(), codes.end());
  TakeNamedCode(python);
}

void ProcessTracks::TakeNamedCode(const PythonProcess& python) {
  for (const StepCodePtr& code : named_) {
    const std::optional<Bytecode::Loop> loop = LoopAt(code->bytecode, code->loop_head.value_or(-1));
    const bool suspends = code->is_coroutine() && (!loop || code->bytecode.MayAwaitIn(*loop));
    if (code->is_on_tracks || !(suspends || signs_.runs_greenlets())) continue;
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
  if (thread == nullptr || (!kind && (!signs_.has_greenlet_module() || named_.empty()))) return;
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
  signs_.OnHit(look, thread->signs);
  NoteGreenlets(python, *thread, look, nullptr);
  if (look.kind == TrackLook::Kind::kGreenletSwitch && !thread->signs.runs_greenlets) return;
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
  signs_.OnStack(look, *seen.record, thread->signs);
  if (thread->signs.is_in_event_loop) {
    if (!thread->is_outranked) signs_.OnEventLoop(seen.to.time_ns);
    if (!signs_.has_seen_await() && HasAsyncioFrame(stack)) probes_.OnAsyncioLoop();
  }
  Look(python, tid, *thread, look);
  if (waits || !run_->discovers) return;
  // A hub's stack begins with its loop.
  const size_t loop_frames =
      look.track_kind == TrackKind::kTask               ? stack.frames.size() - look.track_frames
      : thread->signs.runs_greenlets && look.track == 0 ? std::min<size_t>(stack.frames.size(), 1)
                                                        : 0;
  run_->servers.OnSample(python, tid, seen, loop_frames);
}

void ProcessTracks::NoteGreenlets(const PythonProcess& python, Thread& thread,
                                  const TrackLook& look, const NativeStack* native) {
  if (!signs_.ShowsFirstGreenlet(look, native, thread.signs) || !probes_.FindGreenlets(python))
    return;
  signs_.OnGreenlet(thread.signs);
  TakeNamedCode(python);
}

void ProcessTracks::Look(const PythonProcess& python, int32_t tid, Thread& thread,
                         TrackLook& look) {
  const int64_t time_ns = look.to.time_ns;
  if (!thread.signs.runs_greenlets) run_->servers.OnLook(tid, *look.stack);
  const ServerThreads::Server* server = run_->servers.Find(tid);
  const bool has_tracks = thread.signs.runs_greenlets || thread.signs.is_in_event_loop ||
                          thread.running_track != 0 || thread.claim.has_event_loop();
  const bool has_use = run_->discovers || !codes_.in_order().empty() || NamesSteps(time_ns);
  if (!has_use ||
      (server == nullptr && !has_tracks && look.hit == nullptr && codes_.in_order().empty())) {
    thread.calls.Skip();
    thread.claim.Update(time_ns, /*serves=*/false, /*hides=*/false);
    return thread.follower.Skip(look.to);
  }
  look.in_greenlet = thread.signs.runs_greenlets;
  if (look.in_greenlet || (has_tracks && look.kind == TrackLook::Kind::kSample))
    StudyFrames(python, *look.stack);
  if (look.in_greenlet) {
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
  const bool has_site = run_->discovers && Propose(python, tid, thread, look);
  if (server == nullptr && run_->discovers) thread.claim.FollowEventLoop(look);
  thread.calls.OnLook(look, codes_, probes_.turns().turn());
  thread.follower.AfterLook(look, probes_.switches_seen_since_ns());
  FollowCounters(tid, look);
  // An acceptor's own loop is idle for most of each pass.
  const bool is_outside_requests =
      server != nullptr && server->accepts && !has_site &&
      std::ranges::none_of(look.stack->frames, [&](const PythonFrame& frame) {
        return IsOwn(frame) && !server->idle_code.contains(frame.code->head().address);
      });
  thread.claim.Update(time_ns, server != nullptr,
                      is_outside_requests || (look.in_greenlet && !named_.empty()));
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
        look.suspends() ||
        (site.loop != nullptr && look.track_kind == TrackKind::kTask && !signs_.has_seen_await());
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
    if (site.suspends) thread.claim.OnSuspension(site.loop != nullptr, look.to.time_ns);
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
  if (!code.is_named() && thread != nullptr) thread->claim.OnStep(time_ns);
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
  return thread != threads_.end() && thread->second.claim.Holds(now_ns);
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
    if (thread.calls.Check(now_ns, is_live) && !signs_.has_seen_await() && !signs_.runs_greenlets())
      run_->notices.OnSwitchesUnseen("they await no future of asyncio's");
  }
}

void ProcessTracks::OnIdle(const PythonProcess& python, int64_t now_ns) {
  if (now_ns - checked_ns_ >= kCheckIntervalNs) CheckCalls(python, now_ns);
  for (auto& [tid, thread] : threads_) {
    const bool matters = thread.signs.is_in_event_loop || thread.signs.runs_greenlets ||
                         run_->servers.Find(tid) != nullptr;
    if (matters && run_->discovers && now_ns - thread.ranked_ns >= kRankingIntervalNs) {
      thread.ranked_ns = now_ns;
      thread.is_outranked =
          !NamesSteps(now_ns) && run_->rival_of({target_->pid, tid}) == Rival::kHasSteps;
    }
    if (thread.signs.is_in_event_loop && !thread.is_outranked) signs_.OnEventLoop(now_ns);
  }
  UpdateProbes(python, now_ns);
  if (!signs_.has_event_loop()) return;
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
    return one.second.signs.runs_greenlets && !one.second.is_outranked;
  });
  const Turns before = probes_.turns();
  const TrackProbes::Wish wish{
      .tasks = has_use && (signs_.ExpectsTasks() || (has_named_code && !signs_.runs_greenlets() &&
                                                     !signs_.has_event_loop())),
      .greenlets =
          has_use && !signs_.has_seen_await() && (has_greenlets || signs_.ExpectsGreenlets()),
      .codes = codes,
      .has_steps = !codes.empty() || NamesSteps(now_ns),
      .has_open_steps =
          before.is_draining() &&
          std::ranges::any_of(threads_,
                              [](const auto& one) { return one.second.calls.has_open_steps(); }),
      .precedes_tracks = is_expecting(now_ns)};
  if (!run_->context.subscription->features().bpf) {
    if (wish.has_steps && (signs_.has_event_loop() || signs_.runs_greenlets()))
      run_->notices.OnSwitchesUnseen("BPF is not in use");
    return;
  }
  probes_.Update(python, wish, codes_, now_ns);
  if (wish.has_steps && (signs_.has_event_loop() || signs_.runs_greenlets()) &&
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
  // Hits from before it was freed may still be in the ring, so it stays for one more round.
  if (code.was_freed) return code.is_stale = true;
  ObjectReader reader(python.memory.get(), *python.interpreter);
  code.was_freed = code.IsFreed(reader);
  return false;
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
  if (python == nullptr || !signs_.has_event_loop()) return;
  if (auto tasks = census_.Continue(*python, now_ns, /*is_last=*/true))
    run_->context.output->Add(*std::move(tasks));
}

}  // namespace stepscope
