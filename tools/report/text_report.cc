#include "tools/report/text_report.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/text.h"
#include "tools/report/call_tree.h"
#include "tools/report/step_detail.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

using Entry = RunData::StepEntry;

constexpr size_t kTreeLines = 18;
constexpr size_t kShownRows = 5;
constexpr size_t kShownThreads = 8;
// About what the two probe hits of a step cost the target; see docs/performance.md.
constexpr int64_t kShortStepNs = 200 * kMicrosecond;

struct SeriesSteps {
  const v1::Series& series;
  const v1::SeriesSummary& totals;
  uint32_t bit;
  std::vector<const Entry*> all;      // In start order.
  std::vector<const Entry*> by_wall;  // The whole ones, quickest first.

  // By nearest rank.
  const Entry& Percentile(size_t percent) const {
    return *by_wall[(by_wall.size() * percent + 99) / 100 - 1];
  }
};

std::vector<SeriesSteps> Split(const RunData& run) {
  std::vector<SeriesSteps> all;
  for (const v1::Series& series : run.outline().run().series()) {
    const auto& totals = run.outline().summary().series();
    all.push_back({series, *std::ranges::find(totals, series.name(), &v1::SeriesSummary::name),
                   1U << all.size()});
  }
  for (const Entry& step : run.steps()) {
    all[step.series].all.push_back(&step);
    if (step.whole) all[step.series].by_wall.push_back(&step);
  }
  for (SeriesSteps& steps : all) std::ranges::stable_sort(steps.by_wall, {}, &Entry::wall_ns);
  return all;
}

std::string Heading(const v1::Report& report) {
  const v1::Run& run = report.run();
  const v1::Summary& summary = report.summary();
  return absl::StrCat(ValidUtf8(Printable(absl::StrJoin(run.command(), " ")), 100), "\n  Process ",
                      run.pid(), " on ", Printable(run.host()), run.job().empty() ? "" : ", job ",
                      Printable(run.job()),
                      run.has_rank() ? absl::StrCat(", rank ", run.rank()) : "", ", run ", run.id(),
                      "\n  ", FormatDuration(summary.duration_ns()), " at ", run.hz(), " Hz (",
                      Printable(run.event()), "): ", Plural(summary.sample_count(), "CPU sample"),
                      ", ", Plural(summary.wait_sample_count(), "wait"), ", ",
                      FormatCount(summary.lost_sample_count()), " lost\n");
}

std::string StepTable(const std::vector<SeriesSteps>& all) {
  Table table({"STEP", ">COUNT", ">FAILED", ">MEDIAN", ">P90", ">P99", ">MAX", ">CPU", ">RUN QUEUE",
               ">BLOCKED"});
  for (const SeriesSteps& steps : all) {
    const v1::SeriesSummary& totals = steps.totals;
    const auto at = [&](size_t percent) {
      return steps.by_wall.empty() ? "-" : FormatDuration(steps.Percentile(percent).wall_ns);
    };
    table.Add({Shorten(totals.name(), 32), FormatCount(totals.step_count()),
               FormatCount(totals.failed_count()), at(50), at(90), at(99), at(100),
               Percent(totals.cpu_ns(), totals.wall_ns()),
               Percent(totals.run_queue_ns(), totals.wall_ns()),
               Percent(totals.blocked_ns(), totals.wall_ns())});
  }
  return absl::StrCat("\nSteps\n", table.Render());
}

std::string StepTimes(const SeriesSteps& steps) {
  std::vector<int64_t> times;
  for (const Entry* step : steps.all) {
    if (step->whole) times.push_back(step->wall_ns);
  }
  if (times.size() < 2 || steps.series.kind() == v1::Series::KIND_WINDOW) return "";
  return absl::StrCat("\nTimes of ", Shorten(steps.series.name(), 40), " in order, from ",
                      FormatDuration(steps.by_wall.front()->wall_ns), " to ",
                      FormatDuration(steps.by_wall.back()->wall_ns), "\n  ", Sparkline(times, 76),
                      "\n");
}

