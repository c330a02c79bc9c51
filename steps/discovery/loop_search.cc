#include "steps/discovery/loop_search.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "steps/discovery/runners_up.h"

namespace stepscope {
namespace {

constexpr size_t kMaxThreads = 256;
constexpr size_t kMaxPlaces = 400'000;
constexpr size_t kSurveyedThreads = 6;
constexpr size_t kStudiedAtOnce = 32;
constexpr size_t kMaxWakes = 64;
constexpr int64_t kForgottenAfterNs = 20 * kSecond;
constexpr int64_t kUnprovenHoldNs = 2 * kSecond;
// How long a helper's loop waits for that of a thread ahead of it.
constexpr int64_t kHelpersPatienceNs = 4 * kSecond;
constexpr int64_t kToolsPatienceNs = 2 * kSecond;
// While only a loop runs that is too fast for steps, and nothing new shows.
constexpr int64_t kSettledLookNs = 4 * kSecond;
// Beyond these, a high rate is thinned to the default one, or a trail would not span a few passes.
constexpr size_t kCloseSights = 300;
constexpr int64_t kSightSpacingNs = 9 * kMillisecond;
constexpr double kMostProbeCost = 0.002;
// As the governor counts it.
constexpr double kNsOfAHit = 6000;

Sight::Kind KindOf(const Sample& sample) {
  if (sample.wait.blocked_ns == 0) return Sight::Kind::kRunning;
  return sample.waker.tid != 0 || sample.activity.waiting_for_gil ? Sight::Kind::kWaitForThread
                                                                  : Sight::Kind::kWaitForTime;
}

}  // namespace

void LoopSearch::OnProgramStart(const TargetProcess& process, int32_t tid, const Moment& at) {
  if (threads_.size() < kMaxThreads || threads_.contains(tid))
    threads_[tid] = {.process = &process, .id = {process.pid, tid}, .program_start = at};
}

bool LoopSearch::CanSkip(const Sample& sample) const {
  const auto thread = threads_.find(sample.thread.tid);
  if (sample.state != ThreadState::kRunning || thread == threads_.end()) return false;
  const std::deque<Sight>& sights = thread->second.trail.sights();
  return sights.size() >= kCloseSights &&
         sample.at.time_ns - sights.back().to.time_ns < kSightSpacingNs;
}

const Sight* LoopSearch::Add(const TargetProcess& process, int32_t tid,
                             const CallTracker::Sighting& sighting, const PythonStack* python,
                             Turn* turn) {
  const Sample& sample = *sighting.sample;
  if (const auto waker = threads_.find(sample.waker.tid);
      waker != threads_.end() && !sample.activity.waiting_for_gil) {
    waker->second.wakes.push_back(sighting.to.time_ns);
    if (waker->second.wakes.size() > kMaxWakes) waker->second.wakes.pop_front();
  }
  // A pool's threads do not take the room of processes, nor do those that only sleep.
  const size_t room = tid == process.pid ? kMaxThreads : sample.ongoing ? 0 : kMaxThreads / 2;
  if (threads_.size() >= room && !threads_.contains(tid)) return nullptr;
  if (routines_.full()) {
    for (auto& [other, thread] : threads_) thread.trail = {};
    addresses_.clear();
    routines_.Clear();
  }
  const PythonProcess* interpreter = python == nullptr ? nullptr : pythons_->Find(process.pid);
  Sight sight{sighting.from, sighting.to, routines_.PathOf(*sighting.stack, interpreter, python),
              KindOf(sample), sample.ongoing};
  if (sight.path == nullptr) return nullptr;
  Thread& thread = threads_[tid];
  if (thread.process == nullptr) thread = {.process = &process, .id = {process.pid, tid}};
  if (!thread.trail.sights().empty()) *turn = TurnBetween(thread.trail.sights().back(), sight);
  ++thread.sight_count;
  if (sight.kind != Sight::Kind::kRunning) settled_until_ns_ = 0;
  thread.trail.Add(std::move(sight), kMaxPlaces / std::max<size_t>(threads_.size(), 4));
  return &thread.trail.sights().back();
}

std::optional<Turn> LoopSearch::EndWait(int32_t tid, const Sample& wait) {
  const auto thread = threads_.find(tid);
  if (thread == threads_.end() || thread->second.trail.sights().empty()) return std::nullopt;
  Trail& trail = thread->second.trail;
  const Sight& begun = trail.sights().back();
  if (begun.to.time_ns != wait.at.time_ns) return std::nullopt;
  // A wait that has had a snapshot has been judged already.
  const bool is_whole = begun.from.time_ns == begun.to.time_ns && trail.sights().size() >= 2;
  const Turn before = is_whole ? TurnBetween(trail.sights().end()[-2], begun) : Turn();
  trail.ExtendLatest(wait.end(), KindOf(wait));
  if (!is_whole || before.loop || before.call) return Turn();
  return TurnBetween(trail.sights().end()[-2], begun);
}

void LoopSearch::StopHolding() {
  for (auto& [tid, thread] : threads_) thread.hold_from_ns = INT64_MAX;
}

void LoopSearch::NoteUnexplained(int32_t tid, int64_t time_ns) {
  threads_.at(tid).unexplained_ns = time_ns;
}

void LoopSearch::OnThreadEnd(int32_t tid) {
  trials_.End(tid);
  const auto thread = threads_.find(tid);
  if (thread == threads_.end()) return;
  // Its passes can still be cut, if another thread's show the loop.
  thread->second.has_ended = true;
  thread->second.process = nullptr;
  if (threads_.size() > kMaxThreads / 4) threads_.erase(thread);
}

ThreadRank LoopSearch::RankOf(const Thread& thread) const {
  return {.generation = children_->GenerationOf(thread.id.pid),
          .is_helper = thread.id.tid != thread.id.pid};
}

std::vector<LoopSearch::Thread*> LoopSearch::Eligible(const Standing& standing, int64_t now_ns) {
  std::erase_if(threads_, [&](const auto& entry) {
    const Thread& thread = entry.second;
    const std::deque<Sight>& sights = thread.trail.sights();
    return now_ns - (sights.empty() ? thread.program_start : sights.back().to).time_ns >
           kForgottenAfterNs;
  });
  std::vector<Thread*> eligible;
  for (auto& [tid, thread] : threads_) {
    if (standing.names_steps(tid)) {
      thread.hold_from_ns = INT64_MAX;
      trials_.End(tid);
      continue;
    }
    if (!thread.has_ended && now_ns - thread.unexplained_ns < kUnprovenHoldNs &&
        (!standing.leader || RankOf(thread) < *standing.leader || standing.runs_adopted(tid))) {
      eligible.push_back(&thread);
    }
  }
  std::ranges::stable_sort(eligible, {}, [&](const Thread* thread) {
    return std::pair(RankOf(*thread), -std::ssize(thread->trail.sights()));
  });
  eligible.resize(std::min(eligible.size(), kSurveyedThreads));
  return eligible;
}

std::optional<Discovery> LoopSearch::Look(const Standing& standing, int64_t now_ns) {
  if (trials_.Update(now_ns)) settled_until_ns_ = 0;
  const bool has_new_code = std::exchange(routines_at_look_, routines_.size()) != routines_.size();
  if (is_in_fast_loop_ && now_ns < settled_until_ns_ && !has_new_code && !standing.is_last_look)
    return std::nullopt;
  settled_until_ns_ = now_ns + kSettledLookNs;
  std::optional<ThreadRank> promising;
  std::optional<Discovery> poller;
  const std::vector<Thread*> eligible = Eligible(standing, now_ns);
  is_in_fast_loop_ = !eligible.empty();
  for (Thread* thread : eligible) {
    const ThreadRank rank = RankOf(*thread);
    Outcome outcome = LookAt(
        *thread, standing,
        promising && *promising < rank && !standing.is_last_look ? kHelpersPatienceNs : 0, now_ns);
    // A loop around it that has yet to come round is left to its trial.
    is_in_fast_loop_ &= outcome.is_in_fast_loop && !outcome.has_slower_passes && !outcome.discovery;
    if (outcome.discovery && !outcome.discovery->rank.polls) return outcome.discovery;
    if (!poller) poller = std::move(outcome.discovery);
    if (outcome.is_promising && !promising) promising = rank;
  }
  return promising || standing.leader ? std::nullopt : poller;
}

LoopSearch::Outcome LoopSearch::LookAt(Thread& thread, const Standing& standing,
                                       int64_t patience_ns, int64_t now_ns) {
  std::vector<const Routine*> unread = WorthStudying(thread.trail);
  unread.resize(std::min(unread.size(), kStudiedAtOnce));
  for (const Routine* routine : unread) routines_.Study(*routine, pythons_->Find(thread.id.pid));
  if (thread.trail.sights().empty()) return {};

  const std::vector<SiteStats> sites = SurveySites(thread.trail);
  const bool is_python = pythons_->Find(thread.id.pid) != nullptr;
  if (!is_python && children_->IsTool(thread.id.pid))
    patience_ns = std::max(patience_ns, kToolsPatienceNs);
  const bool copies_much = thread.process->copies.IsHeavyAt(now_ns);
  const auto can_watch = [&](const SiteStats& stats) {
    const std::optional<SiteAddress>& address = AddressOf(thread, stats.site);
    return !address || address->watchpoint;
  };
  const auto python = std::ranges::find_if(sites, [](const SiteStats& stats) {
    return stats.site.routine->is_python && !stats.site.is_call();
  });
  const LoopChoice choice(
      sites, {.now_ns = thread.trail.sights().back().to.time_ns,
              .measurement = [&](const Site::Id& id) { return trials_.Find(thread.id.tid, id); },
              .is_adopted = standing.is_adopted,
              .can_be_named = [&](const Site& site) { return AddressOf(thread, site).has_value(); },
              .can_measure = trials_.CanMeasure(thread.id.tid) && !copies_much &&
                             (python == sites.end() || can_watch(*python)),
              .patience_ns = patience_ns});
  if (!is_python && children_->IsOneOfManyTools(thread.id.pid)) return {};
  Measure(thread, choice, now_ns);

  Outcome outcome;
  thread.hold_from_ns = INT64_MAX;
  for (const Candidate* candidate : choice.Undecided()) {
    if (IsOthersWork(thread, *candidate, now_ns)) continue;
    const SiteStats& stats = *candidate->stats;
    if (candidate->passes > 0 || now_ns - stats.first_ns < kUnprovenHoldNs)
      thread.hold_from_ns = std::min(thread.hold_from_ns, stats.first_ns - 50 * kMillisecond);
    outcome.is_promising |= now_ns - stats.moved_ns < kUnprovenHoldNs && !Polls(thread, *candidate);
    outcome.has_slower_passes |= candidate->passes > 0;
  }
  thread.surveyed_ns = now_ns;
  if (const Candidate* best = choice.Best(); best && !IsOthersWork(thread, *best, now_ns))
    outcome.discovery = Describe(thread, choice, *best);
  outcome.is_in_fast_loop = NoteFastLoop(thread, choice);
  return outcome;
}

bool LoopSearch::NoteFastLoop(const Thread& thread, const LoopChoice& choice) {
  const auto fast = std::ranges::find_if(choice.candidates(), [](const Candidate& candidate) {
    return candidate.is_measured && candidate.is_fast() && candidate.share > 0.5 &&
           candidate.stats->time_ns > kSecond / 2;
  });
  if (fast == choice.candidates().end()) return false;
  if (fast_ && (fast_->rank < RankOf(thread) || fast_->id == fast->stats->site.id())) return true;
  if (const std::optional<SiteAddress>& address = AddressOf(thread, fast->stats->site)) {
    fast_ = {RankOf(thread), fast->stats->site.id(), SiteName::Of(fast->stats->site, *address).name,
             fast->period_ns};
  }
  return true;
}

void LoopSearch::Measure(const Thread& thread, const LoopChoice& choice, int64_t now_ns) {
  std::vector<LoopTrials::Request> requests;
  for (const Candidate* candidate : choice.WorthMeasuring()) {
    const Site& site = candidate->stats->site;
    const SiteAddress address = AddressOf(thread, site).value_or(SiteAddress());
    LoopTrials::Request request{site.id(), thread.id, 0, address.watchpoint,
                                candidate->stats->turns.size() >= 2};
    const ModulePtr module = site.routine->module.lock();
    for (const CodeRegion& region : thread.process->space.regions()) {
      if (module != nullptr && region.module == module &&
          region.Contains(address.spec.address + region.bias))
        request.instruction = address.spec.address + region.bias;
    }
    if (request.watchpoint || request.instruction != 0) requests.push_back(request);
  }
  trials_.Want(requests, now_ns, /*may_repeat=*/!thread.process->copies.IsHeavyAt(now_ns));
}

bool LoopSearch::Polls(const Thread& thread, const Candidate& candidate) const {
  const auto wakes = std::ranges::count_if(
      thread.wakes, [&](int64_t time_ns) { return time_ns >= candidate.stats->first_ns; });
  return candidate.stats->polls() &&
         static_cast<size_t>(wakes) <= std::min(candidate.passes, kMaxWakes) / 4;
}

// Whether the loop only starts processes, or only looks in on threads that do the work.
bool LoopSearch::IsOthersWork(const Thread& thread, const Candidate& candidate,
                              int64_t now_ns) const {
  const SiteStats& stats = *candidate.stats;
  const size_t launches = children_->LaunchesSince(thread.id.pid, stats.first_ns);
  if (launches >= 2 && launches >= std::min(candidate.passes, kMaxWakes) / 2 &&
      stats.cpu_ns < stats.time_ns / 2)
    return true;
  const auto is_busy = [&](const auto& entry) {
    const std::deque<Sight>& sights = entry.second.trail.sights();
    constexpr size_t kBusySights = 10;
    return entry.first != thread.id.tid && sights.size() >= kBusySights &&
           now_ns - sights[sights.size() - kBusySights].to.time_ns < kSecond;
  };
  return Polls(thread, candidate) &&
         (!children_->IsAlone(thread.id.pid) || std::ranges::any_of(threads_, is_busy));
}

Discovery LoopSearch::Describe(const Thread& thread, const LoopChoice& choice,
                               const Candidate& chosen) {
  const Site& site = chosen.stats->site;
  const SiteAddress address = AddressOf(thread, site).value_or(SiteAddress());
  Discovery discovery{site,      address.spec,   SiteName::Of(site, address),
                      thread.id, RankOf(thread), std::min(chosen.period_ns, chosen.median_ns)};
  discovery.rank.polls = Polls(thread, chosen);
  const double cost = kNsOfAHit / static_cast<double>(chosen.period_ns) +
                      trials_.SwitchCost(thread.id.tid, site.id());
  if (cost >= kMostProbeCost) {
    discovery.why_no_probe = absl::StrFormat(
        "a probe would cost about %.2f%% of a CPU, counting the process's context switches",
        100 * cost);
  }
  discovery.runners_up =
      RunnersUp(choice, chosen, [&](const Site& rival) { return AddressOf(thread, rival); });
  return discovery;
}

const std::optional<SiteAddress>& LoopSearch::AddressOf(const Thread& thread, const Site& site) {
  const auto [address, is_new] = addresses_.try_emplace({site.routine, site.id()});
  if (is_new) address->second = SiteAddress::Of(site, pythons_->Find(thread.id.pid));
  return address->second;
}

int64_t LoopSearch::HoldFrom(int64_t now_ns) const {
  int64_t from_ns = INT64_MAX;
  for (const auto& [tid, thread] : threads_) {
    if (now_ns - thread.surveyed_ns < kUnprovenHoldNs)
      from_ns = std::min(from_ns, thread.hold_from_ns);
  }
  return from_ns;
}

Notice LoopSearch::Explain() const {
  if (!fast_) return {.code = Notice::Code::kNoLoop};
  return {
      .code = Notice::Code::kLoopTooFast, .subject = fast_->name, .duration_ns = fast_->period_ns};
}

}  // namespace stepscope
