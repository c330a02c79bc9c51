#ifndef STEPSCOPE_BASE_TEXT_H_
#define STEPSCOPE_BASE_TEXT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace stepscope {

// Valid UTF-8 of at most `max_bytes`: bad bytes become \xNN, and a cut ends in "...".
std::string ValidUtf8(absl::string_view text, size_t max_bytes);
// Valid UTF-8 on one line, with control characters written as \xNN, so that it is safe to print.
std::string Printable(absl::string_view text);
// The number of characters in valid UTF-8.
size_t CharacterCount(absl::string_view text);

// "500ms", "10s", "5m", "1h30m" or "30d", in nanoseconds. A unit is required.
std::optional<int64_t> ParseDuration(absl::string_view text);
// Three significant digits and a unit: "26.2 ms".
std::string FormatDuration(int64_t ns);
// "250MB", "1.5 GB", "64MiB" or "512K", in bytes. A unit is required; a lone letter is binary.
std::optional<int64_t> ParseBytes(absl::string_view text);
// Three significant digits and a decimal unit: "63.1 MB".
std::string FormatBytes(uint64_t bytes);
// "1,234,567".
std::string FormatCount(uint64_t count);
// "1 step", "2 steps".
std::string Plural(uint64_t count, absl::string_view noun);

inline bool IsOneOf(absl::string_view word, std::initializer_list<absl::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// Keeps the candidates that are nearest to a mistyped word.
class NearNames {
 public:
  explicit NearNames(absl::string_view wanted);
  // `key` is compared with the wanted word; `shown` is what Best() returns for it.
  void Offer(absl::string_view key, absl::string_view shown);
  void Offer(absl::string_view name) { Offer(name, name); }
  // At most three, nearest first.
  std::vector<std::string> Best() const;
  // "did you mean a or b?", or `otherwise` if nothing is near.
  std::string Suggestion(absl::string_view otherwise) const;

 private:
  std::string wanted_;
  std::vector<std::pair<size_t, std::string>> best_;
};

// Writes "PROGRAM: message" to standard error, as one printable line.
void Say(absl::string_view message);

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_TEXT_H_
