#include "tools/report/json_report.h"

#include <algorithm>
#include <set>

#include "base/status.h"
#include "proto/json.h"
#include "tools/report/step_order.h"

namespace stepscope {
namespace {

absl::Status VisitOmittedThreads(const RunData& run,
                                 const std::function<void(const v1::Thread&)>& visit) {
  std::set<std::pair<int64_t, int32_t>> kept;
  for (const v1::Thread& thread : run.outline().threads())
    kept.emplace(thread.start_unix_ns(), thread.tid());
  return run.source()([&](const v1::Batch& batch) {
    for (const v1::Thread& thread : batch.threads()) {
      if ((thread.has_exit_status() || thread.has_exit_signal()) &&
          !kept.contains({thread.start_unix_ns(), thread.tid()}))
        visit(thread);
    }
  });
}

}  // namespace

absl::Status StepChoice::Visit(const RunData& run,
                               const std::function<void(const v1::Step&)>& visit) const {
  const auto by_start = [this](const v1::Step& step) {
    return Has(step) ? std::optional(std::pair(step.start_unix_ns(), step.depth())) : std::nullopt;
  };
  return VisitInOrder(run.source(), by_start, visit);
}

absl::Status WriteJsonReport(const RunData& run, const StepChoice& choice, std::ostream& out) {
  // The long lists are written item by item into the outline, so that they are never all in memory.
  const std::string outline = ToJson(run.outline());
  size_t written = 0;
  const char* separator = "";
  const auto write_up_to = [&](const std::string& mark) {
    // Quotes inside a JSON string are escaped, so no name can look like a mark. The run's own lists
    // come after those of its findings.
    const size_t end = outline.rfind(mark) + mark.size();
    out << outline.substr(written, end - written);
    written = end;
    separator = "\n";
  };
  const auto write = [&](const google::protobuf::Message& item) {
    out << std::exchange(separator, ",\n") << ToJson(item);
  };
  write_up_to(R"("steps":[)");
  RETURN_IF_ERROR(choice.Visit(run, write));
  out << "\n";
  if (run.omitted_thread_count() > 0) {
    write_up_to(R"("threads":[)");
    RETURN_IF_ERROR(VisitOmittedThreads(run, write));
    out << ",";
  }
  write_up_to(R"("gaps":[)");
  RETURN_IF_ERROR(
      run.source()([&](const v1::Batch& batch) { std::ranges::for_each(batch.gaps(), write); }));
  out << outline.substr(written) << "\n";
  return absl::OkStatus();
}

}  // namespace stepscope
