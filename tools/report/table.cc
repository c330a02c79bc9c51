#include "tools/report/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/text.h"

namespace stepscope {

namespace {

// Leaves a name as it is if its brackets do not pair up, as in operator<.
std::string WithoutTemplateArguments(const std::string& name) {
  std::string rest;
  int depth = 0;
  for (const char letter : name) {
    if (letter == '>' && --depth < 0) return name;
    if (depth == 0) rest += letter;
    if (letter == '<' && depth++ == 0) rest += "...";
  }
  return depth == 0 ? rest : name;
}

}  // namespace

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    right_.push_back(heading.starts_with('>'));
    if (right_.back()) heading.erase(0, 1);
  }
  rows_.push_back(std::move(headings));
}

void Table::Add(std::vector<std::string> cells) {
  cells.resize(right_.size());
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::Render(absl::string_view indent) const {
  std::vector<size_t> widths(right_.size(), 0);
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], CharacterCount(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - CharacterCount(row[i]), ' ');
      absl::StrAppend(&line, right_[i] ? padding : row[i], right_[i] ? row[i] : padding, "  ");
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string Wrapped(const std::string& lead, const std::string& text, size_t width) {
  std::string out = lead;
  size_t column = lead.size();
  const std::string printable = Printable(text);
  for (const absl::string_view word : absl::StrSplit(printable, ' ')) {
    if (column > lead.size()) {
      const bool fits = column + 1 + CharacterCount(word) <= width;
      out += fits ? " " : "\n" + std::string(lead.size(), ' ');
      column = fits ? column + 1 : lead.size();
    }
    absl::StrAppend(&out, word);
    column += CharacterCount(word);
  }
  return out + "\n";
}

std::string Percent(int64_t part, int64_t whole) {
  if (whole <= 0) return "-";
  const double percent = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
  return part > 0 && percent < 0.5 ? "<1%" : absl::StrFormat("%.0f%%", percent);
}

std::string Shorten(absl::string_view name, size_t width) {
  std::string text = Printable(name);
  if (text.size() > width) text = WithoutTemplateArguments(text);
  if (const size_t open = text.rfind('(');
      text.size() > width && open != std::string::npos && open > 0) {
    text.replace(open, text.size(), "(...)");
  }
  return ValidUtf8(text, width);
}

std::string Place(absl::string_view file, uint32_t line, absl::string_view module) {
  if (file.empty()) return Shorten(BaseName(module), 32);
  return absl::StrCat(ValidUtf8(Printable(BaseName(file)), 32),
                      line == 0 ? "" : absl::StrCat(":", line));
}

std::string Sparkline(std::span<const int64_t> values, size_t width) {
  constexpr const char* kBars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  if (values.empty()) return "";
  // Bars rise from zero, so that a steady run looks steady.
  const auto largest = static_cast<double>(std::max<int64_t>(std::ranges::max(values), 1));
  const size_t group = (values.size() + width - 1) / width;
  std::string line;
  for (size_t at = 0; at < values.size(); at += group) {
    const int64_t value = std::ranges::max(values.subspan(at, std::min(group, values.size() - at)));
    line += kBars[static_cast<size_t>(static_cast<double>(value) / largest * 7.999)];
  }
  return line;
}

}  // namespace stepscope
