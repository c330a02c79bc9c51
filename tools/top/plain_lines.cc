#include "tools/top/plain_lines.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/text.h"
#include "proto/summary.h"
#include "tools/report/table.h"
#include "tools/top/live_text.h"

namespace stepscope {
namespace {

constexpr size_t kItemsInALine = 5;
constexpr size_t kNameWidthInALine = 60;

std::string FunctionsLine(const v1::LiveView& view, FunctionOrder order) {
  std::vector<std::string> items;
  for (const v1::FunctionTime* function :
       BusiestFunctions(view, order) | std::views::take(kItemsInALine)) {
    const int64_t ns =
        order == FunctionOrder::kByCpu ? function->self_cpu_ns() : function->self_wall_ns();
    if (ns > 0)
      items.push_back(Shorten(function->name(), kNameWidthInALine) + " " +
                      Percent(ns, view.window_ns()));
  }
  return items.empty() ? "none" : absl::StrJoin(items, "; ");
}

}  // namespace

std::string PlainLines::NewSteps(const v1::Progress& progress) {
  const v1::SeriesSummary* series = MainSeries(progress.summary());
  const auto& steps = progress.live().steps();
  if (series == nullptr || steps.empty()) return "";
  std::string text;
  if (std::exchange(series_, series->name()) != series->name()) {
    text = StepsLine(progress) + "\n";
    last_index_.reset();
  }
  // Steps end in another order than that of their indexes where threads share a series.
  auto next = std::ranges::find(steps, last_index_, &v1::Step::index);
  if (next == steps.end() && last_index_) text += "Some steps went by too fast to be shown.\n";
  for (next = next == steps.end() ? steps.begin() : next + 1; next != steps.end(); ++next)
    text += StepLine(*next) + "\n";
  last_index_ = steps.rbegin()->index();
  return text;
}

std::string PlainLines::News(const v1::Progress& progress) {
  const v1::LiveView& view = progress.live();
  std::string text = NewSteps(progress);
  for (const v1::Finding& finding : view.findings()) {
    // Its figures change a little all the time.
    std::string words = finding.text();
    std::erase_if(words, absl::ascii_isdigit);
    if (std::exchange(findings_[finding.id()], words) != words)
      absl::StrAppend(&text, "finding: ", Printable(finding.text()), "\n");
  }
  for (const std::string& trouble : Troubles(progress)) {
    if (findings_.try_emplace(trouble.substr(0, 32)).second)
      absl::StrAppend(&text, Printable(trouble), "\n");
  }
  if (!progress.has_live() || progress.elapsed_ns() < next_summary_ns_) return text;
  next_summary_ns_ = progress.elapsed_ns() + kSecond;
  const std::string time =
      absl::StrFormat("%.1f s", static_cast<double>(progress.elapsed_ns()) / kSecond);
  absl::StrAppend(&text, time, " wall: ", FunctionsLine(view, FunctionOrder::kByWall), "\n", time,
                  " CPU: ", FunctionsLine(view, FunctionOrder::kByCpu), "\n");
  for (const v1::LiveView::Thread& thread : view.threads() | std::views::take(kItemsInALine)) {
    absl::StrAppend(&text, time, " thread ", thread.tid(), " \"", Printable(thread.name()),
                    "\": CPU ", Percent(thread.cpu_ns(), view.window_ns()),
                    thread.has_place() ? ", mostly " : "",
                    ThreadActivity(thread, kNameWidthInALine), "\n");
  }
  return text;
}

}  // namespace stepscope
