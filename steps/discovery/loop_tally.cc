#include "steps/discovery/loop_tally.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <span>

#include "steps/discovery/policy.h"

namespace stepscope {
namespace {

constexpr size_t kRememberedPasses = 32;
// A counter that is missing from this many stacks in a row has gone.
constexpr int kSamplesWithoutACounter = 12;

bool IsFunction(const Place& place) { return place.kind == Place::Kind::kFunction; }

// What stays on the stack while the generator or coroutine at the end of `callers` is suspended:
// the loop that it feeds, or the call into the library that runs it.
SiteId AnchorOf(std::span<const Place> callers) {
  while (!callers.empty() && callers.back().Has(Place::kResumable))
    callers = callers.first(callers.size() - 1);
  if (callers.empty()) return 0;
  if (callers.back().Has(Place::kFetching)) return callers.back().id;
  SiteId anchor = 0;
  for (const Place& place : callers | std::views::reverse) {
    if (place.is_own()) break;
    if (IsFunction(place)) anchor = place.id;
  }
  return anchor;
}

int64_t InterquartileMean(const std::deque<int64_t>& values) {
  std::vector<int64_t> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  const std::ptrdiff_t quarter = (std::ssize(sorted) + 1) / 4;
  return std::reduce(sorted.begin() + quarter, sorted.end() - quarter) /
         (std::ssize(sorted) - 2 * quarter);
}

}  // namespace

void Vote::Add(uint64_t candidate, int64_t ns) {
  if (lead_ns <= 0 || (lead_ns < ns && candidate != value)) *this = {candidate};
  lead_ns += candidate == value ? ns : -ns;
  if (candidate == value) time_ns += ns;
}

LoopTally::LoopTally(const HistoryEntry& entry, size_t index, bool entry_is_seen)
    : place_(entry.seen.path[index]),
      signs_{.site = place_.id, .tests_first = place_.Has(Place::kTestsFirst)},
      entry_is_seen_(entry_is_seen),
      first_ns_(entry.seen.from.time_ns) {
  Describe(entry.seen.path, index);
}

void LoopTally::Describe(const Path& path, size_t index) {
  const std::span callers = std::span(path).first(index);
  outer_.clear();
  signs_.outer = 0;
  bool is_foreign = false;
  for (const Place& place : callers | std::views::reverse) {
    is_foreign |= place.owner != place_.owner;
    has_own_caller_ |= place.is_own() && place.kind != Place::Kind::kHidden;
    const bool is_loop = place.kind == Place::Kind::kLoop;
    if (is_loop || (IsFunction(place) && place.is_own()))
      outer_.insert(outer_.begin(), {place.id, is_foreign});
    if (is_loop && signs_.outer == 0 && !place.Has(Place::kRuntimes)) signs_.outer = place.id;
  }
  if (!place_.Has(Place::kResumable)) return;
  signs_.anchor = AnchorOf(callers);
  const auto anchor = std::ranges::find(callers, signs_.anchor, &Place::id);
  feeds_loop_ = anchor != callers.end() && anchor->kind == Place::Kind::kLoop;
  is_task_ = anchor != callers.end() && !feeds_loop_ && place_.is_own();
}

bool LoopTally::LiesIn(SiteId site) const {
  return std::ranges::count(outer_, site, &Outer::id) > 0;
}

void LoopTally::Add(const HistoryEntry& entry, const Whereabouts& where) {
  using State = Whereabouts::State;
  const Observation& seen = entry.seen;
  if (!signs_.WasArmed(entry)) last_landmark_.reset();
  if (where.state == State::kUnknown) return;
  if (where.state == State::kOutside) {
    is_inside_ = false;
    entry_is_seen_ = true;
    count_.reset();
    last_landmark_.reset();
    if (!is_call()) last_turn_.reset();
    return landmarks_.OnLeave();
  }
  last_ns_ = seen.to.time_ns;
  if (!seen.ongoing) moved_ns_ = last_ns_;
  if (where.state == State::kSuspended) {
    time_ += entry.span;
    return;
  }
  const bool has_entered = !std::exchange(is_inside_, true) || where.has_reentered;
  if (has_entered) {
    if (visits_++ > 0 && seen.has_path) Describe(seen.path, where.index);
    visit_began_ns_ = seen.from.time_ns;
  }
  AddTime(entry, where.index);
  const bool has_turned = where.has_turned || (is_call() && has_entered && visits_ > 1);
  // One statement can wait many times, and evenly, as a download does. Only a landmark can tell
  // that from many calls.
  if (has_turned && is_call() && entry.turn.is_repeat) last_turn_.reset();
  if (has_turned) AddTurn(seen);

  const PassCount* own = seen.CountOf(id(), 0);
  const bool is_hit = seen.kind == Observation::Kind::kHit;
  uncounted_samples_ = own != nullptr ? 0 : uncounted_samples_ + (is_hit ? 0 : 1);
  signs_.has_counter =
      own != nullptr || (signs_.has_counter && uncounted_samples_ < kSamplesWithoutACounter);
  if (own != nullptr) signs_.knows_first = own->first.has_value();
  const PassCount* count = own != nullptr || signs_.guessed_counter == 0
                               ? own
                               : seen.CountOf(id(), signs_.guessed_counter);
  const bool has_risen = count != nullptr && AddCount(seen, *count, has_entered);
  if (passes() == 0) first_pass_blocked_ns_ = time_.blocked_ns;
  signs_.shows_turns = turn_count_ >= counted_passes_ * 2 / 3;
  const bool is_new_pass = has_entered || (signs_.has_counter ? has_risen : has_turned);
  if (is_new_pass || has_risen) pass_began_ns_ = seen.from.time_ns;
  if (passes() > 0) came_round_ns_ = std::min(came_round_ns_, seen.from.time_ns);
  if (seen.has_path) landmarks_.Add(entry, where.index, is_new_pass, signs_.has_counter);
  signs_.landmark = landmarks_.best();
  if (seen.arrival == id() && !entry.WasArmed(signs_.head_probe)) signs_.head_probe = seen.probe;

  const bool is_landmark = signs_.IsLandmark(entry, where);
  guesses_.Add(seen, id(), where.is_fetching, has_turned, is_landmark,
               last_landmark_ && !has_entered);
  signs_.guessed_counter = guesses_.counter();
  signs_.guess_rises_early = guesses_.rises_early();
  signs_.guess_rises_at_once = guesses_.rises_at_once();
  if (!is_landmark) return;
  if (last_landmark_ && count == nullptr && !signs_.has_counter)
    AddPiece(*last_landmark_, seen.from, 1);
  last_landmark_ = seen.from;
  if (!signs_.has_counter) pass_began_ns_ = seen.from.time_ns;
}

void LoopTally::AddTime(const HistoryEntry& entry, size_t index) {
  const Observation& seen = entry.seen;
  time_ += entry.span;
  if (seen.kind == Observation::Kind::kHit) return;
  ++samples_;
  if (seen.kind == Observation::Kind::kRunning && seen.to.time_ns > seen.from.time_ns)
    ++preemptions_;
  if (seen.kind != Observation::Kind::kRunning && !entry.goes_on) ++waits_;
  const std::span below = std::span(seen.path).subspan(index + 1);
  is_recursive_ |= std::ranges::count(below, id(), &Place::id) > 0;
  const auto own = std::ranges::find_if(
      below, [](const Place& place) { return IsFunction(place) && place.is_own(); });
  calls_own_code_ |= own != below.end();
  own_callee_.Add(own == below.end() || own->Has(Place::kNameless) ? 0 : own->id,
                  entry.span.wall_ns());
  if (seen.kind == Observation::Kind::kWaitForTime) {
    sleep_.Add(Landmark::Of(seen, index).signature, entry.span.blocked_ns);
    sleeps_ += entry.goes_on ? 0 : 1;
  }
  auto orders = std::span(seen.path).subspan(index) | std::views::transform(&Place::order);
  if (seen.callee != 0 &&
      (earliest_callee_ == 0 || std::ranges::lexicographical_compare(orders, earliest_orders_))) {
    earliest_callee_ = seen.callee;
    earliest_orders_.assign(orders.begin(), orders.end());
  }
}

bool LoopTally::AddCount(const Observation& seen, const PassCount& count, bool has_entered) {
  if (count.first)
    longest_run_ = std::max(longest_run_, count.last.value_or(count.least) - *count.first + 1);
  if (count.last) longest_run_ = std::max(longest_run_, *count.last - count.least + 1);
  const bool goes_on = count_ && !has_entered && count_->counter == count.counter &&
                       count_->instance == count.instance && count.most >= count_->least - 1;
  if (!goes_on) {
    const bool is_another_run = count_ && count_->counter == count.counter;
    if (is_another_run && !has_entered) ++(signs_.anchor != 0 ? instance_changes_ : visits_);
    count_ = count;
    count_rose_.reset();
    return is_another_run;
  }
  const int64_t passes = count.least - count_->least;
  if (passes <= 0) return false;
  if (count_rose_) {
    AddPiece(*count_rose_, seen.from, passes);
  } else {
    counted_passes_ += passes;
  }
  count_ = count;
  count_rose_ = seen.from;
  return true;
}

// The period is the mean of the quicker three quarters, so that stalls do not count.
void LoopTally::AddPiece(const Moment& from, const Moment& to, int64_t passes) {
  counted_passes_ += passes;
  counted_ns_ = to.time_ns;
  pieces_.push_back({OwnNs(Between(from, to)), passes});
  if (pieces_.size() > kRememberedPasses) pieces_.pop_front();
  std::vector<Piece> sorted(pieces_.begin(), pieces_.end());
  std::ranges::sort(sorted, {}, [](const Piece& piece) { return piece.ns / piece.passes; });
  Piece sum;
  for (const Piece& piece : sorted | std::views::take(sorted.size() - sorted.size() / 4))
    sum = {sum.ns + piece.ns, sum.passes + piece.passes};
  signs_.period_ns = std::max<int64_t>(sum.ns / sum.passes, 1);
}

// A loop that is faster than the samples seems to come round at random. Under half of such turns
// come at the usual interval, so its score only sinks, however long it is watched.
void LoopTally::AddTurn(const Observation& seen) {
  ++turn_count_;
  const std::optional<Moment> last = std::exchange(last_turn_, seen.from);
  if (!last || !pieces_.empty()) return;
  const int64_t gap_ns = OwnNs(Between(*last, seen.from));
  if (!turn_gaps_ns_.empty()) {
    const auto usual_ns = static_cast<double>(InterquartileMean(turn_gaps_ns_));
    const double sample_ns = static_cast<double>(OwnNs(time_)) / std::max<int64_t>(samples_, 1);
    const bool is_usual = std::abs(static_cast<double>(gap_ns) - usual_ns) <=
                          std::max(Policy::kEvenShare * usual_ns, Policy::kEvenSamples * sample_ns);
    evenness_ = std::clamp(evenness_ + (is_usual ? 1 : -Policy::kUnevenPenalty),
                           -Policy::kWidestScore, Policy::kWidestScore);
  }
  turn_gaps_ns_.push_back(gap_ns);
  if (turn_gaps_ns_.size() > kRememberedPasses) turn_gaps_ns_.pop_front();
  const bool is_well_sampled =
      time_.cpu_ns < time_.blocked_ns ||
      (waits_ >= turn_count_ * 3 / 4
           ? samples_ >= turn_count_ * Policy::kFewestSamplesInAPass
           : samples_ - preemptions_ >= turn_count_ * Policy::kLongestBeatSamples);
  // An event loop's waits come evenly too, so a library's loop needs better evidence.
  if (evenness_ >= Policy::kEvenScore && is_well_sampled && !signs_.has_counter && place_.is_own())
    signs_.period_ns = InterquartileMean(turn_gaps_ns_);
}

int64_t LoopTally::shortest_pass_ns() const {
  return place_.Has(Place::kManaged) ? Policy::kShortestManagedPassNs
                                     : Policy::kShortestNativePassNs;
}

int64_t LoopTally::repeating_ns() const {
  return time_.wall_ns() - std::max<int64_t>(first_pass_blocked_ns_ - signs_.period_ns, 0);
}

int64_t LoopTally::rough_period_ns() const {
  return is_countable() ? signs_.period_ns : passes() == 0 ? 0 : OwnNs(time_) / passes();
}

double LoopTally::passes_in_a_visit() const {
  return std::max<double>(longest_run_,
                          static_cast<double>(passes()) / std::max<int64_t>(visits_, 1));
}

int64_t LoopTally::run_so_far_ns() const {
  if (!count_ || !count_->first) return 0;
  return static_cast<int64_t>(std::min(
      static_cast<double>(count_->least - *count_->first) * static_cast<double>(signs_.period_ns),
      1e18));
}

bool LoopTally::polls() const {
  const auto own_ns = static_cast<double>(OwnNs(time_));
  // A loop that sleeps many times in a pass has a polling one in it. One that hands out work after
  // its sleep only keeps a pace.
  const bool sleeps_once = sleeps_ <= passes() * 3 / 2 + 2 || passes() == 0;
  if (!sleeps_once || sleeps_ == 0) return false;
  if (!place_.is_own() && !calls_own_code_ && sleeps_ >= passes() * 3 / 4)
    return time_.cpu_ns < Policy::kLibraryPollingCpuShare * own_ns;
  return wakes_ <= sleeps_ / 4 && sleep_.time_ns >= Policy::kPollingSleepShare * own_ns &&
         time_.cpu_ns < Policy::kPollingCpuShare * own_ns;
}

}  // namespace stepscope
