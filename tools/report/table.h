#ifndef STEPSCOPE_TOOLS_REPORT_TABLE_H_
#define STEPSCOPE_TOOLS_REPORT_TABLE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace stepscope {

// Aligned columns of text. Cells are made safe for a terminal.
class Table {
 public:
  // A heading that starts with '>' is that of a right-aligned column.
  explicit Table(std::vector<std::string> headings);

  void Add(std::vector<std::string> cells);
  bool empty() const { return rows_.size() == 1; }
  std::string Render(absl::string_view indent = "  ") const;

 private:
  std::vector<bool> right_;
  std::vector<std::vector<std::string>> rows_;
};

std::string Percent(int64_t part, int64_t whole);
// Printable, and at most `width` characters. A function's name first loses its template
// arguments, and then its parameters.
std::string Shorten(absl::string_view name, size_t width);
// "file.cc:42", or else the module's name.
std::string Place(absl::string_view file, uint32_t line, absl::string_view module);
// A bar for each value or, if there are more than `width`, for the largest of each group.
std::string Sparkline(std::span<const int64_t> values, size_t width);

// Later lines are indented as far as the first one's `lead` reaches.
std::string Wrapped(const std::string& lead, const std::string& text, size_t width = 100);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_TABLE_H_
