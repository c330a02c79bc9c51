#include "profile/explanation.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "profile/reasons.h"

namespace stepscope {
namespace {

// Something is distinct if the usual steps spend under this share of the slow steps' time on it.
constexpr double kRareShare = 0.1;
// The functions around the whole step are never an entry, however long the slow steps are.
constexpr double kLargestUsualShareOfAnEntry = 0.25;
// A callee with less of its caller's time is not worth a mention.
constexpr double kSmallestPart = 0.15;
// A function with less may share the extra time with others, and lead in one step but not the next.
constexpr double kSoleShare = 0.9;
constexpr size_t kMaxParts = 3;
constexpr size_t kMaxEvidenceFunctions = 12;

struct Times {
  double slow = 0;
  double usual = 0;

  double extra() const { return slow - usual; }
  bool is_rare() const { return usual <= kRareShare * slow; }
  void operator+=(const Times& other) {
    slow += other.slow;
    usual += other.usual;
  }
};

struct Row {
  TimeUse use;
  Times times;
  const TimeBreakdown::Entry* entry = nullptr;
};
using Rows = std::vector<Row>;
using Side = ThreadActivity TimeUse::*;

Rows Join(const TimeBreakdown& slow, const TimeBreakdown& usual) {
  std::map<TimeUse, Row> joined;
  for (const auto& [use, entry] : usual.entries())
    joined[use] = {use, {.usual = usual.PerStep(entry.ns)}, &entry};
  for (const auto& [use, entry] : slow.entries())
    joined[use] = {use, {slow.PerStep(entry.ns), joined[use].times.usual}, &entry};
  Rows rows;
  rows.reserve(joined.size());
  for (const auto& [use, row] : joined) rows.push_back(row);
  return rows;
}

Rows RowsWhere(Rows rows, absl::FunctionRef<bool(const TimeUse&)> keep) {
  std::erase_if(rows, [&](const Row& row) { return !keep(row.use); });
  return rows;
}

Times Sum(const Rows& rows) {
  Times sum;
  for (const Row& row : rows) sum += row.times;
  return sum;
}

std::vector<std::pair<v1::Reason, double>> ExtraByReason(const Rows& rows, Side side) {
  std::map<v1::Reason, double> sums;
  for (const Row& row : rows) sums[(row.use.*side).reason] += row.times.extra();
  std::vector<std::pair<v1::Reason, double>> reasons(sums.begin(), sums.end());
  std::erase_if(reasons, [](const auto& reason) { return reason.second <= 0; });
  std::ranges::stable_sort(reasons, std::greater(), &std::pair<v1::Reason, double>::second);
  return reasons;
}

// The rows of the reason that adds most, and of any that go with it. Empty if none adds time.
Rows OfMainReason(const Rows& rows, Side side) {
  std::map<v1::Reason, double> sums;
  for (const Row& row : rows) sums[WithFaultsAsCpu((row.use.*side).reason)] += row.times.extra();
  const auto main = std::ranges::max_element(sums, {}, [](const auto& sum) { return sum.second; });
  if (main == sums.end() || main->second <= 0) return {};
  return RowsWhere(
      rows, [&](const TimeUse& use) { return WithFaultsAsCpu((use.*side).reason) == main->first; });
}

// The time that rows spend in each function and on each of its lines, with callees.
class FunctionTimes {
 public:
  FunctionTimes(const Rows& rows, Side side, const CodePaths& paths) {
    std::vector<std::vector<CodeSite>> all;
    for (const Row& row : rows) {
      for (const CodeSite& site : all.emplace_back(paths.Sites((row.use.*side).path))) {
        Function& function = functions_[site.function];
        if (std::exchange(function.last_row, &row) == &row) continue;
        function.times += row.times;
        function.lines[site.line] += row.times;
      }
    }
    const double half = Sum(rows).extra() / 2;
    for (size_t i = 0; i < rows.size(); ++i) Offer(rows[i], all[i], half);
  }