// Windows are all as long as each other, so what differs is how busy they were.
std::string WindowLoad(const SeriesSteps& steps) {
  std::vector<int64_t> times;
  for (const Entry* step : steps.all) {
    if (step->whole) times.push_back(step->cpu_ns);
  }
  if (times.size() < 2 || steps.series.kind() != v1::Series::KIND_WINDOW) return "";
  return absl::StrCat("\nCPU of the main thread in each window, from ",
                      FormatDuration(std::ranges::min(times)), " to ",
                      FormatDuration(std::ranges::max(times)), "\n  ", Sparkline(times, 76), "\n");
}

// `scale` turns a sampled cost into what is shown.
std::string TreeTable(const CallTree& tree, bool drop_trunk,
                      const std::function<Cost(const Cost&)>& scale) {
  const int64_t total_ns = scale(tree.total()).wall_ns();
  const auto add = [&](const CallTree::Line& line, Table& table) {
    const Cost cost = scale(line.cost);
    const v1::Function* function = line.function;
    const std::string indent(std::min(line.depth, 16), ' ');
    table.Add(
        {Percent(cost.wall_ns(), total_ns), FormatDuration(cost.wall_ns()),
         FormatDuration(cost.cpu_ns),
         indent + (function == nullptr ? absl::StrCat("... ", line.skipped, " calls deeper")
                                       : Shorten(function->name(), 52 - indent.size())),
         function == nullptr ? "" : Place(function->file(), function->line(), function->module())});
  };
  Table table({">SHARE", ">WALL", ">CPU", "FUNCTION, WITH CALLEES", ""});
  for (const CallTree::Line& line : tree.Lines(kTreeLines, drop_trunk)) add(line, table);
  table.Add({});
  table.Add({"SHARE", "WALL", "CPU", "FUNCTION, OWN TIME WITH THE KERNEL'S"});
  for (const CallTree::Line& line : tree.Leaves(kShownRows)) add(line, table);
  return table.Render();
}

std::string WhereTimeWent(const RunData& run, const SeriesSteps& steps) {
  const bool is_call = steps.series.kind() == v1::Series::KIND_CALL;
  const std::string& name = steps.series.name();
  const std::string stem = name.substr(0, name.find_first_of("(<"));
  const std::string word = stem.substr(stem.rfind(':') + 1);
  const auto is_step_function = [&](const v1::Function* function) {
    const size_t at = function->name().find(word);
    return is_call && at != std::string::npos &&
           (at == 0 || absl::StrContains(": ", function->name()[at - 1])) &&
           (at + word.size() == function->name().size() ||
            absl::StrContains("(<[", function->name()[at + word.size()]));
  };
  CallTree tree;
  for (const auto& [key, cost] : run.profile().costs()) {
    if ((key.series_mask & steps.bit) == 0) continue;
    const std::vector<const v1::Function*> stack = run.profile().Functions(key.path);
    const auto top = std::ranges::find_if(stack, is_step_function);
    tree.Add({top == stack.end() ? stack.begin() : top, stack.end()}, cost);
  }
  if (tree.total().wall_ns() == 0) return "";

  // The samples give the shares, and the steps' counted times the amounts.
  Cost counted;
  int64_t count = 0;
  for (const Entry* step : steps.all) {
    if (step->recursive) continue;
    counted.Add({step->cpu_ns, step->wall_ns - step->cpu_ns});
    ++count;
  }
  if (count == 0) counted = tree.total();
  const bool per_step = steps.series.kind() != v1::Series::KIND_WINDOW && count > 0;
  const auto part = [&](int64_t amount, int64_t sampled, int64_t all) {
    return all == 0 ? 0
                    : static_cast<int64_t>(static_cast<__int128>(amount) * sampled / all /
                                           (per_step ? count : 1));
  };
  return absl::StrCat(
      "\nWhere the time went",
      per_step ? absl::StrCat(" in an average ", Shorten(name, 40)) : " on the main thread", "\n",
      TreeTable(tree, !is_call, [&](const Cost& cost) {
        return Cost{part(counted.cpu_ns, cost.cpu_ns, tree.total().cpu_ns),
                    part(counted.waiting_ns, cost.waiting_ns, tree.total().waiting_ns)};
      }));
}

