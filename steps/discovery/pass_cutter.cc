#include "steps/discovery/pass_cutter.h"

#include <algorithm>
#include <numeric>

#include "steps/discovery/policy.h"

namespace stepscope {
namespace {

// More between two observations are no steps that anyone could look into.
constexpr int64_t kMostPassesInAGap = 512;
constexpr size_t kMaxUsualPlaces = 1024;

// An int that has only been seen to rise is taken to rise from zero. If it does so at the top of
// the body, the first pass may be the job's number 0 or its number 1.
std::optional<int64_t> FirstNumber(const PassCount& count, const PassSigns& signs) {
  if (count.counter != 0) return signs.guess_rises_at_once ? std::nullopt : std::optional(0);
  const std::optional<int64_t> pass = count.first ? count.first : count.origin;
  return pass ? std::optional(count.NumberOf(*pass)) : std::nullopt;
}

}  // namespace

void PassCutter::Add(const HistoryEntry& entry, const PassSigns& signs, const Emit& emit) {
  using State = Whereabouts::State;
  const Observation& seen = entry.seen;
  const Whereabouts where = Whereabouts::Of(entry, signs.site, signs.anchor);
  was_armed_ &= signs.WasArmed(entry);
  has_turned_ |= where.has_turned;
  has_reentered_ |= where.has_reentered;
  delay_ns_ = seen.delay_ns;
  if (where.state == State::kUnknown) return;
  if (where.state == State::kOutside) {
    Leave(seen.from, signs, emit);
    previous_ = earliest_ = seen.to;
    return;
  }
  Sign sign{&seen, signs.IsLandmark(entry, where), where.is_fetching};
  const bool is_other_hit = seen.kind == Observation::Kind::kHit && !sign.is_landmark;
  if (is_other_hit) return;
  if (sign.is_landmark)
    sign.hit = seen.arrival == signs.site ? Landmark{seen.probe} : Landmark::Of(seen, where.index);
  sign.is_between_heads = !sign.is_landmark && was_armed_ && entry.WasArmed(signs.head_probe);
  sign.count = CountIn(sign, signs);
  if (!saw_entry_) saw_entry_ = is_outside_;
  if (sign.count && !first_number_) first_number_ = FirstNumber(*sign.count, signs);
  // An observation without a count says nothing if a later count will tell the passes up to it.
  const bool is_counted_later =
      signs.has_counter && (count_ || signs.knows_first || !signs.shows_turns);
  const bool is_silent = where.state == State::kSuspended ||
                         (!sign.count && is_counted_later && !sign.is_landmark && !was_armed_);
  if (is_silent) {
    unsure_up_to_ = INT64_MAX;
    // Its first pass has begun, at least.
    const bool enters = is_outside_ && where.state == State::kInside;
    if (enters) {
      is_outside_ = has_reentered_ = false;
      Begin(1, sign, signs, emit);
      passes_since_entry_ = 0;
    }
    if (!backdating_ || enters || where.state == State::kSuspended) previous_ = seen.to;
    return;
  }

  if (!is_outside_ && IsAnotherRun(sign, signs)) {
    const Moment middle =
        Interpolate(previous_, seen.from, std::midpoint(previous_.time_ns, seen.from.time_ns));
    EndRun(middle, seen.from, signs, emit);
    previous_ = middle;
  }
  const PassCount* outer = seen.CountOf(signs.outer, 0);
  if (outer != nullptr) outer_number_ = outer->number;
  is_outside_ ? Enter(sign, signs, emit) : GoOn(sign, signs, emit);
  NoteBody(entry, where);
  if (sign.count && !sign.is_fetching && sign.count->counter == 0 && seen.arrival != signs.site)
    is_real_ = true;

  previous_ = seen.to;
  unsure_up_to_ = sign.count ? sign.count->most : pass_ + (entry.may_have_turned ? 1 : 0);
  if (unsure_up_to_ <= pass_) earliest_ = seen.to;
  was_armed_ = true;
  has_turned_ = has_reentered_ = false;
}

std::optional<PassCount> PassCutter::CountIn(const Sign& sign, const PassSigns& signs) const {
  const PassCount* found = sign.seen->CountOf(signs.site, 0);
  if (found == nullptr && signs.guessed_counter != 0 && (sign.is_landmark || !was_armed_))
    found = sign.seen->CountOf(signs.site, signs.guessed_counter);
  if (found == nullptr) return std::nullopt;
  PassCount count = *found;
  // While hits count the passes, the first count must say which of them this is.
  if (!count_ && sign.is_between_heads && count.least != count.most) return std::nullopt;
  // Where a guessed counter moves is not known. It is read at the landmark if there is one.
  int64_t pass = sign.is_landmark                                ? count.most
                 : count.counter != 0 && signs.guess_rises_early ? count.least - 1
                                                                 : count.least;
  if (count.counter == 0 && in_pass_ && count_ && count_->instance == count.instance) {
    // A fetch that follows the body of a pass is the next one's.
    if (sign.is_fetching && has_left_fetch_ && pass == pass_) pass = count.most;
    if (sign.is_between_heads && pass == pass_ + 1) pass = count.most = pass_;
  }
  // No pass comes before the first fetch.
  if (count.first && pass < *count.first) pass = count.most;
  count.number = count.NumberOf(pass + (count.counter != 0 && signs.guess_rises_at_once ? 1 : 0));
  count.least = pass;
  if (count.counter != 0) count.most = pass;
  return count;
}

bool PassCutter::IsAnotherRun(const Sign& sign, const PassSigns& signs) const {
  if (!sign.count || !count_ || count_->counter != sign.count->counter)
    return has_reentered_ && (sign.is_landmark || !was_armed_);
  const PassCount& count = *sign.count;
  // A sample can be read as one pass ahead of the next, for the moment in which a counter moves.
  if (count.instance != count_->instance || count.most < pass_ - (sign.is_landmark ? 0 : 1))
    return true;
  if (!has_reentered_) return false;
  // The counter may go on from run to run, or have come as far again in a new object at the same
  // address.
  return !count.first ||
         CouldRunIn(count.least - *count.first, GapUpTo(sign.seen->from), signs.period_ns);
}

// A pass can have the hits of two landmarks, if one takes over from the other in it. It can also
// have been seen to begin just before its landmark was armed.
bool PassCutter::IsInSamePass(const Sign& hit, const PassSigns& signs) const {
  if (!in_pass_ || began_by_ == hit.hit) return false;
  if (hit.count && count_ && count_->counter == hit.count->counter && hit.count->least == pass_)
    return true;
  const int64_t own_ns = OwnNs(Between(pass_start_, hit.seen->from));
  return began_by_ && !CouldRunIn(1, own_ns, signs.period_ns);
}

void PassCutter::Enter(const Sign& sign, const PassSigns& signs, const Emit& emit) {
  // The landmark has yet to come.
  if (was_armed_ && !sign.is_landmark && !sign.count) return;
  const Moment& at = sign.seen->from;
  const std::optional<PassCount>& count = sign.count;
  if (count && count->first && count->least < *count->first) return;
  is_outside_ = false;
  unsure_up_to_ = INT64_MAX;
  count_ = count;
  if (count) pass_ = count->least;
  if (!was_armed_ && count && count->first &&
      CouldRunIn(pass_ - *count->first, GapUpTo(at), signs.period_ns))
    return Begin(pass_ - *count->first + 1, sign, signs, emit);
  const bool is_first = was_armed_ || (sign.seen->enters && sign.seen->arrival == signs.site);
  if (!is_first && MayHidePass(at, signs)) {
    // Passes before this one may have gone unseen.
    Arrive(Sampled(0, at, at, /*is_earliest=*/true), signs, emit);
    is_doubtful_ = true;
  }
  Begin(1, sign, signs, emit);
}

void PassCutter::GoOn(const Sign& sign, const PassSigns& signs, const Emit& emit) {
  if (sign.count && sign.count->first && passes_since_entry_ && !count_) {
    count_ = sign.count;
    pass_ = std::min(*sign.count->first + *passes_since_entry_, sign.count->least);
    // Other code has moved the counter since its start was set, as in a resumed job.
    if (!CouldRunIn(sign.count->least - pass_ - 1, GapUpTo(sign.seen->from), signs.period_ns)) {
      pass_ = sign.count->least;
      is_doubtful_ = true;
    }
  }
  if (sign.count) passes_since_entry_.reset();
  const bool is_counted = sign.count && count_ && count_->counter == sign.count->counter &&
                          (sign.count->counter == 0 || !was_armed_);
  int64_t passes = sign.is_landmark || (!was_armed_ && has_turned_) ? 1 : 0;
  if (is_counted) {
    passes = std::max<int64_t>(sign.count->least - pass_, 0);
  } else if (sign.is_landmark && IsInSamePass(sign, signs)) {
    passes = 0;
    began_by_ = sign.hit;
  } else if (!was_armed_) {
    is_doubtful_ |= MayHidePass(sign.seen->from, signs) ||
                    (signs.period_ns != 0 && usual_ns_ >= Policy::kMergedPasses * signs.period_ns);
  }
  pass_ = sign.count && !is_counted ? sign.count->least : pass_ + passes;
  if (sign.count) count_ = sign.count;
  if (passes > 0) Begin(passes, sign, signs, emit);
}

void PassCutter::Begin(int64_t passes, const Sign& sign, const PassSigns& signs, const Emit& emit) {
  const Moment& at = sign.seen->from;
  const bool is_at_head = sign.is_landmark && sign.seen->arrival == signs.site;
  // Any other hit is known to be its pass's first only if an earlier one would have been seen.
  const bool is_exact = is_at_head || (sign.is_landmark && was_armed_);
  if (passes > kMostPassesInAGap) {
    is_doubtful_ = true;
    passes = 1;
  }
  for (int64_t i = 0; i < passes; ++i) {
    const int64_t pass = pass_ - passes + 1 + i;
    const double share =
        (static_cast<double>(i) + (is_exact ? 1 : 0.5)) / static_cast<double>(passes);
    StepMark mark = is_exact && i + 1 == passes ? StepMark{.at = at}
                                                : Sampled(share, at, at, pass <= unsure_up_to_);
    if (count_) mark.job_index = count_->NumberOf(pass);
    // A guessed counter moves somewhere in the half of the pass before the landmark, or after it.
    if (mark.sampled && count_ && count_->counter != 0 && (signs.landmark || signs.head_probe != 0))
      mark.error_ns += signs.period_ns / 2;
    Arrive(std::move(mark), signs, emit);
    is_real_ = i + 1 < passes;
  }
  if (sign.is_landmark) began_by_ = sign.hit;
  began_at_head_ = is_at_head;
  is_real_ = is_at_head && !signs.tests_first;
}

void PassCutter::Arrive(StepMark mark, const PassSigns& signs, const Emit& emit) {
  const bool is_empty = drops_empty_passes_ && began_at_head_ && !is_real_ && !signs.has_counter &&
                        OwnNs(Between(pass_start_, mark.at)) < Policy::kRepeatNs;
  if (in_pass_ && (is_empty || is_doubtful_)) {
    emit({.at = mark.at,
          .kind = is_empty ? StepMark::Kind::kDiscard : StepMark::Kind::kUncounted,
          .may_be_empty = !is_real_});
  }
  in_pass_ = true;
  began_by_.reset();
  began_at_head_ = is_real_ = is_doubtful_ = has_left_fetch_ = false;
  if (passes_since_entry_) ++*passes_since_entry_;
  pass_start_ = mark.at;
  usual_ns_ = 0;
  ++pass_count_;
  mark.kind = StepMark::Kind::kArrival;
  mark.outer_index = outer_number_;
  emit(std::move(mark));
}

void PassCutter::NoteBody(const HistoryEntry& entry, const Whereabouts& where) {
  const Observation& seen = entry.seen;
  if (seen.kind == Observation::Kind::kHit) return;
  is_real_ |= !where.is_fetching;
  has_left_fetch_ |= !where.is_fetching;
  if (was_armed_ || count_) return;
  // A place is known by the loop's own position, and that in the function which it has called.
  uint64_t key = seen.path[where.index].order;
  for (size_t i = where.index + 1; i < seen.path.size(); ++i) {
    if (seen.path[i].kind != Place::Kind::kFunction) continue;
    key = key << 32 ^ seen.path[i].id ^ seen.path[i].order;
    break;
  }
  if (places_.size() >= kMaxUsualPlaces) places_.clear();
  Presence& presence = places_[key];
  if (std::exchange(presence.latest_pass, pass_count_) != pass_count_) ++presence.passes;
  // One long wait is known to be one.
  if (presence.passes > pass_count_ / 3 && presence.passes > 1) usual_ns_ += entry.span.cpu_ns;
}

void PassCutter::Leave(const Moment& noticed, const PassSigns& signs, const Emit& emit) {
  EndRun(noticed, noticed, signs, emit);
  previous_ = earliest_ = noticed;
  was_armed_ = true;
  has_turned_ = has_reentered_ = false;
}

void PassCutter::EndRun(const Moment& until, const Moment& noticed, const PassSigns& signs,
                        const Emit& emit) {
  const std::optional<int64_t> left =
      count_ && count_->last ? std::optional(*count_->last - pass_) : std::nullopt;
  const int64_t gap_ns = GapUpTo(noticed);
  // Unless it has been left early, it has made the passes that its length says.
  const bool has_finished = left && !was_armed_ && *left > 0 && *left <= kMostPassesInAGap &&
                            signs.period_ns != 0 && CouldRunIn(*left, gap_ns / 2, signs.period_ns);
  const int64_t hidden = has_finished ? left.value_or(0) : 0;
  const auto marks = static_cast<double>(hidden + 1);
  for (int64_t i = 0; i < hidden && count_; ++i) {
    StepMark mark = Sampled((static_cast<double>(i) + 0.5) / marks, until, noticed, true);
    mark.job_index = count_->NumberOf(pass_ + 1 + i);
    Arrive(std::move(mark), signs, emit);
  }
  if (in_pass_) {
    StepMark mark = Sampled((marks - 0.5) / marks, until, noticed, /*is_earliest=*/true);
    const bool is_short = OwnNs(Between(pass_start_, noticed)) < signs.period_ns / 2;
    // As in `while True:` with a `break` at the top.
    const bool only_breaks = drops_empty_passes_ && is_short && !has_left_fetch_ && began_at_head_;
    const bool is_real = left ? *left >= 0 : is_real_ && !only_breaks;
    const bool is_last_test = !is_real && (left || (began_at_head_ && was_armed_) || is_short);
    const bool may_be_several =
        is_doubtful_ || (!was_armed_ && !has_finished && left != 0 && MayHidePass(noticed, signs));
    mark.kind = is_last_test                 ? StepMark::Kind::kDiscard
                : !is_real || may_be_several ? StepMark::Kind::kUncounted
                                             : StepMark::Kind::kEnd;
    // Passes that were not counted may reach all the way.
    if (mark.kind == StepMark::Kind::kUncounted) mark.at = until;
    emit(std::move(mark));
  }
  in_pass_ = is_doubtful_ = false;
  is_outside_ = true;
  count_.reset();
  passes_since_entry_.reset();
  outer_number_.reset();
}

StepMark PassCutter::Sampled(double share, const Moment& until, const Moment& noticed,
                             bool is_earliest) const {
  const int64_t length_ns = std::max<int64_t>(until.time_ns - previous_.time_ns, 0);
  const int64_t time_ns =
      previous_.time_ns + static_cast<int64_t>(share * static_cast<double>(length_ns));
  const int64_t from_ns = (is_earliest ? earliest_ : previous_).time_ns;
  return {.at = Interpolate(previous_, until, time_ns),
          .sampled = true,
          .error_ns = std::max(time_ns - from_ns, noticed.time_ns + delay_ns_ - time_ns)};
}

bool PassCutter::MayHidePass(const Moment& at, const PassSigns& signs) const {
  // With no pace known, a discovered loop's pass could be as short as any that discovery takes.
  if (signs.period_ns == 0)
    return drops_empty_passes_ && !signs.has_counter &&
           GapUpTo(at) >= Policy::kShortestManagedPassNs;
  return GapUpTo(at) >= Policy::kHidingShare * signs.period_ns;
}

}  // namespace stepscope