  // The functions with over half of the extra time, in the order of the row that has most of them.
  const std::vector<CodeSite>& chain() const { return chain_; }
  const Row* example() const { return example_; }
  const Times& of(const CodeSite& site) const { return functions_.at(site.function).times; }
  const Times& of_line(const CodeSite& site) const {
    return functions_.at(site.function).lines.at(site.line);
  }

 private:
  struct Function {
    Times times;
    std::map<uint32_t, Times> lines;
    const Row* last_row = nullptr;
  };

  void Offer(const Row& row, const std::vector<CodeSite>& sites, double half) {
    if (row.times.extra() <= 0) return;
    std::vector<CodeSite> chain;
    // Where a third function has become faster, two that never meet can each hold over half. One
    // that usual steps hardly call is then the surer, since sampling cannot have made it up.
    bool has_rare = false;
    double weakest = 2 * half;
    for (const CodeSite& site : sites) {
      const Function& function = functions_.at(site.function);
      if (function.times.extra() <= half ||
          std::ranges::count(chain, site.function, &CodeSite::function))
        continue;
      const auto line = std::ranges::max_element(
          function.lines, {}, [](const auto& entry) { return entry.second.extra(); });
      chain.push_back({site.function, line->first});
      weakest = std::min(weakest, function.times.extra());
      has_rare |= function.times.is_rare();
    }
    const std::tuple rank(has_rare, chain.size(), weakest, row.times.extra());
    if (example_ == nullptr || rank > best_rank_) {
      best_rank_ = rank;
      chain_ = std::move(chain);
      example_ = &row;
    }
  }

