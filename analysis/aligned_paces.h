#ifndef STEPSCOPE_ANALYSIS_ALIGNED_PACES_H_
#define STEPSCOPE_ANALYSIS_ALIGNED_PACES_H_

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "proto/findings.pb.h"

namespace stepscope {

using Paces = std::vector<const v1::Pace*>;

// Fewer say nothing about a rank.
inline constexpr uint64_t kFewestStepsOfRank = 3;

// One rank's mean step during some of its steps.
struct MeanStep {
  const v1::Pace* pace = nullptr;
  double step_count = 0;
  double wall_ns = 0;
  std::vector<double> part_ns;  // For each of the pace's parts.
  // The stretch that most of those steps are in. Null if the pace has none.
  const v1::Pace::Stretch* stretch = nullptr;
};

// Lays the stretches of several ranks along one axis, so that the same steps can be compared. The
// axis is cut wherever any rank's pace changes:
//
//   rank 0   |------------------------|=====|
//   rank 1        |-------|=|---------|====|       attached later, and its news is older
//   spans         |   0   |1|    2    | 3  |
//
// It refers to the paces that it is given.
class AlignedPaces {
 public:
  enum class Axis : uint8_t {
    kJobNumbers,
    kClock,
    // There is one span, with all that each rank has.
    kNone,
  };
  // The spans from `first` to `last`, with both.
  struct SpanRange {
    size_t first = 0;
    size_t last = 0;
  };

  explicit AlignedPaces(Paces paces);

  Axis axis() const { return axis_; }
  // Zero if no two ranks have a step number in common.
  size_t span_count() const { return spans_.size(); }
  // Of the ranks that have steps there.
  const std::vector<MeanStep>& InSpan(size_t span) const { return spans_[span]; }
  // Of the ranks that have steps in all of these spans. A span weighs the same in each rank,
  // however much of it that rank has seen.
  std::vector<MeanStep> Over(SpanRange range) const;
  // The ranks that share a span with another.
  std::set<const v1::Pace*> ComparedPaces() const;
  // In a span, or in all: the most that two ranks have in common.
  double StepsIn(size_t span) const;
  double step_count() const;
  // The rank's own steps at the two ends of a range, if its pace changes about there.
  const v1::StepNumber* FirstStepOf(const v1::Pace& pace, SpanRange range) const;
  const v1::StepNumber* LastStepOf(const v1::Pace& pace, SpanRange range) const;
  // Whether the job's number alone does not tell a step from one in another outer pass.
  bool numbers_restart() const { return outer_pass_length_ > 0; }

 private:
  struct Extent {
    double from = 0;
    double to = 0;
  };

  Extent ExtentOf(const v1::Pace::Stretch& stretch) const;
  const v1::Pace::Stretch* StretchWith(const v1::Pace& pace, double Extent::* end, double at) const;
  std::optional<MeanStep> MeanOf(const v1::Pace& pace, Extent extent) const;
  void Cut();

  const Paces paces_;
  Axis axis_ = Axis::kNone;
  double outer_pass_length_ = 0;
  std::vector<double> cuts_;  // Rising, with both ends.
  std::vector<std::vector<MeanStep>> spans_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_ALIGNED_PACES_H_
