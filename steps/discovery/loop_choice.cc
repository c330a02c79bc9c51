#include "steps/discovery/loop_choice.h"

#include <algorithm>

#include "steps/discovery/policy.h"

namespace stepscope {
namespace {

double Ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

bool IsForeign(const LoopTally& inner, const LoopTally& outer) {
  const auto found = std::ranges::find(inner.outer(), outer.id(), &LoopTally::Outer::id);
  return found != inner.outer().end() && found->is_foreign;
}

// As a worker does between its jobs.
bool OnlySleepsBeside(const LoopTally& outer, const LoopTally& inner) {
  return Ratio(outer.sleep_ns(), OwnNs(outer.time()) - OwnNs(inner.time())) >=
         Policy::kPollingSleepShare;
}

// The outer loop's usual pass is work of its own, and few of its passes enter the inner one.
bool IsRareIn(const LoopTally& inner, const LoopTally& outer) {
  return outer.is_countable() && !outer.is_fast() && !OnlySleepsBeside(outer, inner) &&
         outer.passes() >= Policy::kFewestPassesForARareVisit * inner.visits() &&
         OwnNs(inner.time()) >= 2 * outer.signs().period_ns * inner.visits();
}

}  // namespace

LoopChoice::LoopChoice(const ThreadLoops& thread, Circumstances circumstances)
    : thread_(thread), now_(std::move(circumstances)) {
  for (const auto& [id, tally] : thread.tallies()) {
    if (tally.time().wall_ns() >= Policy::kShortestTriedLoopNs) candidates_.push_back(&tally);
  }
  std::ranges::stable_sort(candidates_, {}, [](const LoopTally* loop) {
    return std::pair(loop->outer().size(), -loop->time().wall_ns());
  });
}

double LoopChoice::ShareOf(const LoopTally& loop) const {
  const int64_t latest_ns = thread_.history().entries().back().seen.to.time_ns;
  // A loop that has just ended is judged as it was then.
  const bool has_just_ended = latest_ns - loop.last_ns() < Policy::kRecentNs && !loop.is_call();
  int64_t span_ns = (has_just_ended ? loop.last_ns() : latest_ns) - loop.first_ns();
  for (const LoopTally* other : candidates_) {
    if (other == &loop || !now_.is_adopted(other->id()) || other->LiesIn(loop.id()) ||
        loop.LiesIn(other->id())) {
      continue;
    }
    const int64_t overlap_ns =
        std::min(other->last_ns(), loop.last_ns()) - std::max(other->first_ns(), loop.first_ns());
    span_ns -= Share(other->time().wall_ns(), std::max<int64_t>(overlap_ns, 0),
                     other->last_ns() - other->first_ns());
  }
  return std::min(Ratio(loop.time().wall_ns(), span_ns), 1.0);
}

bool LoopChoice::IsTransparent(const LoopTally& loop) const {
  if (loop.is_call()) return loop.passes() < 2;
  if (loop.place().is_own()) return loop.place().Has(Place::kNameless) && !loop.is_fast();
  // A library's loop that a helper runs with none of the job's code around it takes work as it
  // comes, unless it counts its steps.
  const bool is_pool = now_.is_helper && !loop.has_own_caller() && !loop.signs().has_counter &&
                       loop.signs().guessed_counter == 0;
  return is_pool || loop.polls() || loop.place().Has(Place::kNameless);
}

std::vector<const LoopTally*> LoopChoice::Around(const LoopTally& loop) const {
  std::vector<const LoopTally*> around;
  for (const LoopTally::Outer& outer : loop.outer()) {
    const LoopTally* tally = thread_.Find(outer.id);
    // The event loop's passes are not those of a task that it runs.
    if (tally == nullptr || tally == &loop || IsTransparent(*tally) ||
        (loop.is_task() && (!tally->place().is_own() || tally->is_call()))) {
      continue;
    }
    around.push_back(tally);
  }
  return around;
}

bool LoopChoice::IsViable(const LoopTally& loop) const {
  const bool is_long = loop.signs().period_ns > Policy::kLongPassNs;
  return loop.is_countable() && !loop.is_fast() && !loop.is_recursive() && !loop.is_shared() &&
         !IsTransparent(loop) && loop.passes() >= Policy::kFewestPasses - (is_long ? 1 : 0);
}

bool LoopChoice::IsRuledOut(const LoopTally& loop) const {
  const auto rules_out = [&](const LoopTally* outer) {
    return outer->is_fast() || now_.is_adopted(outer->id());
  };
  const auto is_its_task = [&](const LoopTally* other) {
    return other->is_task() && !loop.place().is_own() && !other->is_fast() && !other->is_shared();
  };
  return loop.is_recursive() || loop.is_shared() || IsTransparent(loop) ||
         std::ranges::any_of(Around(loop), rules_out) ||
         std::ranges::any_of(candidates_, is_its_task);
}

bool LoopChoice::Divides(const LoopTally& inner, const LoopTally& outer) const {
  if (&inner == &outer || !inner.LiesIn(outer.id()) || inner.is_call() || !IsViable(inner))
    return false;
  return inner.passes_in_a_visit() >= Policy::kFewestInnerPasses &&
         (!IsForeign(inner, outer) ||
          outer.rough_period_ns() > Policy::kLongestPassOverForeignLoopNs);
}

bool LoopChoice::IsDivided(const LoopTally& outer) const {
  std::vector<const LoopTally*> parts;
  int64_t parts_ns = 0;
  int64_t rare_ns = 0;
  double needed = Policy::kDividingShare;
  for (const LoopTally* inner : candidates_) {
    const auto holds_it = [&](const LoopTally* part) { return inner->LiesIn(part->id()); };
    if (!Divides(*inner, outer) || std::ranges::any_of(parts, holds_it)) continue;
    parts.push_back(inner);
    (IsRareIn(*inner, outer) ? rare_ns : parts_ns) += inner->time().wall_ns();
    if (IsForeign(*inner, outer)) needed = Policy::kForeignDividingShare;
  }
  if (std::ranges::any_of(parts,
                          [&](const LoopTally* part) { return now_.is_adopted(part->id()); }))
    needed = Policy::kKeptDividingShare;
  return Ratio(parts_ns, outer.time().wall_ns() - rare_ns) >= needed;
}

bool LoopChoice::GivesWay(const LoopTally& outer, const LoopTally& inner) const {
  // A short phase beside a long one counts too, as validation does.
  if (outer.passes() > 0 && IsDivided(outer)) return inner.passes_in_a_visit() >= 2;
  if (now_.is_last_look && !IsViable(outer) && outer.passes() < Policy::kFewestPasses)
    return ShareOf(inner) >= Policy::kChosenShare;
  // A call that waits again and again at one place, as in a download, only seems to come round.
  if (outer.passes() > 0 && (!outer.is_call() || outer.is_countable())) return false;
  const int64_t pass_ns = std::max(now_.now_ns - outer.pass_began_ns(), inner.run_so_far_ns());
  const int64_t longest_ns = inner.passes_in_a_visit() < Policy::kFewestInnerPasses
                                 ? Policy::kLongestPassOverAnyLoopNs
                             : IsForeign(inner, outer) ? Policy::kLongestPassOverForeignLoopNs
                                                       : Policy::kShortestOtherLoopNs;
  return pass_ns >= longest_ns && ShareOf(inner) >= Policy::kChosenShare;
}

bool LoopChoice::AwaitsInnerLoop(const LoopTally& outer) const {
  const int64_t period_ns = outer.signs().period_ns;
  const auto is_first_job = [&](const LoopTally* inner) {
    return inner->LiesIn(outer.id()) && !inner->is_call() && inner->is_inside() &&
           inner->visits() == 1 && !inner->is_fast() && !IsForeign(*inner, outer) &&
           OnlySleepsBeside(outer, *inner);
  };
  if (!now_.is_last_look && std::ranges::any_of(candidates_, is_first_job)) return true;
  if (now_.is_last_look || now_.now_ns - outer.first_ns() >
                               Policy::kInnerPatienceNs + Policy::kFewestPasses * period_ns) {
    return false;
  }
  return std::ranges::any_of(candidates_, [&](const LoopTally* inner) {
    return inner->LiesIn(outer.id()) && !inner->is_call() && !inner->is_countable() &&
           !IsForeign(*inner, outer) && !IsRuledOut(*inner) &&
           Ratio(period_ns, inner->shortest_pass_ns()) >= Policy::kFewestInnerPasses &&
           Ratio(inner->time().wall_ns(), outer.time().wall_ns()) >= Policy::kDividingShare;
  });
}

bool LoopChoice::MayBeChosen(const LoopTally& loop) const {
  const bool is_own_loop = loop.place().is_own() && !loop.is_call();
  if (now_.is_adopted(loop.id()) || !IsViable(loop) || IsRuledOut(loop) ||
      loop.repeating_ns() < (is_own_loop || now_.is_last_look ? Policy::kShortestOwnLoopNs
                                                              : Policy::kShortestOtherLoopNs)) {
    return false;
  }
  const std::vector<const LoopTally*> around = Around(loop);
  const auto gives_way = [&](const LoopTally* outer) { return GivesWay(*outer, loop); };
  return std::ranges::all_of(around, gives_way) &&
         (!around.empty() ||
          ShareOf(loop) >= (loop.is_call() ? Policy::kTriedShare : Policy::kChosenShare)) &&
         !IsDivided(loop) && !AwaitsInnerLoop(loop);
}

const LoopTally* LoopChoice::Best() const {
  const LoopTally* best = nullptr;
  for (const LoopTally* loop : candidates_) {
    if (!MayBeChosen(*loop)) continue;
    if (best == nullptr ||
        (!loop->LiesIn(best->id()) && loop->time().wall_ns() > best->time().wall_ns())) {
      best = loop;
    }
  }
  return best;
}

std::vector<const LoopTally*> LoopChoice::Undecided() const {
  std::vector<const LoopTally*> undecided;
  for (const LoopTally* loop : candidates_) {
    const auto makes_steps_in_it = [&](const LoopTally* inner) {
      return now_.is_adopted(inner->id()) && inner->LiesIn(loop->id()) && !IsForeign(*inner, *loop);
    };
    const auto holds_it_whole = [&](const LoopTally* outer) {
      return outer->passes() >= Policy::kFewestPasses && outer->is_countable() &&
             (IsForeign(*loop, *outer) || (loop->signs().has_counter && !IsDivided(*outer) &&
                                           loop->passes_in_a_visit() < Policy::kFewestInnerPasses));
    };
    const bool is_recent =
        now_.now_ns - loop->moved_ns() < Policy::kRecentNs + 2 * loop->rough_period_ns();
    // A fast loop may have become slow, which only its counter or another trial can show.
    const bool is_known_fast =
        loop->is_fast() && now_.now_ns - loop->counted_ns() < Policy::kForgottenAfterNs / 2;
    if (!is_recent || is_known_fast || now_.is_adopted(loop->id()) || IsRuledOut(*loop) ||
        ShareOf(*loop) < Policy::kTriedShare ||
        std::ranges::any_of(candidates_, makes_steps_in_it) ||
        std::ranges::any_of(Around(*loop), holds_it_whole)) {
      continue;
    }
    undecided.push_back(loop);
  }
  return undecided;
}

const LoopTally* LoopChoice::Dominant() const {
  const auto found = std::ranges::find_if(candidates_, [&](const LoopTally* loop) {
    return !loop->is_call() && !IsTransparent(*loop) && loop->passes() >= Policy::kFewestPasses &&
           loop->time().wall_ns() >= Policy::kShortestOwnLoopNs &&
           ShareOf(*loop) >= Policy::kChosenShare;
  });
  return found == candidates_.end() ? nullptr : *found;
}

}  // namespace stepscope
