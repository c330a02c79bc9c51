#include "steps/discovery/runners_up.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kMaxRunnersUp = 4;

double ShareOf(const Candidate& part, const Candidate& whole) {
  return std::min(
      static_cast<double>(part.stats->time_ns) / static_cast<double>(whole.stats->time_ns), 1.0);
}

std::string RemarkOn(const Candidate& other, const Candidate& chosen) {
  if (other.stats->site.is_call()) {
    return absl::StrFormat("holds %.0f%% of the loop's time", 100 * ShareOf(other, chosen));
  }
  const char* where = chosen.stats->LiesIn(*other.stats)   ? "around it"
                      : other.stats->LiesIn(*chosen.stats) ? "in it"
                                                           : "beside it";
  if (other.passes == 0 || !other.is_sure) return where;
  return absl::StrCat(where, ", about ", FormatDuration(other.period_ns), " a pass");
}

}  // namespace

std::vector<std::string> RunnersUp(
    const LoopChoice& choice, const Candidate& chosen,
    absl::FunctionRef<std::optional<SiteAddress>(const Site&)> address_of) {
  std::vector<std::string> runners_up;
  bool has_call = false;
  for (const Candidate& other : choice.candidates()) {
    const Site& place = other.stats->site;
    const bool is_rival =
        place.is_call()
            ? other.stats->LiesIn(*chosen.stats) && ShareOf(other, chosen) > 0.8 && !has_call
            : other.share > 0.25 && other.stats->last_ns > chosen.stats->first_ns &&
                  !(other.period_ns != 0 && other.period_ns < kMillisecond);
    if (&other == &chosen || !is_rival || other.is_adopted || runners_up.size() == kMaxRunnersUp ||
        place.routine->is_python != chosen.stats->site.routine->is_python) {
      continue;
    }
    const std::optional<SiteAddress> rival = address_of(place);
    if (!rival) continue;
    const SiteName name = SiteName::Of(place, *rival);
    if (place.is_call() && name.function.empty()) continue;
    has_call |= place.is_call();
    runners_up.push_back(absl::StrCat(place.is_call() ? "--step " : "--loop ", name.option, " (",
                                      RemarkOn(other, chosen), ")"));
  }
  return runners_up;
}

}  // namespace stepscope
