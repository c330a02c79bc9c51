#include "render/phrases.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kListedNumbers = 6;

}  // namespace

std::string Time(double ns) { return FormatDuration(std::llround(std::clamp(ns, -9e18, 9e18))); }

std::string Share(double part, double whole) {
  return absl::StrCat(whole > 0 ? std::lround(100 * part / whole) : 0, "%");
}

std::string Ordinal(uint64_t number) {
  const uint64_t digit = number / 10 % 10 == 1 ? 0 : number % 10;
  return absl::StrCat(number, digit == 1 ? "st" : digit == 2 ? "nd" : digit == 3 ? "rd" : "th");
}

std::string Listed(const std::vector<std::string>& items) {
  if (items.size() < 2) return absl::StrJoin(items, "");
  return absl::StrCat(absl::StrJoin(items.begin(), items.end() - 1, ", "), " and ", items.back());
}

std::string Numbered(absl::string_view one, absl::string_view many,
                     const std::vector<int64_t>& numbers) {
  std::vector<std::string> items;
  for (size_t i = 0; i < std::min(numbers.size(), kListedNumbers); ++i)
    items.push_back(absl::StrCat(numbers[i]));
  if (numbers.size() > items.size())
    items.push_back(absl::StrCat(numbers.size() - items.size(), " more"));
  return absl::StrCat(numbers.size() == 1 ? one : many, " ", Listed(items));
}

std::string Capitalized(std::string text) {
  if (!text.empty()) text[0] = absl::ascii_toupper(text[0]);
  return text;
}

std::string Where(const v1::Place& place) {
  const absl::string_view file = BaseName(place.file().empty() ? place.module() : place.file());
  if (file.empty()) return place.function();
  const bool has_line = !place.file().empty() && place.line() != 0;
  return absl::StrCat(place.function(), " (", file, has_line ? absl::StrCat(":", place.line()) : "",
                      ")");
}

std::string Who(const v1::Thread& thread, const v1::Thread* from) {
  const std::string process = absl::StrCat("process ", thread.pid());
  const bool is_here = from != nullptr && from->pid() == thread.pid();
  const bool has_name =
      !thread.name().empty() && (from == nullptr || from->name() != thread.name());
  const std::string name = has_name ? absl::StrCat(" (", thread.name(), ")") : "";
  if (is_here && thread.tid() == thread.pid()) return "the main thread";
  if (is_here) return absl::StrCat("thread ", thread.tid(), name);
  if (thread.has_rank() && (from == nullptr || !from->has_rank() || from->rank() != thread.rank()))
    return absl::StrCat("rank ", thread.rank(), " (", process, ")");
  if (thread.tid() == thread.pid()) return absl::StrCat(process, name);
  return absl::StrCat("thread ", thread.tid(), " of ", process);
}

}  // namespace stepscope
