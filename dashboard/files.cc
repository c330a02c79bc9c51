#include "dashboard/files.h"

#include "dashboard/export_script.h"
#include "dashboard/licenses.h"
#include "dashboard/page.h"
#include "dashboard/script.h"
#include "dashboard/style.h"

namespace stepscope {

std::span<const DashboardFile> DashboardFiles() {
  static constexpr DashboardFile kFiles[] = {
      {"/", "text/html; charset=utf-8", {kPage, sizeof kPage - 1}},
      {"/app.js", "text/javascript; charset=utf-8", {kScript, sizeof kScript - 1}},
      {"/app.css", "text/css; charset=utf-8", {kStyle, sizeof kStyle - 1}},
      {"/licenses.txt", "text/plain; charset=utf-8", {kLicenses, sizeof kLicenses - 1}},
  };
  return kFiles;
}

std::string ExportedPage(std::string_view json) {
  return std::string(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>stepscope</title><style>)")
      .append(kStyle)
      .append(
          R"(</style></head><body><noscript>This page needs JavaScript.</noscript><div id="app"></div>
<script type="application/json" id="data">)")
      .append(json)
      .append("</script>\n<script type=\"module\">")
      .append(kExportScript)
      .append("</script>\n<script type=\"text/plain\" id=\"licenses\">\n")
      .append(kLicenses)
      .append("</script></body></html>\n");
}

}  // namespace stepscope
