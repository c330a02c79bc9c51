#include "profile/time_tables.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "profile/explanation.h"

namespace stepscope {
namespace {

constexpr size_t kMaxTableRows = 20;

struct TableCell {
  double before_ns = 0;
  double after_ns = 0;
  std::vector<CodeSite> sites;  // With the lines of its largest part.
  double largest_ns = 0;

  v1::Difference::Row ToRow() const {
    v1::Difference::Row row;
    row.set_before_ns(std::llround(before_ns));
    row.set_after_ns(std::llround(after_ns));
    return row;
  }
};

// Whether it is in an awaited thread, and its functions.
using CellKey = std::pair<bool, std::vector<FunctionId>>;

CellKey KeyOfCell(const TimeUse& use, const std::vector<CodeSite>& sites) {
  CellKey key{use.awaits_progress(), {}};
  for (const CodeSite& site : sites) key.second.push_back(site.function);
  return key;
}

PathId WorkingPath(const TimeUse& use) {
  return (use.awaits_progress() ? use.cause : use.own).path;
}

std::map<CellKey, TableCell> SumByFunction(
    const TimeBreakdown& before, const TimeBreakdown& after,
    absl::FunctionRef<std::vector<CodeSite>(const TimeUse&)> sites_of) {
  std::map<CellKey, TableCell> cells;
  for (const TimeBreakdown* side : {&before, &after}) {
    for (const auto& [use, entry] : side->entries()) {
      std::vector<CodeSite> sites = sites_of(use);
      if (sites.empty()) continue;
      TableCell& cell = cells[KeyOfCell(use, sites)];
      const double ns = side->PerStep(entry.ns);
      (side == &before ? cell.before_ns : cell.after_ns) += ns;
      if (ns <= cell.largest_ns) continue;
      cell.largest_ns = ns;
      cell.sites = std::move(sites);
    }
  }
  return cells;
}

TimeTable LargestChanges(std::vector<v1::Difference::Row> rows) {
  std::ranges::stable_sort(rows, std::greater(), [](const v1::Difference::Row& row) {
    return std::abs(row.after_ns() - row.before_ns());
  });
  rows.resize(std::min(rows.size(), kMaxTableRows));
  return {rows.begin(), rows.end()};
}

}  // namespace

TimeTable TimesByReason(const TimeBreakdown& before, const TimeBreakdown& after) {
  std::map<v1::Reason, TableCell> cells;
  for (const auto& [use, entry] : before.entries())
    cells[use.own.reason].before_ns += before.PerStep(entry.ns);
  for (const auto& [use, entry] : after.entries())
    cells[use.own.reason].after_ns += after.PerStep(entry.ns);
  std::vector<v1::Difference::Row> rows;
  rows.reserve(cells.size());
  for (const auto& [reason, cell] : cells) rows.emplace_back(cell.ToRow()).set_reason(reason);
  return LargestChanges(std::move(rows));
}

TimeTable TimesByFunction(const TimeBreakdown& before, const TimeBreakdown& after,
                          const CodePaths& paths) {
  const auto own_sites = [&](const TimeUse& use) {
    return paths.InnermostOwn(WorkingPath(use), 2);
  };
  const std::map<CellKey, TableCell> by_own = SumByFunction(before, after, own_sites);
  // A script that only starts a framework would otherwise be the one row.
  const auto sites_of = [&](const TimeUse& use) {
    std::vector<CodeSite> sites = own_sites(use);
    const auto cell = by_own.find(KeyOfCell(use, sites));
    if (cell == by_own.end() || 2 * cell->second.before_ns <= before.mean_ns() ||
        !paths.function(sites.back().function).is_own())
      return sites;
    const std::vector<CodeSite> all = paths.Sites(WorkingPath(use));
    if (const CodeSite* inner = LibrarySite(all, MainSite(all, paths), paths))
      sites.push_back(*inner);
    return sites;
  };
  std::vector<v1::Difference::Row> rows;
  for (const auto& [key, cell] : SumByFunction(before, after, sites_of)) {
    v1::Difference::Row& row = rows.emplace_back(cell.ToRow());
    row.set_in_awaited_thread(key.first);
    for (const CodeSite& site : cell.sites) *row.add_functions() = paths.PlaceOf(site);
  }
  return LargestChanges(std::move(rows));
}

}  // namespace stepscope
