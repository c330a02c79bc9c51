#include "tools/report/stage_section.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "render/phrases.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

std::string Rate(double per_second) {
  return per_second >= 1000 ? FormatCount(static_cast<uint64_t>(std::min(per_second, 1.8e19)))
                            : absl::StrFormat("%.3g", per_second);
}

}  // namespace

std::string StageTable(const RunData& run) {
  const auto& findings = run.outline().findings();
  const auto verdict = std::ranges::find(findings, v1::Finding::KIND_PIPELINE, &v1::Finding::kind);
  if (verdict == findings.end() || verdict->stages().empty()) return "";
  Table table({"STAGE", ">ITEMS/S", ">AN ITEM", ">AT ONCE", ">BUSY", ">STARVED", ">HELD BACK",
               ">CPU", ">GIL", ">I/O", ">LOCK", ">RUN QUEUE", ""});
  bool has_uncounted = false;
  bool has_merged = false;
  for (const v1::Stage& stage : verdict->stages()) {
    const bool counted = stage.has_items_per_second();
    const auto share = [](double part) { return Share(part, 1); };
    table.Add({Shorten(stage.name(), 32), counted ? Rate(stage.items_per_second()) : "-",
               counted ? FormatDuration(stage.item_ns()) : "-", absl::StrCat(stage.concurrency()),
               share(stage.busy()), share(stage.starved()),
               stage.waits_are_merged() ? "?" : share(stage.held_back()), share(stage.cpu()),
               share(stage.gil()), share(stage.io()), share(stage.lock()), share(stage.run_queue()),
               stage.is_bottleneck() ? "<" : ""});
    has_uncounted |= !counted;
    has_merged |= stage.waits_are_merged();
  }
  return absl::StrCat(
      "\nStages, over ", FormatDuration(verdict->total_ns()),
      "; the last five columns divide the busy time\n", table.Render(),
      has_uncounted ? "  -  Not counted. That takes BPF, a probe, and over a second of items.\n"
                    : "",
      has_merged ? "  ?  Part of STARVED: a pool waits for tasks either way. Name the stages in "
                   "order with --step.\n"
                 : "");
}

std::string CounterTable(const v1::Summary& summary) {
  Table table({"COUNTER", ">TOTAL", ">A SECOND"});
  for (const v1::Counter& counter : summary.counters()) {
    table.Add({Shorten(counter.name(), 40), FormatCount(counter.total()),
               Rate(1e9 * static_cast<double>(counter.total()) /
                    static_cast<double>(std::max<int64_t>(summary.duration_ns(), 1)))});
  }
  return table.empty() ? "" : "\nCounters\n" + table.Render();
}

}  // namespace stepscope
