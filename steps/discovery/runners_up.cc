#include "steps/discovery/runners_up.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "steps/discovery/policy.h"

namespace stepscope {
namespace {

constexpr size_t kMaxRunnersUp = 4;
// A function with less of the loop's time would make other steps than the loop does.
constexpr double kCalleeShare = 0.8;

}  // namespace

std::vector<std::string> RunnersUp(const LoopChoice& choice, const LoopTally& chosen,
                                   Target& target) {
  std::vector<std::string> runners_up;
  const Vote& callee = chosen.own_callee();
  const double share = std::min(
      static_cast<double>(callee.time_ns) / static_cast<double>(OwnNs(chosen.time()) + 1), 1.0);
  if (callee.value != 0 && share > kCalleeShare) {
    if (const SiteName name = target.NameOf(callee.value); !name.function.empty()) {
      runners_up.push_back(
          absl::StrFormat("--step %s (holds %.0f%% of the loop's time)", name.option, 100 * share));
    }
  }
  for (const LoopTally* other : choice.candidates()) {
    if (other == &chosen || other->is_call() || other->is_fast() || other->is_shared() ||
        other->place().Has(Place::kNameless) || other->last_ns() < chosen.first_ns() ||
        other->place().Has(Place::kManaged) != chosen.place().Has(Place::kManaged) ||
        other->time().wall_ns() < Policy::kTriedShare * chosen.time().wall_ns() ||
        runners_up.size() == kMaxRunnersUp) {
      continue;
    }
    const char* where = chosen.LiesIn(other->id())   ? "around it"
                        : other->LiesIn(chosen.id()) ? "in it"
                                                     : "beside it";
    const std::string pace =
        other->is_countable()
            ? absl::StrCat(", about ", FormatDuration(other->signs().period_ns), " a pass")
            : "";
    if (const SiteName name = target.NameOf(other->id()); !name.option.empty())
      runners_up.push_back(absl::StrCat("--loop ", name.option, " (", where, pace, ")"));
  }
  return runners_up;
}

}  // namespace stepscope