std::string SlowestSteps(const RunData& run, const SeriesSteps& steps) {
  if (steps.series.kind() == v1::Series::KIND_WINDOW || steps.all.empty()) return "";
  std::vector<const Entry*> shown(
      steps.by_wall.rbegin(),
      steps.by_wall.rbegin() + std::min<ptrdiff_t>(kShownRows, std::ssize(steps.by_wall)));
  // A step that never ended is shown if it is already slower than the usual one.
  for (const Entry* step : steps.all) {
    if (!step->whole && (steps.by_wall.empty() || step->wall_ns > steps.Percentile(100).wall_ns))
      shown.push_back(step);
  }
  std::ranges::stable_sort(shown, std::greater(), &Entry::wall_ns);
  shown.resize(std::min(shown.size(), kShownRows));
  Table table(
      {">INDEX", ">WALL", ">CPU", ">RUN QUEUE", ">BLOCKED", "STATUS", "AGAINST THE MEDIAN STEP"});
  for (const Entry* entry : shown) {
    const v1::Step step = run.Unpack(*entry);
    table.Add({absl::StrCat(step.index()), FormatDuration(step.wall_ns()),
               FormatDuration(step.cpu_ns()), FormatDuration(step.run_queue_ns()),
               FormatDuration(step.blocked_ns()), StatusText(step),
               steps.by_wall.empty() ? "" : ExtraTime(step, run.Unpack(steps.Percentile(50)))});
  }
  return absl::StrCat("\nSlowest steps of ", Shorten(steps.series.name(), 40), "\n",
                      table.Render());
}

std::string CpuOutsideSteps(const RunData& run, bool only_windows) {
  CallTree tree;
  Cost all;
  for (const auto& [key, cost] : run.profile().costs()) {
    all.Add(cost);
    if (key.series_mask == 0) tree.Add(run.profile().Functions(key.path), {.cpu_ns = cost.cpu_ns});
  }
  if (tree.total().cpu_ns <= all.cpu_ns / 10) return "";
  return absl::StrCat(only_windows ? "\nCPU on the other threads (" : "\nCPU outside the steps (",
                      Percent(tree.total().cpu_ns, all.cpu_ns), " of all)\n",
                      TreeTable(tree, /*drop_trunk=*/true, [](const Cost& cost) { return cost; }));
}

std::string Threads(const RunData& run) {
  std::vector<const v1::Thread*> threads;
  for (const v1::Thread& thread : run.outline().threads()) {
    if (thread.end_unix_ns() != 0) threads.push_back(&thread);
  }
  const size_t count = threads.size();
  if (count < 2) return "";
  std::ranges::stable_sort(threads, std::greater(), &v1::Thread::cpu_ns);
  threads.resize(std::min(count, kShownThreads));
  Table table({">PID", ">TID", "NAME", ">CPU", ">RUN QUEUE", ">BLOCKED", "MOSTLY IN"});
  for (const v1::Thread* thread : threads) {
    CallTree tree;
    for (const auto& [key, cost] : run.profile().costs()) {
      if (key.tid == thread->tid()) tree.Add(run.profile().Functions(key.path), cost);
    }
    const std::vector<CallTree::Line> leaves = tree.Leaves(1);
    table.Add({absl::StrCat(thread->pid()), absl::StrCat(thread->tid()), thread->name(),
               FormatDuration(thread->cpu_ns()), FormatDuration(thread->run_queue_ns()),
               FormatDuration(thread->blocked_ns()),
               leaves.empty() ? "" : Shorten(leaves[0].function->name(), 40)});
  }
  return absl::StrCat(
      count > kShownThreads ? absl::StrCat("\nBusiest of ", Plural(count, "thread")) : "\nThreads",
      "\n", table.Render());
}

