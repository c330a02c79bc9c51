#include "steps/discovery/guess_tally.h"

#include <algorithm>
#include <numeric>

#include "steps/discovery/policy.h"

namespace stepscope {
namespace {

// Later samples have no say, or a rare one could shift the steps' numbers in the middle of a run.
constexpr int64_t kSamplesForNumbering = 8;

}  // namespace

void GuessTally::Add(const Observation& seen, SiteId loop, bool is_fetching, bool has_turned,
                     bool is_landmark, bool is_next_pass) {
  const auto is_guess = [loop](const auto& entry) {
    return entry.first == loop && entry.second.counter != 0;
  };
  if (std::ranges::none_of(seen.counts, is_guess)) return;
  // The runtime has searched again.
  std::erase_if(guesses_, [&](const auto& entry) { return !seen.CountOf(loop, entry.first); });
  for (const auto& entry : seen.counts) {
    if (!is_guess(entry)) continue;
    Guess& guess = guesses_[entry.second.counter];
    const int64_t value = entry.second.least;
    // A fall is the start of another epoch.
    if (guess.value && value >= *guess.value) {
      const int64_t rise = value - *guess.value;
      guess.rise += rise;
      ++(rise == 0 ? guess.stills : guess.rises);
      guess.rises_by_one += rise == 1 ? 1 : 0;
      guess.common_divisor = std::gcd(guess.common_divisor, rise);
      guess.turns += has_turned ? 1 : 0;
    }
    guess.value = value;
    if (is_landmark) {
      if (is_next_pass && guess.at_landmark && value >= *guess.at_landmark)
        ++(value == *guess.at_landmark + 1 ? guess.agreements : guess.disagreements);
      guess.at_landmark = value;
    } else if (seen.kind != Observation::Kind::kHit) {
      ++guess.samples;
      guess.samples_ahead += guess.at_landmark == value - 1 ? 1 : 0;
      if (guess.samples <= kSamplesForNumbering && !is_fetching && guess.at_landmark == value)
        ++guess.early_samples_behind;
    }
  }
  const auto good =
      std::ranges::find_if(guesses_, [](const auto& one) { return one.second.IsGood(); });
  counter_ = good == guesses_.end() ? 0 : good->first;
}

bool GuessTally::Guess::IsGood() const {
  // With fewer, any number that grows now and then could agree with the turns by chance.
  constexpr int kFewestRises = 10;
  if (agreements + disagreements >= Policy::kFewestEarlyHits)
    return disagreements <= agreements / Policy::kEarlyHitsForAMiss;
  // A count of items or tokens rises by a batch at a time, or stands still and then leaps.
  if (common_divisor != 1 || (stills >= rises && rises_by_one < (rises + 3) / 4)) return false;
  // Samples miss turns, but invent few. With two or more in a pass they miss under a third; with
  // fewer, they still show one for about every third sample.
  const int64_t fewest_turns = samples >= 2 * rise ? rise * 2 / 3 : std::min(rise, samples) / 5;
  return std::cmp_greater_equal(rise, kFewestRises) && turns >= fewest_turns &&
         turns <= rise + rise / 10 + 1;
}

bool GuessTally::rises_early() const {
  const auto guess = guesses_.find(counter_);
  return guess != guesses_.end() && guess->second.samples_ahead > guess->second.samples / 2;
}

bool GuessTally::rises_at_once() const {
  const auto guess = guesses_.find(counter_);
  return rises_early() && guess->second.early_samples_behind == 0;
}

}  // namespace stepscope
