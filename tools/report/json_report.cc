#include "tools/report/json_report.h"

#include "proto/json.h"

namespace stepscope {

void WriteJsonReport(const RunData& run, const StepChoice& choice, std::ostream& out) {
  // The steps are written one by one into the outline's empty list, so that they are never all
  // unpacked at once. Quotes inside a JSON string are escaped, so no name can look like this.
  const std::string list = R"("steps":[)";
  const std::string outline = ToJson(run.outline());
  const size_t inside = outline.find(list) + list.size();
  out << outline.substr(0, inside);
  const char* separator = "\n";
  for (const RunData::StepEntry& entry : run.steps()) {
    if (!choice.Has(entry)) continue;
    out << std::exchange(separator, ",\n") << ToJson(run.Unpack(entry));
  }
  out << "\n" << outline.substr(inside) << "\n";
}

}  // namespace stepscope
