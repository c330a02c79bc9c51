#include "tools/report/json_report.h"

#include "base/status.h"
#include "proto/json.h"
#include "tools/report/step_order.h"

namespace stepscope {

absl::Status StepChoice::Visit(const RunData& run,
                               const std::function<void(const v1::Step&)>& visit) const {
  const auto by_start = [this](const v1::Step& step) {
    return Has(step) ? std::optional(std::pair(step.start_unix_ns(), step.depth())) : std::nullopt;
  };
  return VisitInOrder(run.source(), by_start, visit);
}

absl::Status WriteJsonReport(const RunData& run, const StepChoice& choice, std::ostream& out) {
  // The steps are written one by one into the outline's empty list, so that they are never all
  // unpacked at once. Quotes inside a JSON string are escaped, so no name can look like this.
  const std::string list = R"("steps":[)";
  const std::string outline = ToJson(run.outline());
  const size_t inside = outline.find(list) + list.size();
  out << outline.substr(0, inside);
  const char* separator = "\n";
  RETURN_IF_ERROR(choice.Visit(
      run, [&](const v1::Step& step) { out << std::exchange(separator, ",\n") << ToJson(step); }));
  out << "\n" << outline.substr(inside) << "\n";
  return absl::OkStatus();
}

}  // namespace stepscope