  std::map<FunctionId, Function> functions_;
  std::vector<CodeSite> chain_;
  const Row* example_ = nullptr;
  std::tuple<bool, size_t, double, double> best_rank_;
};

std::vector<std::pair<CodeSite, double>> PartsBelow(const CodeSite& caller, const Rows& rows,
                                                    Side side, const FunctionTimes& times,
                                                    const CodePaths& paths) {
  std::map<FunctionId, double> by_callee;
  for (const Row& row : rows) {
    const std::vector<CodeSite> sites = paths.Sites((row.use.*side).path);
    const auto callee = std::find_if(std::ranges::find(sites, caller.function, &CodeSite::function),
                                     sites.end(), [&](const CodeSite& site) {
                                       return site.function != caller.function &&
                                              paths.function(site.function).is_telling();
                                     });
    if (callee != sites.end())
      by_callee[callee->function] += row.times.extra() / times.of(caller).extra();
  }
  // Where some have become faster, the others' gains add up to more than the whole.
  double gains = 0;
  for (const auto& [function, share] : by_callee) gains += std::max(share, 0.0);
  std::vector<std::pair<CodeSite, double>> parts;
  for (const auto& [function, share] : by_callee) {
    if (share >= kSmallestPart)
      parts.emplace_back(CodeSite{function}, share / std::max(gains, 1.0));
  }
  std::ranges::stable_sort(parts, std::greater(), &std::pair<CodeSite, double>::second);
  parts.resize(std::min(parts.size(), kMaxParts));
  return parts;
}

// Threads of different kinds share no caller, so that none of their functions might hold half.
Rows OfBusiestKindOfThread(const Rows& rows, const CodePaths& paths) {
  const auto kind_of = [&](const TimeUse& use) {
    const std::vector<CodeSite> sites = paths.Sites(use.cause.path);
    return sites.empty() || !paths.function(sites[0].function).is_python ? 0 : sites[0].function;
  };
  std::map<FunctionId, double> sums;
  for (const Row& row : rows) sums[kind_of(row.use)] += row.times.extra();
  const FunctionId busiest =
      std::ranges::max_element(sums, {}, [](const auto& sum) { return sum.second; })->first;
  return RowsWhere(rows, [&](const TimeUse& use) { return kind_of(use) == busiest; });
}

// Takes rows from OfMainReason. Sets `is_distinct` if they are.
Culprit CulpritIn(const Rows& rows, Side side, const CodePaths& paths, bool* is_distinct) {
  const FunctionTimes times(rows, side, paths);
  const auto reasons = ExtraByReason(rows, side);
  Culprit culprit{reasons.empty() ? (rows.front().use.*side).reason : reasons.front().first,
                  Sum(rows).extra(), times.chain()};
  if (const Row* example = times.example())
    culprit.example = side == &TimeUse::own ? example->entry->own : example->entry->cause;
  *is_distinct |= Sum(rows).is_rare();
  for (const CodeSite& site : culprit.sites) *is_distinct |= times.of(site).is_rare();
  // The body of an inline loop has only its lines to tell its parts apart.
  const CodeSite* main = MainSite(culprit.sites, paths);
  if (main != nullptr) {
    culprit.main_site_ns = times.of(*main).extra();
    culprit.main_site_usual_ns = times.of(*main).usual;
  }
  if (!culprit.sites.empty())
    culprit.parts = PartsBelow(culprit.sites.back(), rows, side, times, paths);
  if (main != nullptr && times.of_line(*main).extra() > culprit.extra_ns / 2)
    *is_distinct |= times.of_line(*main).is_rare();
  return culprit;
}

std::optional<CodeSite> EntryOf(const Rows& rows, const CodePaths& paths) {
  // Time whose stack was not kept could be in any function, even the outermost.
  const double usual_step =
      Sum(RowsWhere(rows, [](const TimeUse& use) { return use.own.path != 0; })).usual;
  if (usual_step == 0) return std::nullopt;
  const FunctionTimes times(rows, &TimeUse::own, paths);
  std::optional<CodeSite> entry;
  std::optional<CodeSite> last_own;
  for (const CodeSite& site : times.chain()) {
    const CodePaths::Function& function = paths.function(site.function);
    if (!function.is_telling()) continue;
    const Times& of = times.of(site);
    const bool is_special = of.is_rare() && of.usual <= kLargestUsualShareOfAnEntry * usual_step;
    if (is_special && !entry) entry = site;
    if (!function.is_own()) continue;
    if (!is_special && last_own) return last_own;
    if (is_special) last_own = site;
  }
  return entry;
}

std::string NameOfMain(const std::vector<CodeSite>& sites, const CodePaths& paths) {
  const CodeSite* main = MainSite(sites, paths);
  return main == nullptr ? "" : paths.function(main->function).place.function();
}

}  // namespace

Explanation Explain(const TimeBreakdown& slow, const TimeBreakdown& usual, const CodePaths& paths) {
  const Rows all = Join(slow, usual);
  Explanation explanation{.extra_ns = Sum(all).extra()};
  const Rows own = OfMainReason(all, &TimeUse::own);
  if (own.empty()) return explanation;
  explanation.reasons = ExtraByReason(all, &TimeUse::own);
  explanation.own = CulpritIn(own, &TimeUse::own, paths, &explanation.is_distinct);
  explanation.entry = EntryOf(all, paths);
  const double half = explanation.own.extra_ns / 2;
  explanation.for_peer = Sum(RowsWhere(own, &TimeUse::for_peer)).extra() > half;

  const Rows caused = RowsWhere(own, &TimeUse::has_cause);
  if (Sum(caused).extra() <= half) return explanation;
  const Rows of_reason = OfMainReason(caused, &TimeUse::cause);
  explanation.cause = CulpritIn(OfBusiestKindOfThread(of_reason, paths), &TimeUse::cause, paths,
                                &explanation.is_distinct);
  // An await that usual steps never make would have taken its time on an idle thread too.
  if (explanation.own.reason == v1::REASON_AWAIT && explanation.is_behind_task() &&
      explanation.own.main_site_usual_ns == 0)
    explanation.cause.reset();
  return explanation;
}

const CodeSite* MainSite(const std::vector<CodeSite>& sites, const CodePaths& paths) {
  const CodeSite* main = nullptr;
  int best = 1;
  for (const CodeSite& site : sites) {
    if (paths.function(site.function).relevance() < best) continue;
    best = paths.function(site.function).relevance();
    main = &site;
  }
  return main;
}

const CodeSite* LibrarySite(const std::vector<CodeSite>& sites, const CodeSite* outer,
                            const CodePaths& paths) {
  for (const CodeSite& site : sites | std::views::reverse) {
    const CodePaths::Function& function = paths.function(site.function);
    if (&site == outer) break;
    if (function.is_python && function.is_telling() && function.origin == CodeOrigin::kPackage)
      return &site;
  }
  return nullptr;
}

std::optional<CodeSite> CulpritSite(const Explanation& explanation, const CodePaths& paths) {
  const std::vector<CodeSite>& sites = explanation.root().sites;
  const CodeSite* main = MainSite(sites, paths);
  if (main == nullptr) return sites.empty() ? std::nullopt : std::optional(sites.back());
  const CodeSite* inner = LibrarySite(sites, main, paths);
  const bool enters_below =
      !explanation.cause && explanation.entry && inner != nullptr &&
      std::ranges::count(main + 1, inner + 1, explanation.entry->function, &CodeSite::function) > 0;
  const bool only_launches =
      inner != nullptr && paths.function(main->function).place.function() == "<module>";
  return enters_below || only_launches ? *inner : *main;
}

std::string SignatureOf(const Explanation& explanation, const CodePaths& paths) {
  const v1::Reason reason = WithFaultsAsCpu(explanation.own.reason);
  std::string name = v1::Reason_Name(reason);
  // These strike wherever the thread happens to be.
  if (reason == v1::REASON_GARBAGE_COLLECTION || reason == v1::REASON_GIL ||
      IsMemoryPressure(reason))
    return name;
  // Whether its cause is seen can differ from step to step.
  if (explanation.cause || MayBeIdle(reason)) {
    const CodeSite* main = MainSite(explanation.own.sites, paths);
    const bool has_own_entry =
        explanation.entry && paths.function(explanation.entry->function).is_own();
    return absl::StrCat(
        "wait in ",
        NameOfMain(has_own_entry ? std::vector{*explanation.entry} : explanation.own.sites, paths),
        has_own_entry || main == nullptr ? "" : absl::StrCat(":", main->line));
  }
  if (explanation.entry) return NameOfMain({*explanation.entry}, paths);
  if (reason == v1::REASON_CPU) return name;
  return absl::StrCat(name, " in ", NameOfMain(explanation.own.sites, paths));
}

std::string SoleCauseOf(const Explanation& explanation, const CodePaths& paths) {
  const CodeSite* main = MainSite(explanation.own.sites, paths);
  const bool is_sole = explanation.entry && main != nullptr &&
                       paths.function(main->function).is_own() &&
                       explanation.own.main_site_ns >= kSoleShare * explanation.extra_ns;
  return is_sole ? NameOfMain(explanation.own.sites, paths) : "";
}

v1::Activity ActivityOf(const Culprit& culprit, const CodePaths& paths) {
  v1::Activity activity;
  if (const ThreadInfo& thread = culprit.example.thread) {
    activity.set_pid(thread->pid());
    activity.set_tid(thread->tid());
    activity.set_thread_name(thread->name());
    if (thread->has_rank()) activity.set_rank(thread->rank());
  }
  activity.set_reason(culprit.reason);
  activity.set_wall_ns(std::llround(culprit.extra_ns));
  if (culprit.example.target != nullptr) activity.set_target(*culprit.example.target);
  // Those around the main site say most.
  const std::vector<CodeSite>& sites = culprit.sites;
  const CodeSite* main = MainSite(sites, paths);
  const size_t middle = main == nullptr ? sites.size() : main - sites.data();
  const size_t end = std::min(sites.size(), middle + kMaxEvidenceFunctions / 2);
  for (size_t i = end - std::min(end, kMaxEvidenceFunctions); i < end; ++i)
    *activity.add_functions() = paths.PlaceOf(sites[i]);
  return activity;
}

}  // namespace stepscope
