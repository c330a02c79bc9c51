#include "tools/report/python_sections.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

constexpr size_t kShownLines = 5;
constexpr int64_t kSmallestShare = 200;  // One part in this many.

}  // namespace

std::span<const v1::Function* const> PythonPart(std::span<const v1::Function* const> stack) {
  while (!stack.empty() && stack.front()->kind() != v1::FUNCTION_KIND_PYTHON)
    stack = stack.subspan(1);
  while (!stack.empty() && stack.back()->kind() != v1::FUNCTION_KIND_PYTHON) {
    stack = stack.first(stack.size() - 1);
  }
  return stack;
}

std::string PythonLines(const RunData& run, const SeriesSteps& steps) {
  using Line = std::pair<const v1::Function*, uint32_t>;
  std::map<Line, Cost> costs;
  Cost total;
  for (const auto& [key, cost] : run.profile().costs()) {
    if ((key.series_mask & steps.bit) == 0) continue;
    total.Add(cost);
    if (key.python_line == 0) continue;
    const std::vector<const v1::Function*> stack = run.profile().Functions(key.path);
    costs[{PythonPart(stack).back(), key.python_line}].Add(cost);
  }
  std::vector<std::pair<Line, Cost>> lines(costs.begin(), costs.end());
  std::ranges::stable_sort(lines, {}, [](const auto& line) { return -line.second.wall_ns(); });
  lines.resize(std::min(lines.size(), kShownLines));
  Table table({">SHARE", ">ON CPU", "PYTHON LINE, WITH THE NATIVE CODE IT CALLS", ""});
  for (const auto& [line, cost] : lines) {
    if (cost.wall_ns() <= total.wall_ns() / kSmallestShare) break;
    table.Add({Percent(cost.wall_ns(), total.wall_ns()), Percent(cost.cpu_ns, cost.wall_ns()),
               Place(line.first->file(), line.second, ""), Shorten(line.first->name(), 40)});
  }
  return table.empty() ? "" : "\n" + table.Render();
}

std::string GilAndGarbage(const RunData& run, const SeriesSteps& steps) {
  // A loop's last pass takes in the interpreter's exit, with all its garbage.
  const auto& [all, parts] =
      steps.has_whole_steps() ? steps.tally.python_in_whole : steps.tally.python_in_all;
  std::string text;
  if (parts.waiting_ns > all.wall_ns() / kSmallestShare) {
    absl::StrAppend(&text, "  Waiting for the GIL took ", Percent(parts.waiting_ns, all.wall_ns()),
                    " of all steps' time");
    if (const v1::GilHolder* holder = run.MainGilHolder(steps.series.name())) {
      absl::StrAppend(&text, "; thread ", holder->tid(), " had it for ",
                      Percent(holder->wait_ns(), steps.totals.gil_wait_ns()), " of that");
    }
    text += ".\n";
  }
  if (parts.cpu_ns > all.wall_ns() / kSmallestShare) {
    absl::StrAppend(&text, "  Garbage collection took ", Percent(parts.cpu_ns, all.wall_ns()),
                    " of all steps' time, the slow ones included.\n");
  }
  return text.empty() ? "" : "\n" + text;
}

}  // namespace stepscope
