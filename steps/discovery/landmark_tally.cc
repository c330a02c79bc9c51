#include "steps/discovery/landmark_tally.h"

#include <algorithm>
#include <span>

#include "steps/discovery/policy.h"

namespace stepscope {
namespace {

// Of each probe, so that a busy one leaves room for the others. Lightning calls next() from about
// thirty places in a step.
constexpr int64_t kMaxSignatures = 48;
// With passes of 2 ms, a sample shows one turn in five.
constexpr int64_t kUnconfirmedForAnEarlyHit = 7;

}  // namespace

Landmark Landmark::Of(const Observation& hit, size_t index) {
  // Traces are replayed in other processes, where absl::Hash would differ.
  uint64_t signature = 0;
  for (const Place& place : std::span(hit.path).subspan(index))
    signature = ((signature ^ place.id) * 0x9e3779b97f4a7c15 ^ place.order) * 0x9e3779b97f4a7c15;
  return {hit.probe, signature};
}

void LandmarkTally::Add(const HistoryEntry& entry, size_t index, bool is_new_pass,
                        bool has_counter) {
  has_counter_ = has_counter;
  if (is_new_pass) {
    OnLeave();
    has_sample_in_pass_ = false;
    counted_.assign(entry.armed.begin(), entry.armed.end());
    for (const ProbeId probe : counted_) ++counts_[probe].passes;
  }
  std::optional<Landmark> hit;
  if (entry.seen.kind == Observation::Kind::kHit) {
    hit = Landmark::Of(entry.seen, index);
    AddHit(entry.seen, index, *hit);
  } else {
    // A preemption is no sample of the job's time. An earlier hit often causes one, by waking the
    // profiler.
    const TimeSplit wait = Between(entry.seen.from, entry.seen.to);
    has_sample_in_pass_ |= wait.blocked_ns > 0 || wait.run_queue_ns == 0;
    ++samples_;
    if (!is_new_pass) return;
  }
  ChooseBest(entry, hit);
}

void LandmarkTally::ChooseBest(const HistoryEntry& entry, const std::optional<Landmark>& hit) {
  const Hits* best = nullptr;
  const auto is_before = [&](const Hits& one, const Hits& other) {
    const bool is_armed = entry.WasArmed(one.landmark.probe);
    if (is_armed != entry.WasArmed(other.landmark.probe)) return is_armed;
    if (one.orders != other.orders) return one.orders < other.orders;
    // A busy probe costs the job more, and soon uses up the hits that it is allowed.
    return HitsInAPass(one.landmark.probe) < HitsInAPass(other.landmark.probe);
  };
  for (const Hits& hits : hits_) {
    if (IsGood(hits) && (best == nullptr || is_before(hits, *best))) best = &hits;
  }
  if (best == nullptr) return best_.reset();
  // One landmark takes over from an armed one only at a hit of its own. At any other time that hit
  // may be past and the other's still to come, which would leave the pass with neither.
  if (!best_ || hit == best->landmark || (!entry.WasArmed(best_->probe) && !best->is_in_pass)) {
    best_ = best->landmark;
  } else if (!IsGood(*std::ranges::find(hits_, *best_, &Hits::landmark))) {
    best_.reset();
  }
}

void LandmarkTally::OnLeave() {
  for (Hits& hits : hits_) hits.is_in_pass = false;
  counted_.clear();
}

void LandmarkTally::AddHit(const Observation& hit, size_t index, const Landmark& landmark) {
  ++counts_[hit.probe].hits;
  auto hits = std::ranges::find(hits_, landmark, &Hits::landmark);
  if (hits == hits_.end()) {
    const auto probe_of = [](const Hits& one) { return one.landmark.probe; };
    if (has_sample_in_pass_ || std::ranges::count(hits_, hit.probe, probe_of) == kMaxSignatures)
      return;
    hits = hits_.insert(hits, {landmark});
    for (const Place& place : std::span(hit.path).subspan(index)) {
      hits->is_in_inner_loop |= !hits->orders.empty() && place.kind == Place::Kind::kLoop;
      hits->orders.push_back(place.order);
    }
  }
  if (std::exchange(hits->is_in_pass, true)) {
    hits->repeats |= hit.from.cpu_ns - hits->last_cpu_ns < Policy::kRepeatNs &&
                     hit.from.blocked_ns == hits->last_blocked_ns;
    ++hits->unconfirmed;
  } else if (!has_sample_in_pass_ && std::ranges::count(counted_, hit.probe) > 0) {
    ++hits->early;
  }
  hits->last_cpu_ns = hit.from.cpu_ns;
  hits->last_blocked_ns = hit.from.blocked_ns;
}

bool LandmarkTally::IsGood(const Hits& hits) const {
  if (hits.early < Policy::kFewestEarlyHits || samples_ < Policy::kFewestEarlyHits) return false;
  // The present pass may not have got there yet.
  const int64_t misses =
      counts_.at(hits.landmark.probe).passes - hits.early - (hits.is_in_pass ? 0 : 1);
  return misses <= (hits.early + Policy::kEarlyHitsForAMiss * 3 / 2) / Policy::kEarlyHitsForAMiss &&
         (has_counter_ || (!hits.is_in_inner_loop && !hits.repeats &&
                           hits.unconfirmed <= kUnconfirmedForAnEarlyHit * hits.early));
}

double LandmarkTally::HitsInAPass(ProbeId probe) const {
  const ProbeCounts& counts = counts_.at(probe);
  return static_cast<double>(counts.hits) / static_cast<double>(counts.passes);
}

bool LandmarkTally::HasFailed(ProbeId probe) const {
  const auto counts = counts_.find(probe);
  return counts != counts_.end() && counts->second.passes >= Policy::kPassesOfATrial &&
         samples_ >= Policy::kFewestEarlyHits && std::ranges::none_of(hits_, [&](const Hits& hits) {
           return hits.landmark.probe == probe && IsGood(hits);
         });
}

void LandmarkTally::Forget(ProbeId probe) {
  counts_.erase(probe);
  std::erase(counted_, probe);
  std::erase_if(hits_, [probe](const Hits& hits) { return hits.landmark.probe == probe; });
  if (best_ && best_->probe == probe) best_.reset();
}

}  // namespace stepscope
