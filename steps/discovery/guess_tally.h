#ifndef STEPSCOPE_STEPS_DISCOVERY_GUESS_TALLY_H_
#define STEPSCOPE_STEPS_DISCOVERY_GUESS_TALLY_H_

#include <cstdint>
#include <map>
#include <optional>

#include "steps/discovery/observation.h"

namespace stepscope {

// Finds out which of the ints that have been seen to rise near a loop rises once in each pass.
class GuessTally {
 public:
  // `is_next_pass` says that the observation is a landmark's hit, and so was the last such one, a
  // pass ago.
  void Add(const Observation& seen, SiteId loop, bool is_fetching, bool has_turned,
           bool is_landmark, bool is_next_pass);

  // Zero if there is none yet.
  uint32_t counter() const { return counter_; }
  // Whether most of a pass has a value above that at its landmark.
  bool rises_early() const;
  // Whether all of a pass's body has, as with the variable of a `for`. The job's number for a pass
  // is then the raised one.
  bool rises_at_once() const;

 private:
  struct Guess {
    bool IsGood() const;

    std::optional<int64_t> value;
    std::optional<int64_t> at_landmark;
    int64_t agreements = 0;
    int64_t disagreements = 0;
    int64_t samples = 0;
    int64_t samples_ahead = 0;
    int64_t early_samples_behind = 0;  // In the body, among the first few.
    int64_t rise = 0;
    int64_t turns = 0;
    // Of the changes from one observation to the next.
    int64_t stills = 0;
    int64_t rises = 0;
    int64_t rises_by_one = 0;
    int64_t common_divisor = 0;
  };

  std::map<uint32_t, Guess> guesses_;  // The runtime numbers the likeliest first.
  uint32_t counter_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_GUESS_TALLY_H_
