#ifndef STEPSCOPE_DAEMON_CONFIG_INI_FILE_H_
#define STEPSCOPE_DAEMON_CONFIG_INI_FILE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace stepscope {

struct IniEntry {
  int line = 0;
  std::string section;
  int section_line = 0;
  std::string key;    // Empty for a section's heading.
  std::string value;  // Without its quotes and its comment.
};

// Takes a file as editors save it: UTF-8 or UTF-16, any line ends, and any indentation. An error
// begins "line N: ".
absl::StatusOr<std::vector<IniEntry>> ParseIni(absl::string_view bytes);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_CONFIG_INI_FILE_H_
