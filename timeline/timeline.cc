#include "timeline/timeline.h"

#include <algorithm>
#include <tuple>

#include "timeline/recent_samples.h"
#include "timeline/thread_tracks.h"
#include "timeline/window_cutter.h"

namespace stepscope {

struct Timeline::Thread {
  ThreadRecord record;
  OpenSteps open;
  ThreadTracks tracks;
  std::vector<StepMark> idle_passes;      // They begin once the thread has its next request.
  MemoryUse memory;                       // The latest that is known.
  Moment last;                            // Likewise.
  std::unique_ptr<RecentSamples> recent;  // Only where past steps are expected.

  MemoryUse MemoryAt(const Moment& at) { return at.memory.known() ? memory = at.memory : memory; }
  OpenSteps& OpenOn(uint64_t track) { return track == 0 ? open : tracks.all().at(track).open; }
};

namespace {

constexpr ptrdiff_t kMaxThreadsWithRecentSamples = 16;

MemoryUse UseBetween(const MemoryUse& from, const MemoryUse& to) {
  // An interpolated count can be a little ahead of the next true one.
  const auto growth = [](uint32_t before, uint32_t after) {
    return static_cast<uint32_t>(std::max(static_cast<int32_t>(after - before), 0));
  };
  // An exiting thread has given up its memory, and shows a single page.
  const MemoryUse& last = to.resident_pages > 1 ? to : from;
  return {growth(from.faults, to.faults), growth(from.major_faults, to.major_faults),
          last.resident_pages, last.anonymous_pages};
}

// What a loop may do before it waits for clients, such as looking at its timers.
constexpr int64_t kLongestPreambleNs = 1'000'000;

// What a thread's end means for the steps that are open on it.
StepMark CutBy(const ThreadEnd& end) {
  StepMark mark{.thread = end.thread,
                .at = end.at,
                .kind = StepMark::Kind::kEnd,
                .status = StepStatus::kUnfinished};
  mark.failure = end.failure();
  if (!mark.failure.empty()) mark.status = StepStatus::kFailed;
  return mark;
}

}  // namespace

Timeline::Timeline(const std::optional<TimeWindows>& windows, TimelineSink* sink,
                   std::vector<uint64_t> first_indexes)
    : windows_(windows.value_or(TimeWindows{})),
      window_holder_(windows_),
      sink_(sink),
      next_index_(std::move(first_indexes)) {
  next_index_.resize(kMaxSeries);
}

Timeline::~Timeline() = default;

void Timeline::Add(const Event& event) {
  std::visit([this](const auto& value) { On(value); }, event);
}

std::vector<const Step*> Timeline::OpenSince(int64_t time_ns) const {
  std::vector<const Step*> steps;
  const auto add = [&](const OpenSteps& all) {
    for (const OpenStep& open : all) {
      if (!IsWindow(open.step) && open.step.start_ns < time_ns) steps.push_back(&open.step);
    }
  };
  for (const Thread* thread : threads_in_steps_) {
    add(thread->open);
    for (const auto& [id, track] : thread->tracks.all()) add(track.open);
  }
  std::ranges::sort(steps, {}, [](const Step* step) {
    return std::tuple(step->start_ns, step->thread.tid, step->depth);
  });
  return steps;
}

void Timeline::TellSuspensions(std::span<const Step* const> open_steps, int64_t now_ns) const {
  for (const Step* step : open_steps) {
    if (step->track != 0 && step->depth == 0)
      threads_.at(step->thread.tid)->tracks.TellOngoing(step->track, now_ns);
  }
}

Timeline::Thread* Timeline::Find(const ThreadId& id) {
  const auto found = threads_.find(id.tid);
  return found == threads_.end() ? nullptr : found->second.get();
}

void Timeline::On(const ThreadStart& start) {
  std::unique_ptr<Thread>& thread = threads_[start.thread.tid];
  if (thread != nullptr) return;
  thread = std::make_unique<Thread>(Thread{.record = {.start = start},
                                           .tracks = {start.thread, sink_},
                                           .memory = start.at.memory,
                                           .last = start.at});
  sink_->OnThread(thread->record);
  if (window_holder_.OnThreadStart(start)) StartWindows(*thread, start.at);
}

void Timeline::On(const ThreadRename& rename) {
  Thread* thread = Find(rename.thread);
  if (thread == nullptr || thread->record.start.name == rename.name) return;
  thread->record.start.name = rename.name;
  window_holder_.OnRename(rename);
  sink_->OnThread(thread->record);
}

void Timeline::On(const ThreadFacts& facts) {
  Thread* thread = Find(facts.thread);
  if (thread == nullptr) return;
  thread->record.facts = facts;
  sink_->OnThread(thread->record);
}

void Timeline::On(const ThreadEnd& end) {
  Thread* thread = Find(end.thread);
  if (thread == nullptr) return;
  CutWindowsUpTo(*thread, end.at);
  StepMark mark = CutBy(end);
  while (!thread->tracks.all().empty() || !thread->open.empty()) {
    mark.track = thread->tracks.all().empty() ? 0 : thread->tracks.all().begin()->first;
    mark.series = thread->OpenOn(mark.track).back().step.id.series;
    Apply(*thread, mark);
  }
  thread->record.end = end;
  sink_->OnThread(thread->record);
  window_holder_.OnThreadEnd(end);
  threads_.erase(end.thread.tid);
  const auto is_sibling = [&](const auto& entry) {
    return entry.second->record.start.thread.pid == end.thread.pid;
  };
  if (unwatched_.Knows(end.thread.pid) && std::ranges::none_of(threads_, is_sibling))
    unwatched_.Forget(end.thread.pid);
}

void Timeline::On(const Sample& sample) {
  Thread* thread = Find(sample.thread);
  if (thread == nullptr) return;
  if (const auto move = window_holder_.FollowWork(sample, !threads_in_steps_.empty())) {
    if (move->from) Discard(*Find(*move->from), {.series = windows_.series});
    Thread& worker = *Find(move->to);
    StartWindows(worker, worker.last);
  }
  if (const auto start = window_holder_.TakeVacant(sample, !threads_in_steps_.empty())) {
    if (start->time_ns > sample.at.time_ns) {
      thread->last = *start;
      Charge(*thread, sample);
      return StartWindows(*thread, *start);
    }
    StartWindows(*thread, *start);
  }
  CutWindowsUpTo(*thread, sample.at);
  thread->MemoryAt(sample.at);
  thread->last = sample.end();
  if (thread->recent != nullptr) thread->recent->Add(sample);
  if (!thread->idle_passes.empty() ||
      (sample.waits_for_clients() && (thread->open.SeriesMask() & serving_loops_) != 0)) {
    return LeaveOutIdleWait(*thread, sample);
  }
  if (!window_holder_.Is(sample.thread)) return Charge(*thread, sample);
  cutter_->Note(sample.at.After({.blocked_ns = sample.wait.blocked_ns}));
  cutter_->Note(sample.end());
  Sample rest = sample;
  while (const std::optional<Moment> edge = cutter_->TakeEdge(sample.end().time_ns - 1)) {
    auto [before, after] = SplitWait(rest, edge->time_ns);
    Charge(*thread, before);
    NextWindow(*thread, *edge);
    rest = std::move(after);
  }
  Charge(*thread, rest);
}

void Timeline::On(const ClockReading& reading) {
  Thread* thread = Find(reading.thread);
  if (thread == nullptr || !window_holder_.Is(reading.thread)) return;
  if (reading.on_cpu) {
    CutWindowsUpTo(*thread, reading.at);
  } else {
    cutter_->Note(reading.at);
  }
}

void Timeline::On(const StepMark& mark) {
  Thread* thread = Find(mark.thread);
  if (thread == nullptr || mark.series >= kMaxSeries) return;
  if (mark.kind == StepMark::Kind::kExpect) return KeepSamplesOf(*thread);
  if (mark.time_only) {
    StepMark timed = mark;
    timed.time_only = false;
    timed.at = thread->last.After(
        {.blocked_ns = std::max<int64_t>(mark.at.time_ns - thread->last.time_ns, 0)});
    return Apply(*thread, timed);
  }
  if (mark.track == 0 || mark.at.time_ns > thread->last.time_ns) thread->last = mark.at;
  CutWindowsUpTo(*thread, mark.at);
  if (const std::optional<ThreadId> holder = window_holder_.OnStepMark(mark.at.time_ns))
    Discard(*Find(*holder), {.series = windows_.series});
  mark.kind == StepMark::Kind::kPast ? AddPast(*thread, mark) : Apply(*thread, mark);
}

void Timeline::On(const SeriesFound& series) {
  if (series.requests && series.kind == SeriesFound::Kind::kLoop)
    serving_loops_ |= 1U << series.series;
  sink_->OnSeries(series);
}

// A pass of a server's loop that waits for a request begins anew at the wake-up. One that has done
// its work first ends at the wait.
void Timeline::LeaveOutIdleWait(Thread& thread, const Sample& wait) {
  std::vector<StepMark>& begins = thread.idle_passes;
  std::vector<StepMark> cuts;
  for (const OpenStep& open : thread.open) {
    const uint32_t series = open.step.id.series;
    if ((serving_loops_ >> series & 1) == 0) continue;
    const bool has_worked = wait.at.cpu_ns - open.begin.cpu_ns > kLongestPreambleNs;
    cuts.push_back({.at = wait.at,
                    .kind = has_worked ? StepMark::Kind::kEnd : StepMark::Kind::kDiscard,
                    .series = series});
    if (!has_worked)
      begins.push_back({.thread = wait.thread, .series = series, .job_index = open.step.job_index});
  }
  for (const StepMark& cut : cuts)
    cut.kind == StepMark::Kind::kEnd ? End(thread, cut) : Discard(thread, cut);
  Charge(thread, wait);
  if (wait.ongoing) return;
  for (StepMark& begin : std::exchange(begins, {})) {
    begin.at = wait.end();
    Begin(thread, begin);
  }
}

void Timeline::Apply(Thread& thread, StepMark mark) {
  std::erase_if(thread.idle_passes,
                [&](const StepMark& idle) { return idle.series == mark.series; });
  thread.tracks.Place(mark);
  if (mark.kind == StepMark::Kind::kDiscard || mark.kind == StepMark::Kind::kUncounted) {
    Discard(thread, mark);
  } else {
    if (mark.kind != StepMark::Kind::kBegin) End(thread, mark);
    if (mark.kind != StepMark::Kind::kEnd) Begin(thread, mark);
  }
  thread.tracks.DropIfEmpty(mark.track);
  NoteIfOutsideSteps(thread);
}

void Timeline::NoteIfOutsideSteps(Thread& thread) {
  if (thread.open.empty() && thread.tracks.all().empty()) threads_in_steps_.erase(&thread);
}

void Timeline::On(const TrackSwitch& change) {
  if (Thread* thread = Find(change.thread)) thread->tracks.On(change, thread->open);
}

void Timeline::On(const Gap& gap) {
  sink_->OnGap(gap);
  if (gap.cause != Gap::Cause::kRingFull && gap.cause != Gap::Cause::kMappingsLost) return;
  // Steps that are open now, and any that begin before the gap's end, may lack something.
  lossy_until_ns_ = std::max(lossy_until_ns_, gap.end_ns);
  const auto mark_incomplete = [&](OpenSteps& all) {
    for (OpenStep& open : all) {
      open.step.incomplete = true;
      if (gap.cause != Gap::Cause::kRingFull || gap.lost_other == 0 || IsWindow(open.step))
        continue;
      // Its end may be among the losses, and the end that it gets may be a later call's.
      open.step.sampled_boundary = true;
      open.step.boundary_error_ns += gap.end_ns - gap.start_ns;
    }
  };
  for (Thread* thread : threads_in_steps_) {
    mark_incomplete(thread->open);
    for (auto& [id, track] : thread->tracks.all()) mark_incomplete(track.open);
  }
}

void Timeline::Charge(Thread& thread, Sample sample) {
  sample.track = thread.tracks.running_id();
  thread.tracks.OnSample(sample);
  uint32_t own_series = thread.open.SeriesMask();
  for (OpenStep& open : thread.open) open.account.AddOwn(sample);
  if (ThreadTracks::Track* track = thread.tracks.running()) {
    own_series |= track->open.SeriesMask();
    for (OpenStep& open : track->open) open.account.AddOwn(sample);
  }
  sink_->OnSample(sample, own_series);
  for (Thread* other : threads_in_steps_) {
    uint32_t served = own_series;
    for (OpenStep& open : other->open) {
      const uint32_t bit = 1U << open.step.id.series;
      if ((served & bit) == 0) {
        open.account.AddOther(sample, thread.record.start.name, open.step.start_ns);
      }
      served |= bit;
    }
  }
}

void Timeline::Begin(Thread& thread, const StepMark& mark) {
  OpenSteps& all = thread.OpenOn(mark.track);
  Step step{.id = {.series = mark.series},
            .thread = thread.record.start.thread,
            .track = mark.track,
            .track_kind = mark.track_kind,
            .job_index = mark.job_index,
            .outer_index = mark.outer_index,
            .start_ns = mark.at.time_ns,
            .sampled_boundary = mark.sampled,
            .boundary_error_ns = mark.error_ns,
            .began_before_attach = mark.began_before_attach,
            .incomplete = mark.at.time_ns <= lossy_until_ns_};
  // A step that may yet be dropped takes its index at its end, so that indexes have no holes.
  if (!mark.began_before_attach) step.id.index = next_index_[mark.series]++;
  // Windows cut across other steps, so they neither hold any nor lie in any.
  for (const OpenStep& outer : all) {
    if (IsWindow(outer.step) || IsWindow(step) || outer.interleaved || mark.interleaved) continue;
    ++step.depth;
    step.parent = outer.step.began_before_attach ? std::nullopt : std::optional(outer.step.id);
  }
  all.push_back({.step = std::move(step),
                 .begin = mark.at,
                 .scope = mark.scope,
                 .token = mark.token,
                 .interleaved = mark.interleaved});
  if (mark.track == 0) all.back().begin.memory = thread.MemoryAt(mark.at);
  if (!mark.sampled && !mark.began_before_attach) {
    unwatched_.OnHit(mark.thread.pid, mark.series, mark.at.time_ns);
    all.back().unwatched_before_ns = unwatched_.UpTo(mark.thread.pid, mark.series, mark.at.time_ns);
  }
  threads_in_steps_.insert(&thread);
}

void Timeline::Discard(Thread& thread, const StepMark& mark) {
  const std::optional<OpenStep> open = thread.OpenOn(mark.track).Take(mark);
  NoteIfOutsideSteps(thread);
  if (!open) return;
  const Step& step = open->step;
  if (mark.kind == StepMark::Kind::kUncounted && mark.at.time_ns > step.start_ns) {
    sink_->OnGap({.cause = Gap::Cause::kPassesUnknown,
                  .start_ns = step.start_ns,
                  .end_ns = mark.at.time_ns,
                  .pid = step.thread.pid,
                  .tid = step.thread.tid,
                  .series = mark.series});
  }
  if (step.began_before_attach) return;  // It has taken no index.
  for (OpenStep& inner : thread.OpenOn(mark.track)) {
    if (inner.step.parent != step.id) continue;
    inner.step.parent = step.parent;
    --inner.step.depth;
  }
  // A hole among the indexes is better than a child that names the wrong step as its parent.
  if (!open->is_parent && step.id.index + 1 == next_index_[mark.series]) --next_index_[mark.series];
}

void Timeline::End(Thread& thread, const StepMark& mark) {
  std::optional<OpenStep> taken = thread.OpenOn(mark.track).Take(mark);
  NoteIfOutsideSteps(thread);
  if (taken) Close(thread, *std::move(taken), mark);
}

void Timeline::KeepSamplesOf(Thread& thread) {
  const auto keeps = [](const auto& entry) { return entry.second->recent != nullptr; };
  if (thread.recent == nullptr &&
      std::ranges::count_if(threads_, keeps) < kMaxThreadsWithRecentSamples) {
    thread.recent = std::make_unique<RecentSamples>();
  }
}

void Timeline::AddPast(Thread& thread, const StepMark& mark) {
  const Moment& first = thread.record.start.at;
  const bool began_before =
      mark.began_before_attach || mark.at.time_ns - mark.past_wall_ns < first.time_ns;
  if (!mark.began_before_attach) KeepSamplesOf(thread);
  const RecentSamples none;
  const RecentSamples& recent = thread.recent != nullptr ? *thread.recent : none;
  OpenStep open{
      .step = {.id = {.series = mark.series},
               .thread = thread.record.start.thread,
               .began_before_attach = began_before},
      .begin = began_before ? first : recent.Before(mark.at, mark.past_wall_ns, mark.past_cpu_ns)};
  open.step.start_ns = open.begin.time_ns;
  open.step.incomplete = open.step.start_ns <= lossy_until_ns_;
  if (!began_before) open.step.id.index = next_index_[mark.series]++;
  recent.ChargeSince(open.step.start_ns, &open.account);
  Close(thread, std::move(open), mark);
}

void Timeline::Close(Thread& thread, OpenStep open, const StepMark& mark) {
  Step& step = open.step;
  step.time = Between(open.begin, mark.at);
  step.status = mark.status;
  step.failure = mark.failure;
  step.command = mark.exit_status && mark.command.empty() ? thread.record.start.name : mark.command;
  step.exit_status = mark.exit_status;
  step.labels = mark.labels;
  step.rank = thread.record.facts.rank;
  step.memory =
      UseBetween(open.begin.memory, mark.track == 0 ? thread.MemoryAt(mark.at) : mark.at.memory);
  if (open.begin.memory.known() && step.memory.known()) {
    step.memory_growth_bytes =
        (int64_t{step.memory.anonymous_pages} - open.begin.memory.anonymous_pages) * kPageBytes;
  }
  step.sampled_boundary |= mark.sampled;
  step.boundary_error_ns += mark.error_ns;
  if (open.unwatched_before_ns && !step.sampled_boundary) {
    const int64_t unwatched_ns = unwatched_.UpTo(step.thread.pid, step.id.series, mark.at.time_ns);
    step.boundary_error_ns = std::max<int64_t>(unwatched_ns - *open.unwatched_before_ns, 0);
    step.sampled_boundary = step.boundary_error_ns > 0;
  }
  if (step.began_before_attach) {
    // A named step's counters must not be lost.
    if (step.status == StepStatus::kOk && step.time.wall_ns() < kShortestFragmentNs &&
        step.labels == nullptr) {
      return;
    }
    step.id.index = next_index_[mark.series]++;
  }
  for (OpenStep& outer : thread.OpenOn(mark.track)) outer.is_parent |= step.parent == outer.step.id;
  open.account.Settle(open.scope.get(), &step);
  for (GilHolder& holder : step.gil_holders) {
    if (const Thread* known = Find(holder.thread)) holder.name = known->record.start.name;
  }
  sink_->OnStep(step);
}

void Timeline::StartWindows(Thread& thread, const Moment& at) {
  cutter_ = std::make_unique<WindowCutter>(at, windows_.length_ns);
  Begin(thread, {.at = at, .series = windows_.series});
}

void Timeline::NextWindow(Thread& thread, const Moment& edge) {
  const StepMark mark{.at = edge, .series = windows_.series};
  End(thread, mark);
  Begin(thread, mark);
}

void Timeline::CutWindowsUpTo(Thread& thread, const Moment& now) {
  if (!window_holder_.Is(thread.record.start.thread)) return;
  cutter_->Note(now);
  while (const std::optional<Moment> edge = cutter_->TakeEdge(now.time_ns)) {
    NextWindow(thread, *edge);
  }
}

}  // namespace stepscope
