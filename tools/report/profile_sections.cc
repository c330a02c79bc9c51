#include "tools/report/profile_sections.h"

#include <algorithm>
#include <functional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "tools/report/call_tree.h"
#include "tools/report/python_sections.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

constexpr size_t kTreeLines = 18;
constexpr size_t kShownLeaves = 5;
constexpr size_t kShownThreads = 8;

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
  for (const CallTree::Line& line : tree.Leaves(kShownLeaves)) add(line, table);
  return table.Render();
}

}  // namespace

std::string WhereTimeWent(const RunData& run, const SeriesSteps& steps) {
  const bool is_call = steps.series.kind() == v1::Series::KIND_CALL;
  const std::string& name = steps.series.name();
  const std::string stem = name.substr(0, name.find_first_of("(<"));
  const std::string word = stem.substr(stem.rfind(':') + 1);
  const auto is_step_function = [&](const v1::Function* function) {
    if (function->kind() == v1::FUNCTION_KIND_PYTHON) {
      // Either may have scopes that the other lacks.
      const std::string given = "." + name.substr(name.rfind(':') + 1);
      const std::string own = "." + absl::StrReplaceAll(function->name(), {{".<locals>", ""}});
      return is_call && (own.ends_with(given) || given.ends_with(own));
    }
    const size_t at = function->name().find(word);
    return is_call && at != std::string::npos &&
           (at == 0 || absl::StrContains(": ", function->name()[at - 1])) &&
           (at + word.size() == function->name().size() ||
            absl::StrContains("(<[", function->name()[at + word.size()]));
  };
  // Samples keep their bit even if their window is dropped later.
  const std::set<int32_t>& tids = steps.tally.window_threads;
  CallTree tree;
  for (const auto& [key, cost] : run.profile().costs()) {
    if ((key.series_mask & steps.bit) == 0 || !(tids.empty() || tids.contains(key.tid))) continue;
    const std::vector<const v1::Function*> stack = run.profile().Functions(key.path);
    const auto top = std::ranges::find_if(stack, is_step_function);
    tree.Add({top == stack.end() ? stack.begin() : top, stack.end()}, cost);
  }
  if (tree.total().wall_ns() == 0) return "";

  // The samples give the shares, and the steps' counted times the amounts.
  const int64_t count = steps.tally.outermost_count;
  const Cost counted = count == 0 ? tree.total() : steps.tally.outermost;
  const bool per_step = steps.series.kind() != v1::Series::KIND_WINDOW && count > 0;
  const auto part = [&](int64_t amount, int64_t sampled, int64_t all) {
    return all == 0 ? 0
                    : static_cast<int64_t>(static_cast<__int128>(amount) * sampled / all /
                                           (per_step ? count : 1));
  };
  return absl::StrCat("\nWhere the time went",
                      per_step ? absl::StrCat(" in an average ", Shorten(name, 40))
                               : " on " + ThreadOfWindows(run, steps),
                      "\n", TreeTable(tree, !is_call, [&](const Cost& cost) {
                        return Cost{
                            part(counted.cpu_ns, cost.cpu_ns, tree.total().cpu_ns),
                            part(counted.waiting_ns, cost.waiting_ns, tree.total().waiting_ns)};
                      }));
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
      if (key.tid != thread->tid()) continue;
      const std::vector<const v1::Function*> stack = run.profile().Functions(key.path);
      tree.Add(key.python_line != 0 ? PythonPart(stack) : stack, cost);
    }
    // Samples do not tell apart the threads that have had one id.
    const bool is_reused =
        std::ranges::count_if(run.outline().threads(), [&](const v1::Thread& other) {
          return other.tid() == thread->tid() && other.end_unix_ns() != 0;
        }) > 1;
    const std::vector<CallTree::Line> leaves = tree.Leaves(is_reused ? 0 : 1);
    const bool is_nested = thread->inner_tid() != 0 && thread->inner_tid() != thread->tid();
    const std::string inner = is_nested ? absl::StrCat(" (", thread->inner_tid(), " inside)") : "";
    table.Add({absl::StrCat(thread->pid()), absl::StrCat(thread->tid()), thread->name() + inner,
               FormatDuration(thread->cpu_ns()), FormatDuration(thread->run_queue_ns()),
               FormatDuration(thread->blocked_ns()),
               leaves.empty() ? "" : Shorten(leaves[0].function->name(), 40)});
  }
  return absl::StrCat(
      count > kShownThreads
          ? absl::StrCat("\nBusiest of ", Plural(count + run.omitted_thread_count(), "thread"))
          : "\nThreads",
      "\n", table.Render());
}

}  // namespace stepscope
