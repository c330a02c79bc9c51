#include "steps/discovery/discovery.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "steps/discovery/policy.h"
#include "steps/discovery/runners_up.h"

namespace stepscope {
namespace {

// These bound its memory, at about 20 MB. A pool's threads do not take the room of processes.
constexpr size_t kMaxTrackedThreads = 512;
constexpr size_t kMaxHistoryPlaces = 600'000;
constexpr size_t kMaxPlacesOfThread = 200'000;
constexpr size_t kMaxRefusedLoops = 4096;
constexpr size_t kSurveyedThreads = 12;
// While it searches, a high rate is thinned to the default one, or a history would not span a few
// passes. The first samples are all kept.
constexpr size_t kCloseSamples = 300;
constexpr int64_t kSampleSpacingNs = 9 * kMillisecond;
constexpr int64_t kSearchIntervalNs = 15 * kMillisecond;
// A loop's first pass begins up to an interval before its first sample.
constexpr int64_t kHoldMarginNs = 250 * kMillisecond;

constexpr char kProcessSeries[] = "process";

}  // namespace

Discovery::Discovery(const Options& options, SeriesNames* series, Target* target,
                     std::function<void(Event)> output)
    : options_(options),
      names_(*series),
      target_(*target),
      output_(std::move(output)),
      processes_(options.root_pid, output_) {
  if (options_.searches) output_(Release{});
}

void Discovery::Add(TargetEvent event) {
  std::visit([this](auto& value) { On(std::move(value)); }, event);
}

void Discovery::Pin(SiteId site, uint32_t series) {
  const auto is_it = [&](const Series& one) {
    return one.loop.site() == site && one.loop.series() == series;
  };
  if (std::ranges::any_of(series_, is_it)) return;
  pinned_.push_back(site);
  series_.push_back({LoopSeries(site, series, /*is_pinned=*/true, output_)});
}

bool Discovery::AcceptsSample(int32_t tid, int64_t time_ns) {
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return options_.searches && series_.empty();
  Thread& thread = found->second;
  // Hits and waits do not count as samples here, or a loop with one in each quick pass gets none.
  if (series_.empty() && thread.loops.history().entries().size() >= kCloseSamples &&
      time_ns - thread.sampled_ns < kSampleSpacingNs) {
    return false;
  }
  thread.sampled_ns = time_ns;
  return true;
}

bool Discovery::HasLandmark(SiteId site) const {
  return std::ranges::any_of(
      threads_, [site](const auto& entry) { return entry.second.planner.HasLandmark(site); });
}

Rival Discovery::RivalOf(const ThreadId& id, absl::FunctionRef<bool(int32_t tid)> is_exempt) const {
  const Rank rank{processes_.TraitsOf(id.pid).value_or(ProcessSteps::Traits()).generation,
                  id.tid != id.pid};
  Rival rival = Rival::kNone;
  for (const auto& [tid, thread] : threads_) {
    if (thread.has_ended || rank < RankOf(thread) || is_exempt(tid)) continue;
    const auto works_in = [&loops = thread.loops](SiteId site) {
      const LoopTally* loop = loops.Find(site);
      return loop != nullptr && !loop->polls();
    };
    if (Leads(thread, searched_ns_) && std::ranges::any_of(series_, [&](const Series& series) {
          return works_in(series.loop.site());
        })) {
      return Rival::kHasSteps;
    }
    if (RankOf(thread) < rank && (std::ranges::any_of(thread.undecided, works_in) ||
                                  thread.loops.BusyShare(searched_ns_) >= Policy::kBusyShare)) {
      rival = Rival::kUndecided;
    }
  }
  return rival;
}

void Discovery::On(Observation seen) {
  if (const auto waker = threads_.find(seen.waker_tid); waker != threads_.end())
    waker->second.loops.OnWake();
  // A thread that there was no room for gets some once it works.
  if (!threads_.contains(seen.thread.tid) && seen.kind == Observation::Kind::kRunning &&
      options_.searches && series_.empty()) {
    Track({.thread = seen.thread, .at = seen.from, .found_at_attach = true});
  }
  const auto found = threads_.find(seen.thread.tid);
  if (found == threads_.end() || found->second.has_ended) return;
  ThreadLoops& thread = found->second.loops;
  const size_t room =
      options_.searches ? std::min(kMaxHistoryPlaces / threads_.size(), kMaxPlacesOfThread) : 0;
  // A thread that is ahead of all others keeps its history, however many those are.
  const HistoryEntry& entry = thread.Add(
      std::move(seen), pinned_,
      options_.searches && thread.id().tid == options_.root_pid ? kMaxPlacesOfThread : room);
  processes_.OnObserved(entry.seen, entry.span.cpu_ns);
  // One loop's pass ends before another's begins.
  const bool is_at_other_loop = !entry.seen.has_path && IsAdopted(entry.seen.arrival);
  for (const bool inside : {false, true}) {
    for (Series& series : series_) {
      const SiteId site = series.loop.site();
      const bool is_inside =
          entry.seen.arrival == site || std::ranges::count(entry.seen.path, site, &Place::id) > 0;
      if (is_inside != inside) continue;
      if (!inside && is_at_other_loop) series.loop.Leave(thread, entry.seen.from);
      series.loop.Add(thread, entry);
    }
  }
}

void Discovery::On(const ThreadBegan& began) {
  if (options_.searches) processes_.On(began);
  Track(began);
}

void Discovery::Track(const ThreadBegan& began) {
  const bool is_main = began.thread.tid == began.thread.pid;
  if (threads_.size() >= kMaxTrackedThreads / (is_main ? 1 : 2)) {
    // It takes the place of one that has ended, or of the helper that has been idle for longest.
    const auto idlest = std::ranges::min_element(threads_, {}, [](const auto& entry) {
      const ThreadLoops& loops = entry.second.loops;
      const std::deque<HistoryEntry>& entries = loops.history().entries();
      const bool has_passes = std::ranges::any_of(
          loops.tallies(), [](const auto& tally) { return tally.second.passes() > 0; });
      return std::tuple(!entry.second.has_ended, loops.id().tid == loops.id().pid, has_passes,
                        entries.empty() ? 0 : entries.back().seen.to.cpu_ns);
    });
    if (!idlest->second.has_ended &&
        (!series_.empty() || idlest->first == idlest->second.loops.id().pid))
      return;
    target_.SetProbes(idlest->second.loops.id(), {});
    threads_.erase(idlest);
  }
  const bool is_new_program = !began.found_at_attach && !began.is_forked;
  threads_.insert_or_assign(
      began.thread.tid,
      Thread{ThreadLoops(began.thread, is_new_program ? std::optional(began.at) : std::nullopt)});
  UpdateTraits(threads_.at(began.thread.tid));
}

void Discovery::On(const ProgramBegan& began) {
  if (options_.searches) processes_.On(began);
  const auto thread = threads_.find(began.thread.tid);
  if (thread == threads_.end()) return;
  for (Series& series : series_) {
    series.loop.Leave(thread->second.loops, began.at);
    series.loop.OnThreadEnd(began.thread.tid);
  }
  thread->second = {ThreadLoops(began.thread, began.at)};
  UpdateTraits(thread->second);
}

void Discovery::On(const ThreadEnd& end) {
  if (const auto found = threads_.find(end.thread.tid); found != threads_.end()) {
    Thread& thread = found->second;
    // A thread that ends by itself has left its loops, even if no sample has shown that.
    if (end.cause == ThreadEndCause::kExit && end.wait_status == 0)
      On(Observation{.thread = end.thread, .from = end.at, .to = end.at});
    for (Series& series : series_) series.loop.OnThreadEnd(end.thread.tid);
    UpdateTraits(thread);
    // Its passes can still be cut, until they have been let go.
    thread.has_ended = true;
  }
  if (options_.searches) processes_.On(end);
}

void Discovery::On(const ProbeChange& change) {
  const auto thread = threads_.find(change.tid);
  if (thread == threads_.end()) return;
  thread->second.loops.history().OnProbeChange(change);
  thread->second.planner.OnProbeChange(change);
}

void Discovery::On(const StepNamed& named) {
  if (const auto thread = threads_.find(named.tid); thread != threads_.end())
    thread->second.named_ns = named.time_ns;
}

void Discovery::On(const HitsLost& lost) {
  for (auto& [tid, thread] : threads_) thread.loops.history().OnHitsLost(lost.until_ns);
}

void Discovery::On(const Tick& tick) {
  if (!tick.is_last && tick.now_ns - searched_ns_ < kSearchIntervalNs) return;
  searched_ns_ = tick.now_ns;
  std::erase_if(threads_, [&](const auto& entry) {
    const std::deque<HistoryEntry>& entries = entry.second.loops.history().entries();
    return entry.second.has_ended &&
           (!options_.searches || entries.empty() || entries.back().seen.to.time_ns < released_ns_);
  });
  for (auto& [tid, thread] : threads_) thread.loops.Forget(tick.now_ns);
  if (options_.searches) {
    EndRunaways();
    Search(tick);
    ReleaseEvents(tick);
  }
  tick.is_last ? Finish() : PlanProbes(tick.now_ns);
}

void Discovery::UpdateTraits(Thread& thread) const {
  if (!thread.has_ended)
    thread.process = processes_.TraitsOf(thread.loops.id().pid).value_or(thread.process);
}

Discovery::Rank Discovery::RankOf(const Thread& thread) {
  const ThreadId& id = thread.loops.id();
  return {thread.process.generation, id.tid != id.pid};
}

bool Discovery::IsAdopted(SiteId site) const {
  return std::ranges::any_of(series_,
                             [site](const Series& one) { return one.loop.site() == site; });
}

// Whether the thread has steps, or has just had some.
bool Discovery::Leads(const Thread& thread, int64_t now_ns) const {
  if (thread.named_ns != 0 && now_ns - thread.named_ns < Policy::kNamingNs) return true;
  return std::ranges::any_of(series_, [&](const Series& series) {
    const LoopTally* loop = thread.loops.Find(series.loop.site());
    return loop != nullptr && loop->passes() > 0 &&
           (loop->is_inside() || now_ns - loop->last_ns() < Policy::kHelpersPatienceNs);
  });
}

// The threads that could have the job's loop, the likeliest first.
std::vector<Discovery::Surveyed> Discovery::Survey(const Tick& tick) {
  std::optional<Rank> leader;
  for (const auto& [tid, thread] : threads_) {
    if (Leads(thread, tick.now_ns))
      leader = std::min(leader.value_or(RankOf(thread)), RankOf(thread));
  }
  std::vector<std::tuple<bool, Rank, double, int32_t>> order;
  for (auto& [tid, thread] : threads_) {
    thread.undecided.clear();
    const std::deque<HistoryEntry>& entries = thread.loops.history().entries();
    const bool names_steps =
        thread.named_ns != 0 && tick.now_ns - thread.named_ns < Policy::kNamingNs;
    const bool is_behind = leader && (*leader < RankOf(thread) ||
                                      (*leader == RankOf(thread) && !Leads(thread, tick.now_ns)));
    if (entries.empty() || names_steps || is_behind) continue;
    const double busy_share =
        thread.loops.BusyShare(thread.has_ended ? entries.back().seen.to.time_ns : tick.now_ns);
    // Threads that sleep make room for those that work, whatever their rank.
    const bool is_idle = tid != options_.root_pid &&
                         (entries.back().seen.ongoing ||
                          tick.now_ns - entries.back().seen.to.time_ns > Policy::kRecentNs);
    order.emplace_back(is_idle, RankOf(thread), -busy_share, tid);
  }
  std::ranges::sort(order);
  std::vector<Surveyed> surveyed;
  for (const auto& [is_idle, rank, idleness, tid] : order | std::views::take(kSurveyedThreads)) {
    Thread& thread = threads_.at(tid);
    UpdateTraits(thread);
    // A loop whose series was ended is not chosen again until it runs again.
    const auto has_steps = [this, &thread](SiteId site) {
      const auto ended = ended_ns_.find(site);
      const LoopTally* loop = thread.loops.Find(site);
      return IsAdopted(site) ||
             (ended != ended_ns_.end() && loop != nullptr && loop->last_ns() <= ended->second);
    };
    surveyed.push_back(
        {&thread, rank, -idleness,
         LoopChoice(thread.loops, {tick.now_ns, tick.is_last, rank != Rank(), has_steps})});
  }
  return surveyed;
}

void Discovery::Search(const Tick& tick) {
  const std::vector<Surveyed> all = Survey(tick);
  const Surveyed* chosen = nullptr;
  const LoopTally* best = nullptr;
  for (const Surveyed& one : all) {
    for (const LoopTally* loop : one.choice.Undecided()) {
      if (!IsOthersWork(one, *loop, all)) one.thread->undecided.push_back(loop->id());
    }
    if (chosen != nullptr) continue;
    best = one.choice.Best();
    if (best != nullptr && !IsOthersWork(one, *best, all) && !MustWait(one, *best, all, tick))
      chosen = &one;
  }
  if (chosen != nullptr) {
    Adopt(*chosen, *best);
    // Validation may be ready beside training.
    if (tick.is_last && IsAdopted(best->id()) && series_.size() < Policy::kMaxLoopsAtOnce)
      Search(tick);
    return;
  }
  if (!has_made_steps_) NoteWhyWindows(all);
  const auto leads = [&](const auto& entry) { return Leads(entry.second, tick.now_ns); };
  if (std::ranges::any_of(threads_, leads) || (tick.is_last && !series_.empty()) ||
      !processes_.LooksLikeABuild(tick.now_ns, tick.is_last)) {
    return;
  }
  const std::optional<uint32_t> series = names_.Claim(kProcessSeries, /*named=*/false);
  if (!series) return;
  has_made_steps_ = true;
  output_(SeriesFound{*series, kProcessSeries, SeriesFound::Kind::kProcess});
  output_(processes_.StartCutting(*series, released_ns_));
}

// Whether the loop is a virtual machine's or a tool's, only starts processes, or only looks in on
// threads that do the work.
bool Discovery::IsOthersWork(const Surveyed& one, const LoopTally& loop,
                             std::span<const Surveyed> all) const {
  const int32_t pid = one.thread->loops.id().pid;
  if (!loop.place().Has(Place::kManaged) &&
      (one.thread->process.is_virtual_machine || one.thread->process.is_one_of_many_tools)) {
    return true;
  }
  // Its first pass may start a pool.
  const auto launches = static_cast<int64_t>(processes_.LaunchesSince(pid, loop.came_round_ns()));
  if (launches > 0 && launches >= std::min<int64_t>(loop.passes(), 64) / 2 &&
      loop.time().cpu_ns < loop.time().blocked_ns) {
    return true;
  }
  const auto is_busy = [&](const Surveyed& other) {
    return &other != &one && !other.thread->has_ended && other.busy_share >= Policy::kBusyShare;
  };
  return loop.polls() && (one.rank != Rank() || launches > 0 || std::ranges::any_of(all, is_busy));
}

bool Discovery::MustWait(const Surveyed& one, const LoopTally& loop, std::span<const Surveyed> all,
                         const Tick& tick) const {
  const int64_t age_ns = loop.last_ns() - loop.first_ns();
  if (const std::optional<int64_t> start_ns = one.thread->process.tools_start_ns;
      start_ns && !loop.place().Has(Place::kManaged) && age_ns < Policy::kHelpersPatienceNs &&
      (age_ns < Policy::kToolsPatienceNs ||
       loop.time().wall_ns() < Policy::kToolsShare * (loop.last_ns() - *start_ns))) {
    return true;
  }
  // A polling loop is the job's only if nothing else turns up.
  const bool may_be_helper = one.rank != Rank() || loop.polls();
  if (may_be_helper && age_ns < Policy::kShortestOtherLoopNs && !tick.is_last) return true;
  return std::ranges::any_of(all, [&](const Surveyed& other) {
    if (other.rank >= one.rank) return false;
    const bool is_at_work = other.busy_share >= Policy::kBusyShare;
    if (is_at_work && other.busy_share >= one.busy_share / 2) return true;
    return (is_at_work || !other.thread->undecided.empty()) && !tick.is_last &&
           age_ns < Policy::kHelpersPatienceNs;
  });
}

void Discovery::Adopt(const Surveyed& one, const LoopTally& loop) {
  const SiteName name = target_.NameOf(loop.id());
  const std::optional<uint32_t> number =
      name.name.empty() ? std::nullopt : names_.Claim(name.name, /*named=*/false);
  if (!number) {
    if (ended_ns_.size() < kMaxRefusedLoops) ended_ns_[loop.id()] = INT64_MAX;
    return;
  }
  has_made_steps_ = true;
  processes_.OnLoopChosen(one.thread->loops.id().pid);
  const auto stalest = std::ranges::min_element(
      series_, {}, [](const Series& series) { return series.loop.marked_ns(); });
  const Series* evicted = series_.size() == Policy::kMaxLoopsAtOnce ? &*stalest : nullptr;
  if (evicted != nullptr) ended_ns_[evicted->loop.site()] = searched_ns_;
  std::erase_if(series_, [&](Series& series) {
    const LoopTally* other = one.thread->loops.Find(series.loop.site());
    const bool is_replaced = &series == evicted || one.rank < series.rank ||
                             (other != nullptr && other->LiesIn(loop.id()));
    if (is_replaced) series.loop.End();
    return is_replaced;
  });
  output_(SeriesFound{.series = *number,
                      .name = name.name,
                      .flag = "--loop " + name.option,
                      .function = name.function,
                      .runners_up = RunnersUp(one.choice, loop, target_),
                      .counter = loop.signs().has_counter
                                     ? ""
                                     : target_.NameOfCounter(loop.signs().guessed_counter),
                      .requests = name.serves});
  series_.push_back(
      {LoopSeries(loop.id(), *number, /*is_pinned=*/false, output_), one.rank, name.name});
  series_.back().loop.set_period_ns(loop.signs().period_ns);
  LateMarks late;
  const auto earlier = ended_ns_.extract(loop.id());
  const int64_t from_ns = std::max(released_ns_, earlier ? earlier.mapped() : 0);
  for (const auto& [tid, thread] : threads_) {
    series_.back().loop.CutHistory(thread.loops, from_ns, &late);
    if (thread.has_ended) series_.back().loop.OnThreadEnd(tid);
  }
  output_(std::move(late));
}

void Discovery::EndRunaways() {
  std::erase_if(series_, [this](Series& series) {
    bool is_runaway = false;
    for (const auto& [tid, thread] : threads_) {
      const LoopTally* loop = thread.loops.Find(series.loop.site());
      if (loop == nullptr || !loop->is_countable() || loop->passes() < Policy::kFewestPasses)
        continue;
      // It would be chosen again for that thread.
      if (!loop->is_fast() && searched_ns_ - loop->last_ns() < Policy::kRecentNs) return false;
      is_runaway |= loop->passes() > Policy::kFewestInnerPasses &&
                    loop->signs().period_ns < loop->shortest_pass_ns() / Policy::kRunawayDivisor;
    }
    if (!is_runaway) return false;
    ended_ns_[series.loop.site()] = searched_ns_;
    series.loop.End();
    output_(Notice{.code = Notice::Code::kProbeTooBusy, .subject = series.name});
    return true;
  });
}

void Discovery::PlanProbes(int64_t now_ns) {
  for (auto& [tid, thread] : threads_) {
    if (thread.has_ended) continue;
    std::vector<SiteId> sites;
    for (const Series& series : series_) {
      const LoopTally* loop = thread.loops.Find(series.loop.site());
      if (loop == nullptr || !loop->is_run_here() || std::ranges::count(sites, loop->id()) > 0)
        continue;
      // A pinned loop has a watchpoint of its own for as long as that costs little.
      if (series.loop.is_pinned() &&
          (loop->is_fast() || thread.loops.history().IsArmed(loop->id())))
        continue;
      sites.push_back(loop->id());
    }
    const size_t adopted = sites.size();
    for (const SiteId site : thread.undecided) {
      if (thread.loops.Find(site) != nullptr && !IsAdopted(site)) sites.push_back(site);
    }
    // A loop that has come round can use its trial at once.
    std::stable_partition(sites.begin() + static_cast<ptrdiff_t>(adopted), sites.end(),
                          [&](SiteId site) { return thread.loops.Find(site)->passes() > 0; });
    thread.planner.Plan(thread.loops, sites, now_ns, target_);
  }
}

void Discovery::NoteWhyWindows(std::span<const Surveyed> all) {
  for (const Surveyed& one : all) {
    if (one.busy_share < Policy::kBusyShare) continue;
    if (one.thread->process.is_virtual_machine) {
      why_windows_ = {.code = Notice::Code::kLoopsInGeneratedCode};
    } else if (const LoopTally* loop = one.choice.Dominant();
               loop != nullptr && (loop->is_fast() || !loop->is_countable())) {
      // Naming it can take long, so that waits for the end.
      why_windows_ = {
          .code = loop->is_fast() ? Notice::Code::kLoopTooFast : Notice::Code::kLoopNotCountable,
          .duration_ns = loop->signs().period_ns};
      unfit_loop_ = loop->id();
    }
    return;
  }
}

void Discovery::ReleaseEvents(const Tick& tick) {
  int64_t hold_from_ns = processes_.HoldFrom(tick.now_ns);
  for (const auto& [tid, thread] : threads_) {
    for (const SiteId site : thread.undecided) {
      const LoopTally& loop = *thread.loops.Find(site);
      const int64_t longest_ns = loop.passes() > 0
                                     ? Policy::kLongestHoldNs
                                     : Policy::kLongestPassOverForeignLoopNs + kSecond;
      if (tick.now_ns - loop.first_ns() < longest_ns && !loop.is_fast() && !IsAdopted(site))
        hold_from_ns = std::min(hold_from_ns, loop.first_ns() - kHoldMarginNs);
    }
  }
  const int64_t time_ns = tick.is_last
                              ? INT64_MAX
                              : std::clamp(hold_from_ns, tick.now_ns - Policy::kLongestHoldNs,
                                           tick.now_ns - Policy::kShortestHoldNs);
  if (time_ns > released_ns_) output_(Release{released_ns_ = time_ns});
}

void Discovery::Finish() {
  for (const Series& series : series_) {
    if (!series.loop.is_pinned() && series.loop.is_mostly_sampled())
      output_(Notice{.code = Notice::Code::kLoopHasNoLandmark, .subject = series.name});
  }
  if (!options_.searches || names_.all().size() > 1) return;
  if (unfit_loop_ != 0 && why_windows_.code != Notice::Code::kLoopsInGeneratedCode)
    why_windows_.subject = target_.NameOf(unfit_loop_).name;
  output_(why_windows_);
}

}  // namespace stepscope
