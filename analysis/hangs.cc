#include "analysis/hangs.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/explanation.h"
#include "profile/step_breakdown.h"
#include "proto/batch.h"
#include "render/explanations.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

constexpr uint64_t kFewestEarlierSteps = 3;
constexpr int64_t kShortestHangNs = 1500 * kMillisecond;

}  // namespace

std::optional<int64_t> PatienceFor(const StepStream& stream) {
  if (stream.step_count() < kFewestEarlierSteps) return std::nullopt;
  // A checkpoint that has been seen before is no hang the next time.
  return std::max({kShortestHangNs, 10 * std::min(stream.median_ns(), INT64_MAX / 16),
                   2 * std::min(stream.longest_ns(), INT64_MAX / 16)});
}

v1::Finding DescribeHang(std::span<const v1::OpenStep> steps, const StepStream& stream,
                         const StepReferences& references, const ThreadHistory& history,
                         const CodePaths& paths, int64_t now_ns) {
  const v1::OpenStep& oldest = steps.front();
  v1::Step so_far;
  so_far.set_tid(oldest.tid());
  so_far.set_track_id(oldest.track_id());
  so_far.set_start_unix_ns(oldest.start_unix_ns());
  so_far.set_wall_ns(now_ns - oldest.start_unix_ns());
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_HANG);
  finding.set_id(absl::StrCat("hang/", oldest.index()));
  std::vector<v1::StepNumber> numbers;
  for (const v1::OpenStep& step : steps) numbers.push_back(NumberOf(step));
  ListSteps(numbers, &finding);
  finding.set_step_count(steps.size());
  finding.set_typical_ns(stream.median_ns());
  finding.set_extra_ns(so_far.wall_ns() - finding.typical_ns());
  finding.set_total_ns(finding.extra_ns());
  finding.set_text(absl::StrCat("Step ", references.Of(numbers[0]), " has been open for ",
                                FormatDuration(so_far.wall_ns()), ", where the usual one takes ",
                                FormatDuration(finding.typical_ns()), "."));
  AddExplanation(Explain(BreakDownStep(so_far, history, paths).time, TimeBreakdown(), paths), paths,
                 &finding);
  if (steps.size() > 1)
    absl::StrAppend(finding.mutable_text(), " It is the oldest of ", steps.size(), " that hang.");
  *finding.mutable_text() += references.Began(numbers[0]);
  return finding;
}

}  // namespace stepscope
