#include "tools/report/tasks_section.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/code_origin.h"
#include "base/text.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

constexpr int kShownTaskGroups = 6;
// A healthy task that is read twice in a short run is often at the same await.
constexpr int64_t kShortestStandNs = 900 * kMillisecond;

bool IsOwnPlace(const v1::Place& place) { return OriginOf(place.file()) == CodeOrigin::kJob; }

std::string TaskGroup(const v1::WaitingTasks& tasks, const v1::WaitingTasks::Group& group) {
  const uint32_t others = std::max(group.task_count(), 1U) - 1;
  std::string text = absl::StrCat(
      "  ", Shorten(group.task_name(), 40),
      others == 0 ? "" : absl::StrCat(" and ", Plural(others, "other task")), " of process ",
      tasks.pid(), ", for at least ", FormatDuration(group.waiting_ns()), "\n");
  for (const v1::Place& place : group.chain()) {
    absl::StrAppend(&text, "    ", Shorten(place.function(), 60), "  ",
                    Printable(Place(place.file(), place.line(), "")), "\n");
  }
  return text;
}

}  // namespace

std::string StandingTasks(const v1::Report& report) {
  std::string text;
  int count = 0;
  for (const v1::WaitingTasks& tasks : report.waiting_tasks()) {
    for (const v1::WaitingTasks::Group& group : tasks.groups()) {
      if (group.waiting_ns() >= kShortestStandNs &&
          std::ranges::any_of(group.chain(), IsOwnPlace) && ++count <= kShownTaskGroups)
        text += TaskGroup(tasks, group);
    }
  }
  if (count > kShownTaskGroups)
    absl::StrAppend(&text, "  ", count - kShownTaskGroups, " more are in report --json.\n");
  return text.empty() ? "" : "\nTasks that stay at one await, outermost call first\n" + text;
}

}  // namespace stepscope