std::string Notes(const RunData& run, const std::vector<SeriesSteps>& all) {
  const v1::Report& report = run.outline();
  const v1::Summary& summary = report.summary();
  std::vector<std::string> notes(report.notices().begin(), report.notices().end());
  for (const SeriesSteps& steps : all) {
    const std::string name = Shorten(steps.series.name(), 40);
    if (steps.series.kind() == v1::Series::KIND_WINDOW) continue;
    if (steps.all.empty() && report.has_end() && report.end().error().empty()) {
      notes.push_back(name +
                      " was probed but never reached. Record for longer, or check that its callers "
                      "have not inlined it.");
    } else if (steps.by_wall.size() >= 1000 && steps.Percentile(50).wall_ns < kShortStepNs) {
      notes.push_back(
          name +
          " is short enough for its probes to slow it. A function further out would cost less.");
    }
  }
  if (const auto sampled = std::ranges::count_if(run.steps(), &Entry::sampled); sampled > 0) {
    notes.push_back(absl::StrCat("The start or end of ", Plural(sampled, "step"),
                                 " was inferred from samples."));
  }
  if (const auto late =
          std::ranges::count(report.gaps(), v1::Gap::CAUSE_PROBES_NOT_ARMED, &v1::Gap::cause);
      late > 0) {
    notes.push_back(absl::StrCat("Probes had to catch up with a fork, exec or dlopen ",
                                 Plural(late, "time"),
                                 "; a call that began and ended before they did is missing."));
  }
  if (summary.lost_sample_count() + summary.lost_event_count() > 0) {
    notes.push_back(absl::StrCat(
        "The profiler lost ", Plural(summary.lost_sample_count(), "sample"), " and ",
        Plural(summary.lost_event_count(), "other event"), ", which touches ",
        Plural(std::ranges::count_if(run.steps(), &Entry::incomplete), "step"),
        summary.lost_event_count() > 0 ? ". Name a step that is called less often, or lower --hz."
                                       : ". Lower --hz."));
  }
  const auto lives_on = [](const v1::Thread& thread) {
    return !thread.has_exit_status() && !thread.has_exit_signal();
  };
  if (report.end().reason() == v1::RunEnd::REASON_TARGET_EXITED &&
      std::ranges::any_of(report.threads(), lives_on)) {
    notes.emplace_back(
        "The recording ended with the process, while children of it ran on. Attach to them to see "
        "more.");
  }
  if (summary.cut_stack_count() > 0) {
    const auto stacks = static_cast<int64_t>(summary.sample_count() + summary.wait_sample_count());
    notes.push_back(absl::StrCat(Plural(summary.cut_stack_count(), "stack"), " (",
                                 Percent(static_cast<int64_t>(summary.cut_stack_count()), stacks),
                                 ") stopped short of the root; a frame in brackets says why."));
  }
  std::string text;
  for (const std::string& note : notes) absl::StrAppend(&text, "  ", Printable(note), "\n");
  return text.empty() ? "" : "\nNotes\n" + text;
}

}  // namespace

std::string TextReport(const RunData& run) {
  const std::vector<SeriesSteps> all = Split(run);
  std::string text = Heading(run.outline()) + StepTable(all);
  for (const SeriesSteps& steps : all) {
    absl::StrAppend(&text, StepTimes(steps), WindowLoad(steps), WhereTimeWent(run, steps),
                    SlowestSteps(run, steps));
  }
  const bool only_windows = all.size() == 1 && all[0].series.kind() == v1::Series::KIND_WINDOW;
  absl::StrAppend(&text, CpuOutsideSteps(run, only_windows), Threads(run), Notes(run, all));
  return text;
}

}  // namespace stepscope
