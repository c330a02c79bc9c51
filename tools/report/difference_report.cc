#include "tools/report/difference_report.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "profile/time_tables.h"
#include "render/reasons.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

constexpr int kShownChanges = 8;

std::string ChangeTable(const TimeTable& rows, const std::string& heading) {
  Table table({">CHANGE", ">FIRST", ">SECOND", heading, ""});
  for (int i = 0; i < std::min(rows.size(), kShownChanges); ++i) {
    const v1::Difference::Row& row = rows[i];
    const int64_t change_ns = row.after_ns() - row.before_ns();
    std::string name(row.functions().empty() ? NameOf(row.reason()) : "");
    std::string place;
    for (const v1::Place& function : row.functions()) {
      absl::StrAppend(&name, name.empty() ? "" : " > ", Shorten(function.function(), 30));
      place = Place(function.file(), function.line(), function.module());
    }
    table.Add({(change_ns < 0 ? "-" : "+") + FormatDuration(std::abs(change_ns)),
               FormatDuration(row.before_ns()), FormatDuration(row.after_ns()),
               row.in_awaited_thread() ? "waiting for " + name : name, place});
  }
  return table.empty() ? "" : "\n" + table.Render();
}

std::string SideLines(const char* which, const std::string& name,
                      const v1::Difference::Side& side) {
  return absl::StrCat(which, Printable(name), ", ", Plural(side.step_count(), "step"), " of ",
                      Shorten(side.series(), 40), " after ", FormatCount(side.warm_up_count()),
                      " of warm-up\n        Median ", FormatDuration(side.median_ns()), ", mean ",
                      FormatDuration(side.mean_ns()),
                      absl::StrFormat(", %.4g steps a second; ", side.steps_per_second()),
                      FormatDuration(side.total_cpu_ns()), " of CPU in the whole run\n");
}

}  // namespace

std::string DifferenceReport(const v1::Difference& difference, const std::string& before_name,
                             const std::string& after_name) {
  std::string text = absl::StrCat(SideLines("First:  ", before_name, difference.before()),
                                  SideLines("Second: ", after_name, difference.after()), "\n",
                                  Wrapped("", difference.text()));
  for (const v1::Finding& finding : difference.findings()) text += Wrapped("", finding.text());
  return text + ChangeTable(difference.reasons(), "REASON, IN A MEAN STEP") +
         ChangeTable(difference.functions(), "FUNCTION, WITH THE LIBRARIES THAT IT CALLS");
}

}  // namespace stepscope
