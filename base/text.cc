#include "base/text.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"

namespace stepscope {
namespace {

bool IsContinuation(char byte) { return (static_cast<uint8_t>(byte) & 0xc0) == 0x80; }

// Without an early exit, the compiler takes many bytes at once.
bool IsAscii(absl::string_view text) {
  uint8_t bits = 0;
  for (const char byte : text) bits |= static_cast<uint8_t>(byte);
  return bits < 0x80;
}

// Length of the well-formed character that starts `text`, or 0.
size_t CharacterLength(absl::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = 2 + static_cast<size_t>(lead >= 0xe0) + static_cast<size_t>(lead >= 0xf0);
  if (text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    if (!IsContinuation(text[i])) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return overlong || surrogate || code > 0x10ffff ? 0 : length;
}

bool IsControl(absl::string_view character) {
  const auto lead = static_cast<uint8_t>(character[0]);
  return lead < 0x20 || lead == 0x7f || (lead == 0xc2 && static_cast<uint8_t>(character[1]) < 0xa0);
}

std::string Escape(absl::string_view text, bool controls_too) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    size_t length = CharacterLength(text);
    if (length == 0 || (controls_too && IsControl(text))) {
      absl::StrAppendFormat(&out, "\\x%02x", static_cast<uint8_t>(text[0]));
      length = 1;
    } else {
      out.append(text.data(), length);
    }
    text.remove_prefix(length);
  }
  return out;
}

// A swap of two neighbours counts as one edit.
size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min(
          {old[j - 1] + static_cast<size_t>(a[i - 1] != b[j - 1]), old[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string ValidUtf8(absl::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes && IsAscii(text)) return std::string(text);
  std::string out = Escape(text.substr(0, max_bytes + 4), /*controls_too=*/false);
  if (out.size() <= max_bytes) return out;
  size_t keep = std::max<size_t>(max_bytes, 3) - 3;
  while (keep > 0 && IsContinuation(out[keep])) --keep;
  out.resize(keep);
  return out + "...";
}

std::string Printable(absl::string_view text) { return Escape(text, /*controls_too=*/true); }

size_t CharacterCount(absl::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), IsContinuation);
}

std::optional<int64_t> ParseDuration(absl::string_view text) {
  std::string word = absl::StrReplaceAll(text, {{" ", ""}});
  // Abseil has no unit longer than an hour.
  const bool in_days = word.ends_with('d') && std::ranges::count_if(word, absl::ascii_isalpha) == 1;
  if (in_days) word.back() = 'h';
  absl::Duration duration;
  if (!absl::ParseDuration(word, &duration)) return std::nullopt;
  if (in_days) duration *= 24;
  if (duration < absl::ZeroDuration() || duration > absl::Hours(24 * 365 * 10)) {
    return std::nullopt;
  }
  return absl::ToInt64Nanoseconds(duration);
}

std::string FormatDuration(int64_t ns) {
  if (ns == 0) return "0";
  if (ns < 0) return absl::StrCat("-", FormatDuration(ns == INT64_MIN ? INT64_MAX : -ns));
  if (ns < 1000) return absl::StrCat(ns, " ns");
  auto value = static_cast<double>(ns);
  for (const char* unit : {"us", "ms", "s"}) {
    value /= 1000;
    if (value < 9.995) return absl::StrFormat("%.2f %s", value, unit);
    if (value < 99.95) return absl::StrFormat("%.1f %s", value, unit);
    if (value < 999.5) return absl::StrFormat("%.0f %s", value, unit);
  }
  return value < 5970 ? absl::StrFormat("%.1f min", value / 60)
                      : absl::StrFormat("%.1f h", value / 3600);
}

std::optional<int64_t> ParseBytes(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  const size_t unit_at = lower.find_first_of("kmgt");
  double number = 0;
  if (unit_at == std::string::npos || !absl::SimpleAtod(lower.substr(0, unit_at), &number)) {
    return std::nullopt;
  }
  const std::string suffix = lower.substr(unit_at + 1);
  if (!suffix.empty() && suffix != "b" && suffix != "i" && suffix != "ib") return std::nullopt;
  number *=
      std::pow(suffix == "b" ? 1000 : 1024, absl::string_view("kmgt").find(lower[unit_at]) + 1);
  return number >= 0 && number < 1e18 ? std::optional(static_cast<int64_t>(number)) : std::nullopt;
}

std::string FormatBytes(uint64_t bytes) {
  auto number = static_cast<double>(bytes);
  for (const char* unit : {"bytes", "kB", "MB", "GB"}) {
    if (number < 999.5) return absl::StrFormat("%.3g %s", number, unit);
    number /= 1000;
  }
  return absl::StrFormat("%.3g TB", number);
}

std::string FormatCount(uint64_t count) {
  std::string digits = absl::StrCat(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string Plural(uint64_t count, absl::string_view noun) {
  return absl::StrCat(FormatCount(count), " ", noun, count == 1 ? "" : "s");
}

NearNames::NearNames(absl::string_view wanted) : wanted_(absl::AsciiStrToLower(wanted)) {}

void NearNames::Offer(absl::string_view key, absl::string_view shown) {
  const std::string lower = absl::AsciiStrToLower(key);
  const size_t limit = 1 + wanted_.size() / 4;
  const size_t length_gap =
      std::max(lower.size(), wanted_.size()) - std::min(lower.size(), wanted_.size());
  size_t distance = length_gap <= limit ? EditDistance(wanted_, lower) : limit + 1;
  if (distance > limit) {
    // A name that contains the word ranks after every misspelling.
    if (wanted_.size() < 4 || !absl::StrContains(lower, wanted_)) return;
    distance = limit + length_gap;
  }
  if (std::ranges::any_of(best_, [&](const auto& entry) { return entry.second == shown; })) return;
  best_.emplace_back(distance, shown);
  std::ranges::sort(best_);
  if (best_.size() > 3) best_.pop_back();
}

std::vector<std::string> NearNames::Best() const {
  std::vector<std::string> names;
  for (const auto& [distance, name] : best_) {
    if (distance == best_.front().first) names.push_back(name);
  }
  return names;
}

std::string NearNames::Suggestion(absl::string_view otherwise) const {
  if (best_.empty()) return std::string(otherwise);
  return absl::StrCat("did you mean ", absl::StrJoin(Best(), " or "), "?");
}

void Say(absl::string_view message) {
  absl::FPrintF(stderr, "%s: %s\n", program_invocation_short_name, Printable(message));
}

}  // namespace stepscope
