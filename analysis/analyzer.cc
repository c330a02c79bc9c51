#include "analysis/analyzer.h"

#include <algorithm>

#include "analysis/conclusions.h"
#include "analysis/rank_comparison.h"
#include "base/clock.h"

namespace stepscope {
namespace {

constexpr int64_t kShortestIntervalNs = 2 * kSecond;
constexpr int64_t kLongestIntervalNs = 60 * kSecond;
// Ranks are compared only as far as all have told of their steps.
constexpr int64_t kLongestRankIntervalNs = 10 * kSecond;
constexpr size_t kMaxRemembered = 1024;

constexpr size_t kMaxCountingPlaces = 12;

bool IsAlarm(const v1::Finding& finding) {
  return finding.kind() == v1::Finding::KIND_HANG || finding.kind() == v1::Finding::KIND_STUCK;
}

}  // namespace

std::optional<v1::Analysis> Analyzer::Renew() {
  const std::set<std::string> alarms = AlarmIds(state_);
  const int64_t elapsed_ns = state_.now_ns() - state_.run().start_unix_ns();
  const bool is_due = elapsed_ns - renewed_ns_ >=
                      std::clamp(renewed_ns_, kShortestIntervalNs,
                                 has_peers_ ? kLongestRankIntervalNs : kLongestIntervalNs);
  if (!is_due && !state_.has_ended() && alarms == alarms_) return std::nullopt;
  renewed_ns_ = elapsed_ns;
  // An alarm that comes again is news again.
  for (const std::string& id : std::exchange(alarms_, alarms)) {
    if (!alarms.contains(id)) raised_.erase(id);
  }
  if (raised_.size() > kMaxRemembered) raised_.clear();
  v1::Analysis analysis = Conclude(state_);
  has_peers_ = std::ranges::any_of(analysis.paces(),
                                   [](const v1::Pace& pace) { return pace.world_size() != 1; });
  const std::set<std::string> were_over = std::exchange(over_, {});
  for (const v1::Finding& finding : analysis.findings()) {
    if (finding.kind() == v1::Finding::KIND_TYPICAL) continue;
    if (IsTooSmallForAnEvent(finding) && !state_.has_ended()) continue;
    if (finding.is_over()) over_.insert(finding.id());
    if (!finding.is_over() && were_over.contains(finding.id())) raised_.erase(finding.id());
    if (raised_.insert(finding.id()).second || state_.has_ended())
      analysis.add_raised(finding.id());
  }
  return analysis;
}

std::vector<CountingPlace> Analyzer::TakePlacesToCount() {
  const int64_t elapsed_ns = state_.now_ns() - state_.run().start_unix_ns();
  if (state_.pipeline() == nullptr ||
      elapsed_ns - surveyed_ns_ < std::min(surveyed_ns_ / 8, kLongestIntervalNs))
    return {};
  surveyed_ns_ = elapsed_ns;
  std::vector<CountingPlace> places = state_.pipeline()->PlacesToCount();
  std::erase_if(places, [this](const CountingPlace& place) {
    return counted_.size() >= kMaxCountingPlaces || !counted_.insert(place.counter).second;
  });
  return places;
}

std::string AlertIn(const v1::Analysis& analysis) {
  const auto alarm = std::ranges::find_if(analysis.findings(), IsAlarm);
  return alarm == analysis.findings().end() ? "" : alarm->text();
}

}  // namespace stepscope
