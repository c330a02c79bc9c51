#ifndef STEPSCOPE_DASHBOARD_FILES_H_
#define STEPSCOPE_DASHBOARD_FILES_H_

#include <span>
#include <string>
#include <string_view>

namespace stepscope {

struct DashboardFile {
  const char* path;
  const char* content_type;
  std::string_view bytes;
};

// All that the dashboard loads.
std::span<const DashboardFile> DashboardFiles();

// The page of `export --format html`, with its script, its style and this data inside. `json` must
// have no `<`, as that of ToJson has none.
std::string ExportedPage(std::string_view json);

}  // namespace stepscope

#endif  // STEPSCOPE_DASHBOARD_FILES_H_
