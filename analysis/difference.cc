#include "analysis/difference.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/blame.h"
#include "analysis/pace.h"
#include "analysis/phrases.h"
#include "base/status.h"

namespace stepscope {
namespace {

constexpr double kSmallestShare = 0.05;
constexpr size_t kMaxComparedFunctions = 20;

struct Steps {
  v1::Difference::Side side;
  Mix mix;
  SumError error;
};

bool Has(const RunState& state, const std::string& name) {
  return std::ranges::any_of(state.series(), [&](const RunState::Series& series) {
    return series.about.name() == name && !series.streams.empty();
  });
}

absl::StatusOr<Steps> StepsOf(const RunState& state, absl::string_view file,
                              const std::string& name) {
  std::vector<std::string> names;
  for (const RunState::Series& series : state.series()) {
    if (series.streams.empty()) continue;
    names.push_back(series.about.name());
    if (names.back() != name) continue;
    Steps steps;
    for (const StepStream& stream : series.streams | std::views::values) {
      const StepTotals totals = stream.Totals();
      steps.mix.Add(totals.all);
      steps.error.Add(totals.error);
    }
    steps.side.set_run_id(state.run().id());
    steps.side.set_series(name);
    steps.side.set_step_count(std::llround(steps.mix.step_count()));
    steps.side.set_mean_ns(std::llround(steps.mix.mean_ns()));
    const auto& entries = steps.mix.entries();
    const auto largest =
        std::ranges::max_element(entries, {}, [](const auto& entry) { return entry.second.ns; });
    if (largest != entries.end() && largest->second.own.thread != nullptr)
      steps.side.set_limits(LimitsOf(*largest->second.own.thread));
    return steps;
  }
  return absl::NotFoundError(
      names.empty() ? absl::StrCat(file, " has no whole step to compare; record for longer")
                    : absl::StrCat(file, " has no steps named '", name, "'; give --name one of ",
                                   absl::StrJoin(names, ", ")));
}

std::string MainName(const RunState& state) {
  return state.main_series() == nullptr ? "" : state.main_series()->about.name();
}

template <typename Key>
void AddRows(const std::map<Key, v1::Difference::Row>& by_key,
             google::protobuf::RepeatedPtrField<v1::Difference::Row>* out) {
  std::vector<v1::Difference::Row> rows;
  rows.reserve(by_key.size());
  for (const auto& [key, row] : by_key) rows.push_back(row);
  std::ranges::stable_sort(rows, std::greater(), [](const v1::Difference::Row& row) {
    return std::abs(row.after_ns() - row.before_ns());
  });
  rows.resize(std::min(rows.size(), kMaxComparedFunctions));
  out->Add(rows.begin(), rows.end());
}

void Tabulate(const Mix& before, const Mix& after, const CodePaths& paths, v1::Difference* out) {
  std::map<v1::Reason, v1::Difference::Row> reasons;
  std::map<std::string, v1::Difference::Row> functions;
  for (const Mix* mix : {&before, &after}) {
    for (const auto& [slice, entry] : mix->entries()) {
      const auto add = [&, ns = std::llround(mix->PerStep(entry.ns))](v1::Difference::Row& row) {
        mix == &before ? row.set_before_ns(row.before_ns() + ns)
                       : row.set_after_ns(row.after_ns() + ns);
      };
      add(reasons[slice.own.reason]);
      reasons[slice.own.reason].set_reason(slice.own.reason);
      if (slice.own.path == 0) continue;
      v1::Difference::Row& row = functions[FunctionsKey(slice.own.path, paths)];
      add(row);
      if (!row.functions().empty()) continue;
      for (const CodeSite& site : paths.InnermostOwn(slice.own.path, 2))
        *row.add_functions() = paths.PlaceOf({site.function});
    }
  }
  AddRows(reasons, out->mutable_reasons());
  AddRows(functions, out->mutable_functions());
}

v1::Finding DescribeDifference(const Steps& before, const Steps& after, const CodePaths& paths) {
  const int64_t change_ns = after.side.mean_ns() - before.side.mean_ns();
  const Steps& slow = change_ns > 0 ? after : before;
  const Steps& fast = change_ns > 0 ? before : after;
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_DIFFERENCE);
  finding.set_id("difference");
  finding.set_series(after.side.series());
  finding.set_step_count(slow.side.step_count());
  finding.set_typical_ns(before.side.mean_ns());
  finding.set_extra_ns(change_ns);
  finding.set_total_ns(std::llround(static_cast<double>(change_ns) * slow.mix.step_count()));
  finding.set_text(absl::StrCat("The mean step of the ", change_ns > 0 ? "second" : "first",
                                " run is ", Time(std::abs(static_cast<double>(change_ns))),
                                " slower: ", Time(slow.mix.mean_ns()), " against ",
                                Time(fast.mix.mean_ns()), "."));
  Explain(Compare(slow.mix, fast.mix, paths), paths, &finding);
  const std::string& limits = slow.side.limits();
  if (limits != fast.side.limits() && !limits.empty() && !fast.side.limits().empty())
    absl::StrAppend(finding.mutable_text(), " It has ", limits, ", against ", fast.side.limits(),
                    ".");
  return finding;
}

}  // namespace

absl::StatusOr<v1::Difference> CompareRuns(const RunState& before, absl::string_view before_name,
                                           const RunState& after, absl::string_view after_name,
                                           const std::string& series) {
  const std::string name = series.empty() ? MainName(before) : series;
  ASSIGN_OR_RETURN(const Steps first, StepsOf(before, before_name, name));
  // An edit moves a loop to another line.
  ASSIGN_OR_RETURN(
      const Steps second,
      StepsOf(after, after_name, series.empty() && !Has(after, name) ? MainName(after) : name));
  v1::Difference difference;
  *difference.mutable_before() = first.side;
  *difference.mutable_after() = second.side;
  Tabulate(first.mix, second.mix, before.paths(), &difference);
  const double error_ns =
      first.error.OfMean(first.mix.step_count()) + second.error.OfMean(second.mix.step_count());
  if (std::abs(second.mix.mean_ns() - first.mix.mean_ns()) >
      std::max(kSmallestShare * first.mix.mean_ns(), error_ns))
    *difference.add_findings() = DescribeDifference(first, second, before.paths());
  return difference;
}

}  // namespace stepscope
