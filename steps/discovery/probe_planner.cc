#include "steps/discovery/probe_planner.h"

#include <algorithm>
#include <utility>

#include "steps/discovery/policy.h"

namespace stepscope {
namespace {

// A loop's iterator is often found a few rounds after the loop.
constexpr int64_t kFirstAskAgainNs = 15 * kMillisecond;
constexpr size_t kTurnsBehindOwnLoops = 1;

}  // namespace

void ProbePlanner::Plan(ThreadLoops& thread, std::span<const SiteId> sites, int64_t now_ns,
                        Target& target) {
  std::erase_if(candidates_, [&](const auto& entry) { return !thread.Find(entry.first); });
  std::erase_if(trials_, [&](const auto& entry) { return !thread.Find(entry.first.first); });
  std::vector<std::vector<ProbeRequest>> wishes;
  size_t longest = 0;
  const auto is_own = [&](SiteId site) { return thread.Find(site)->place().is_own(); };
  const auto has_own_loop = [&](SiteId site) {
    return is_own(site) && !thread.Find(site)->is_call();
  };
  for (const SiteId site : sites) {
    wishes.push_back(RequestsFor(thread.id(), thread.tallies().at(site), now_ns, target));
    std::vector<ProbeRequest>& wish = wishes.back();
    // A library's loop is seldom the step beside one of the job's own, so its trials come later.
    if (!wish.empty() && wish[0].is_trial && !is_own(site) &&
        std::ranges::any_of(sites, has_own_loop))
      wish.insert(wish.begin(), kTurnsBehindOwnLoops, ProbeRequest());
    longest = std::max(longest, wish.size());
  }
  std::vector<ProbeRequest> requests;
  std::map<std::pair<SiteId, ProbeId>, int64_t> began_ns;
  for (size_t rank = 0; rank < longest; ++rank) {
    for (const std::vector<ProbeRequest>& wish : wishes) {
      if (rank >= wish.size() || wish[rank].probe == 0) continue;
      const ProbeRequest& request = wish[rank];
      if (std::ranges::count(requests, request.probe, &ProbeRequest::probe) == 0) {
        if (requests.size() == Policy::kProbesOfThread) continue;
        requests.push_back(request);
      }
      const int64_t before_ns = trials_[{request.site, request.probe}].began_ns;
      began_ns[{request.site, request.probe}] = before_ns != 0 ? before_ns : now_ns;
    }
  }
  for (auto& [key, trial] : trials_) trial.began_ns = began_ns[key];
  if (requests == requests_) return;
  requests_ = std::move(requests);
  target.SetProbes(thread.id(), requests_);
}

std::vector<ProbeRequest> ProbePlanner::RequestsFor(const ThreadId& thread, LoopTally& loop,
                                                    int64_t now_ns, Target& target) {
  const auto is_due = [&](ProbeId probe) { return now_ns >= trials_[{loop.id(), probe}].retry_ns; };
  const PassSigns& signs = loop.signs();
  ProbeId first = signs.head_probe;
  ProbeId second = signs.landmark ? signs.landmark->probe : 0;
  // A head's probe that has been withdrawn is likely to be again, and each change costs exact
  // boundaries. So it does not displace a landmark that works.
  if (first != 0 && trials_[{loop.id(), first}].pause_ns != 0) std::swap(first, second);
  for (const ProbeId known : {first, second}) {
    // A pinned loop's own watchpoint has its site's id, and is not for this to arm.
    if (known != 0 && known != loop.id() && is_due(known)) return {{known, loop.id()}};
  }
  if (!loop.is_inside()) return {};
  Candidates& candidates = candidates_[loop.id()];
  if (now_ns >= candidates.asked_ns + candidates.pause_ns) {
    candidates = {target.LandmarksOf(thread, loop.id()), now_ns,
                  std::clamp(4 * candidates.pause_ns, kFirstAskAgainNs, Policy::kLatestRetryNs)};
  }
  std::vector<ProbeId> probes = candidates.probes;
  if (loop.earliest_callee() != 0 && loop.passes() >= Policy::kFewestPasses)
    probes.push_back(loop.earliest_callee());
  std::vector<ProbeRequest> requests;
  for (const ProbeId probe : probes) {
    Trial& trial = trials_[{loop.id(), probe}];
    const int64_t longest_ns =
        Policy::kLongestTrialNs + Policy::kPassesOfATrial * loop.rough_period_ns();
    if (loop.landmarks().HasFailed(probe) ||
        (trial.began_ns != 0 && now_ns - trial.began_ns > longest_ns)) {
      loop.ForgetProbe(probe);
      // One that has had its passes and failed is not worth another trial soon.
      trial.pause_ns = std::max(trial.pause_ns, Policy::kLongestTrialNs);
      Postpone(trial, now_ns);
    }
    if (is_due(probe)) requests.push_back({probe, loop.id(), /*is_trial=*/true});
  }
  return requests;
}

void ProbePlanner::OnProbeChange(const ProbeChange& change) {
  if (change.armed || std::ranges::count(requests_, change.probe, &ProbeRequest::probe) == 0)
    return;
  for (auto& [key, trial] : trials_) {
    if (key.second != change.probe || trial.began_ns == 0) continue;
    Postpone(trial, change.time_ns);
    // The target may know another way to probe the same place.
    candidates_.erase(key.first);
  }
  // So that it is asked for anew, even if no other takes its place.
  std::erase_if(requests_,
                [&](const ProbeRequest& request) { return request.probe == change.probe; });
}

bool ProbePlanner::HasLandmark(SiteId site) const {
  return std::ranges::any_of(requests_, [site](const ProbeRequest& request) {
    return request.site == site && !request.is_trial;
  });
}

void ProbePlanner::Postpone(Trial& trial, int64_t now_ns) {
  trial.pause_ns = std::clamp(2 * trial.pause_ns, Policy::kFirstRetryNs, Policy::kLatestRetryNs);
  trial.retry_ns = now_ns + trial.pause_ns;
  trial.began_ns = 0;
}

}  // namespace stepscope
