#include "tools/cli/html_export.h"

#include <ranges>
#include <set>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "dashboard/files.h"
#include "exporter/formats/convert.h"
#include "orchestrator/api/api.h"
#include "orchestrator/store/import.h"
#include "proto/json.h"
#include "tools/cli/scratch_store.h"

namespace stepscope {
namespace {

// A step's flame graph can take 100 kB, and its explanation a second in a long run.
constexpr int kSlowestStepsOfPage = 10;
constexpr int kStepsOfAFinding = 6;
constexpr size_t kMostStepsOfPage = 30;
constexpr uint32_t kColumnsOfPage = 800;
constexpr uint32_t kGapsOfPage = 1000;
constexpr size_t kRoomOfAnAnswer = 32 << 20;

// Makes the JSON that dashboard/src/export.tsx describes.
class PageData {
 public:
  PageData(Database* database, const StepIndex& index, const StepRange& range)
      : index_(index), api_(database, &access_, Api::Role::kViewer) {
    filter_.set_run_id(index.run().id());
    filter_.set_name(index.name());
    if (range.first) filter_.set_first_index(*range.first);
    if (range.last) filter_.set_last_index(*range.last);
  }

  absl::StatusOr<std::string> Json() {
    ASSIGN_OR_RETURN(const auto run, Ask(&Api::GetRun, AboutSeries<v1::GetRunRequest>()));
    v1::ListFindingsRequest of_run;
    of_run.set_run_id(filter_.run_id());
    ASSIGN_OR_RETURN(const auto findings, Ask(&Api::ListFindings, of_run));
    v1::RunPageRequest page;
    page.set_run_id(filter_.run_id());
    page.set_limit(kGapsOfPage);
    ASSIGN_OR_RETURN(const auto gaps, Ask(&Api::ListGaps, page));
    auto columns = AboutSeries<v1::GetChartRequest>();
    columns.set_columns(kColumnsOfPage);
    columns.set_first_index(filter_.first_index());
    if (filter_.has_last_index()) columns.set_last_index(filter_.last_index());
    ASSIGN_OR_RETURN(const auto chart, Ask(&Api::GetChart, columns));
    ASSIGN_OR_RETURN(const auto profile, Ask(&Api::GetProfile, filter_));
    ASSIGN_OR_RETURN(const std::string steps, SingleSteps(findings));
    return absl::StrCat(R"({"run":)", ToJson(run.run()), R"(,"findings":)", ToJson(findings),
                        R"(,"gaps":)", ToJson(gaps), R"(,"chart":)", ToJson(chart.chart()),
                        R"(,"profile":)", ToJson(profile.profile()), R"(,"allThreads":)",
                        AllThreads(), R"(,"steps":[)", steps, "]}");
  }

 private:
  template <typename Request>
  Request AboutSeries() const {
    Request request;
    request.set_run_id(filter_.run_id());
    request.set_name(filter_.name());
    return request;
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Ask(absl::Status (Api::*method)(const Call&, const Request&, Response*),
                               const Request& request) {
    Response response;
    RETURN_IF_ERROR(
        (api_.*method)({{}, kRoomOfAnAnswer, [] { return false; }}, request, &response));
    return response;
  }

  // The page does without them where the orchestrator finds the time too long.
  std::string AllThreads() {
    v1::GetTimelineRequest request;
    request.set_run_id(filter_.run_id());
    request.set_from_unix_ns(index_.start_ns());
    request.set_to_unix_ns(index_.end_ns());
    request.set_columns(1);
    request.set_stacks_of(0);
    const absl::StatusOr<v1::GetTimelineResponse> timeline = Ask(&Api::GetTimeline, request);
    return timeline.ok() ? ToJson(timeline->stacks()) : "null";
  }

  absl::StatusOr<std::set<uint64_t>> ChooseSteps(const v1::ListFindingsResponse& findings) {
    v1::ListStepsRequest request;
    *request.mutable_filter() = filter_;
    request.set_order(v1::ORDER_DURATION);
    request.set_descending(true);
    request.set_brief(true);
    request.set_limit(kSlowestStepsOfPage);
    ASSIGN_OR_RETURN(const auto slowest, Ask(&Api::ListSteps, request));
    std::set<uint64_t> indexes;
    for (const v1::Step& step : slowest.steps()) indexes.insert(step.index());
    for (const v1::Finding& finding : findings.findings()) {
      for (const uint64_t index : finding.step_indexes() | std::views::take(kStepsOfAFinding)) {
        if (finding.series() == filter_.name() && indexes.size() < kMostStepsOfPage &&
            index >= filter_.first_index() &&
            (!filter_.has_last_index() || index <= filter_.last_index()))
          indexes.insert(index);
      }
    }
    return indexes;
  }

  absl::StatusOr<std::string> SingleSteps(const v1::ListFindingsResponse& findings) {
    ASSIGN_OR_RETURN(const std::set<uint64_t> indexes, ChooseSteps(findings));
    std::vector<std::string> steps;
    for (const uint64_t index : indexes) {
      auto one = AboutSeries<v1::GetStepRequest>();
      one.set_index(index);
      const absl::StatusOr<v1::GetStepResponse> step = Ask(&Api::GetStep, one);
      // A step that hangs is in a finding, but has not been stored.
      if (absl::IsNotFound(step.status())) continue;
      RETURN_IF_ERROR(step.status());
      auto why = AboutSeries<v1::ExplainStepsRequest>();
      why.set_first_index(index);
      ASSIGN_OR_RETURN(const auto explained, Ask(&Api::ExplainSteps, why));
      steps.push_back(
          absl::StrCat(R"({"detail":)", ToJson(*step), R"(,"why":)", ToJson(explained), "}"));
    }
    return absl::StrJoin(steps, ",");
  }

  const StepIndex& index_;
  const Access access_{Access::Callers::kAnyone};
  Api api_;
  v1::StepFilter filter_;
};

}  // namespace

absl::Status WriteHtml(const BatchSource& source, const StepRange& range, std::ostream& out) {
  ASSIGN_OR_RETURN(const StepIndex index, SkimSteps(source, range));
  ASSIGN_OR_RETURN(const auto store, ScratchStore::Create());
  RunImport import(&store->database());
  absl::Status stored;
  RETURN_IF_ERROR(source([&](const v1::Batch& batch) {
    if (stored.ok()) stored = import.Add(batch);
  }));
  if (stored.ok()) stored = import.Finish();
  if (!stored.ok()) return WithRemedy(stored, "this format needs room in TMPDIR");
  ASSIGN_OR_RETURN(const std::string json, PageData(&store->database(), index, range).Json());
  out << ExportedPage(json);
  return absl::OkStatus();
}

}  // namespace stepscope
