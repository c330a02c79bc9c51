#ifndef STEPSCOPE_ANALYSIS_ANALYZER_H_
#define STEPSCOPE_ANALYSIS_ANALYZER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "analysis/run_state.h"
#include "proto/events.pb.h"

namespace stepscope {

// Draws conclusions from a run's batches as they come, live or from a recording. The same batches
// always give the same findings.
class Analyzer {
 public:
  explicit Analyzer(std::shared_ptr<CodePaths> paths = std::make_shared<CodePaths>())
      : state_(std::move(paths)) {}

  // Takes the valid batches of one run, in order.
  void Add(const v1::Batch& batch) { state_.Add(batch); }
  const RunState& state() const { return state_; }

  // The analysis, if it is time for one: at doubling intervals up to a minute, or 10 s for one
  // of several ranks; when an alarm comes or goes; and at the run's end.
  std::optional<v1::Analysis> Renew();

  // For a diagnostic run: the places that have newly turned out to be worth counting items at.
  std::vector<CountingPlace> TakePlacesToCount();

 private:
  RunState state_;
  int64_t renewed_ns_ = 0;  // Since the run's start.
  bool has_peers_ = false;
  std::set<std::string> alarms_;
  std::set<std::string> over_;  // The findings whose trouble had passed at the last renewal.
  std::set<std::string> raised_;
  std::set<std::string> counted_;
  int64_t surveyed_ns_ = 0;  // Like renewed_ns_.
};

// The text of the first finding that cannot wait for the report. Empty if there is none.
std::string AlertIn(const v1::Analysis& analysis);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_ANALYZER_H_
