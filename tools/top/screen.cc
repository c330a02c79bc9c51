#include "tools/top/screen.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/text.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

using Style = ScreenLine::Style;
using ScreenLines = std::vector<ScreenLine>;

// The label at the chart's left, and a space.
constexpr size_t kChartMargin = 9;

void AddText(const std::string& text, Style first, ScreenLines& lines) {
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty()))
    lines.push_back({std::string(line), std::exchange(first, Style::kPlain)});
}

ScreenLine Title(const v1::Progress& progress, size_t columns) {
  const std::string facts =
      absl::StrCat("  process ", progress.run().pid(), ", ", progress.elapsed_ns() / kSecond,
                   " s at ", progress.hz(), " Hz");
  return {ValidUtf8(Printable(absl::StrJoin(progress.run().command(), " ")),
                    std::max(columns, facts.size() + 16) - facts.size()) +
              facts,
          Style::kTitle};
}

// A bar for each step, the latest at the right. Bars rise from zero, so a steady job looks steady.
ScreenLines StepChart(const v1::LiveView& view, size_t columns, int64_t rows) {
  constexpr const char* kEighths[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const auto hidden =
      view.steps_size() - static_cast<int>(std::max(columns, kChartMargin + 1) - kChartMargin);
  const auto steps = view.steps() | std::views::drop(std::max(hidden, 0));
  int64_t longest_ns = 1;
  for (const v1::Step& step : steps) longest_ns = std::max(longest_ns, step.wall_ns());
  ScreenLines lines;
  for (int64_t row = rows - 1; row >= 0; --row) {
    std::string text =
        absl::StrFormat("%8s ", steps.empty() || row != rows - 1 ? "" : FormatDuration(longest_ns));
    for (const v1::Step& step : steps) {
      const auto eighths = static_cast<int64_t>(8.0 * static_cast<double>(rows * step.wall_ns()) /
                                                static_cast<double>(longest_ns));
      text += kEighths[std::clamp<int64_t>(std::max<int64_t>(eighths, 1) - 8 * row, 0, 8)];
    }
    lines.push_back({text, Style::kChart});
  }
  return lines;
}

ScreenLines FindingLines(const v1::Progress& progress, size_t columns, size_t rows) {
  std::vector<std::string> texts = Troubles(progress);
  for (const v1::Finding& finding : progress.live().findings()) texts.push_back(finding.text());
  ScreenLines lines = {{texts.empty() ? "Findings: none so far" : "Findings", Style::kTitle}};
  size_t shown = 0;
  for (; shown < texts.size(); ++shown) {
    ScreenLines more;
    AddText(Wrapped(absl::StrCat(" ", shown + 1, ". "), texts[shown], columns), Style::kPlain,
            more);
    if (shown > 0 && lines.size() + more.size() > rows) break;
    lines.insert(lines.end(), more.begin(), more.end());
  }
  if (shown < texts.size()) lines[0].text = absl::StrCat("Findings, ", shown, " of ", texts.size());
  if (lines.size() > rows) lines[rows - 1].text = ValidUtf8(lines[rows - 1].text + "...", columns);
  lines.resize(std::min(lines.size(), rows));
  return lines;
}

ScreenLines FunctionLines(const v1::LiveView& view, size_t columns, size_t rows,
                          FunctionOrder order) {
  const bool by_cpu = order == FunctionOrder::kByCpu;
  Table table({by_cpu ? ">OWN WALL" : ">*OWN WALL", by_cpu ? ">*OWN CPU" : ">OWN CPU", ">WALL",
               ">CPU", "FUNCTION"});
  // The four shares take 33 columns.
  const size_t room = std::max<size_t>(columns, 60) - 33;
  for (const v1::FunctionTime* function : BusiestFunctions(view, order) | std::views::take(rows)) {
    const std::string place = Place(function->file(), function->line(), function->module());
    const auto share = [&](int64_t ns) { return Percent(ns, view.window_ns()); };
    table.Add({share(function->self_wall_ns()), share(function->self_cpu_ns()),
               share(function->wall_ns()), share(function->cpu_ns()),
               Shorten(function->name(), std::max(room, place.size() + 23) - place.size() - 3) +
                   (place.empty() ? "" : " (" + place + ")")});
  }
  ScreenLines lines;
  AddText(table.Render(""), Style::kHeading, lines);
  lines.resize(rows);
  return lines;
}

ScreenLines ThreadLines(const v1::LiveView& view, size_t columns, size_t rows) {
  const size_t shown = std::min<size_t>(rows - 1, view.threads_size());
  Table table({">THREAD", "NAME", ">CPU",
               shown == view.thread_count()
                   ? "MOSTLY"
                   : absl::StrCat("MOSTLY (", shown, " of ", view.thread_count(), " threads)")});
  for (const v1::LiveView::Thread& thread : view.threads() | std::views::take(shown)) {
    table.Add({absl::StrCat(thread.tid()), thread.name(),
               Percent(thread.cpu_ns(), view.window_ns()),
               ThreadActivity(thread, std::max<size_t>(columns, 80) - 56)});
  }
  ScreenLines lines;
  AddText(table.Render(""), Style::kHeading, lines);
  return lines;
}

}  // namespace

std::vector<ScreenLine> LayOutScreen(const v1::Progress& progress, ScreenSize size,
                                     FunctionOrder order) {
  const v1::LiveView& view = progress.live();
  ScreenLines lines = {Title(progress, size.columns), {StepsLine(progress), Style::kTitle}};
  const auto add = [&](const ScreenLines& more) {
    lines.insert(lines.end(), more.begin(), more.end());
  };
  add(StepChart(view, size.columns,
                std::clamp<int64_t>(static_cast<int64_t>(size.rows) / 8, 1, 6)));
  lines.push_back({view.steps().empty() ? "" : "  Latest: " + StepLine(*view.steps().rbegin())});
  add(FindingLines(progress, size.columns,
                   std::max<size_t>(size.rows / 4 - (size.rows > 4 ? 1 : 0), 2)));
  const ScreenLines threads = ThreadLines(view, size.columns, std::max<size_t>(size.rows / 5, 2));
  const size_t taken = lines.size() + threads.size() + 1;
  add(FunctionLines(view, size.columns, std::max(size.rows, taken + 2) - taken, order));
  add(threads);
  lines.push_back(
      {absl::StrCat("q quits, w and c sort by wall or CPU. 100% is one thread for the last ",
                    std::max<int64_t>((view.window_ns() + kSecond / 2) / kSecond, 1), " s."),
       Style::kDim});
  lines.resize(std::min(lines.size(), size.rows));
  return lines;
}

}  // namespace stepscope
