#include "steps/step_spec.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/text.h"
#include "collector/elf/demangle.h"

namespace stepscope {
namespace {

constexpr size_t kLongestSpec = 1024;

// The first colon that is neither part of "::" nor inside a name's brackets.
size_t FileSeparator(absl::string_view text) {
  // Python's name for code that is from no file, such as "<string>".
  const size_t end = text.find(">:");
  const size_t colon = text.find_first_of(
      ":[(<", absl::StartsWith(text, "<") && end != absl::string_view::npos ? end : 0);
  if (colon == absl::string_view::npos || text[colon] != ':') return absl::string_view::npos;
  return text.substr(colon, 2) == "::" ? absl::string_view::npos : colon;
}

// Whether `part` is in `name`, from the start of one of its scopes to its end or, if
// `anything_may_follow`, to parameters or qualifiers.
bool HasScopedPart(absl::string_view name, absl::string_view part, bool anything_may_follow) {
  for (size_t at = name.find(part); at != absl::string_view::npos; at = name.find(part, at + 1)) {
    const size_t end = at + part.size();
    if ((at == 0 || name[at - 1] == ':' || name[at - 1] == ' ') &&
        (end == name.size() || (anything_may_follow && absl::StrContains(" ([", name[end])))) {
      return true;
    }
  }
  return false;
}

// Whether `part` is all of `whole`, or its end from just after a separator.
bool EndsWithParts(absl::string_view whole, absl::string_view part, char separator) {
  return absl::ConsumeSuffix(&whole, part) && (whole.empty() || whole.back() == separator);
}

std::string WithoutLocals(absl::string_view name) {
  return absl::StrReplaceAll(name, {{".<locals>", ""}});
}

std::string DottedPath(absl::string_view path) {
  path = absl::StripSuffix(absl::StripSuffix(path, ".py"), "/__init__");
  return absl::StrReplaceAll(path, {{"/", "."}});
}

// Without the "." and ".." that depend on a folder that is not known.
std::string PlainPath(absl::string_view path) {
  std::string plain = std::filesystem::path(std::string(path)).lexically_normal();
  while (plain.starts_with("../")) plain.erase(0, 3);
  return plain;
}

bool IsNativeFile(absl::string_view file) {
  constexpr absl::string_view kExtensions[] = {"c",   "cc", "cpp", "cxx", "c++", "cu",
                                               "h",   "hh", "hpp", "hxx", "rs",  "go",
                                               "zig", "f",  "f90", "s",   "so"};
  const std::string name = absl::AsciiStrToLower(BaseName(file));
  const size_t dot = name.rfind('.');
  return absl::StrContains(name, ".so.") ||
         (dot != std::string::npos && std::ranges::count(kExtensions, name.substr(dot + 1)) > 0);
}

std::string Tight(absl::string_view name) {
  return absl::StrReplaceAll(name, {{", ", ","}, {" >", ">"}, {" *", "*"}, {" &", "&"}});
}

// Fills in the parts of its text. Returns what Check does.
std::string Split(StepSpec& spec) {
  const std::string& text = spec.text;
  if (text.size() > kLongestSpec || Printable(text) != text) {
    return "printable text of at most 1,024 bytes";
  }
  absl::string_view name = absl::StripAsciiWhitespace(text);
  if (const size_t plus = name.rfind("+0x"); plus != absl::string_view::npos) {
    spec.file = std::string(name.substr(0, plus));
    if (!spec.is_loop) return "a function, or for an address use --loop MODULE+0xADDRESS";
    const bool is_whole = absl::SimpleHexAtoi(name.substr(plus + 1), &spec.address) &&
                          spec.address != 0 && !spec.file.empty();
    return is_whole ? "" : "an address as MODULE+0xADDRESS, such as train+0x11a0";
  }
  if (const size_t colon = FileSeparator(name); colon != absl::string_view::npos) {
    spec.file = std::string(name.substr(0, colon));
    name.remove_prefix(colon + 1);
    if (spec.file.empty()) return "a source file before the colon";
  }
  if (name.empty()) return "a function's name, such as train_step or Trainer::Step";
  if (std::ranges::all_of(name, absl::ascii_isdigit)) {
    if (!spec.is_loop) return "a function, or for a line use --loop FILE:LINE";
    if (spec.file.empty() || !absl::SimpleAtoi(name, &spec.line) || spec.line == 0) {
      return "a line as FILE:LINE, such as train.cc:42";
    }
    return "";
  }
  spec.function = Demangle(absl::StripPrefix(name, "::"));
  const std::string plain = PlainName(spec.function);
  spec.identifier = plain.substr(plain.rfind(':') + 1);
  return "";
}

}  // namespace

absl::StatusOr<StepSpec> StepSpec::Parse(const std::string& text, bool is_loop, uint32_t series) {
  StepSpec spec{.text = text, .is_loop = is_loop, .series = series};
  const std::string wanted = Split(spec);
  if (wanted.empty()) return spec;
  return absl::InvalidArgumentError(absl::StrCat("bad value '", ValidUtf8(text, 80), "' for ",
                                                 is_loop ? "--loop" : "--step", "; give ", wanted));
}

std::string StepSpec::Check(const std::string& text, bool is_loop) {
  StepSpec spec{.text = text, .is_loop = is_loop};
  return Split(spec);
}

bool StepSpec::Matches(absl::string_view symbol) const {
  if (function.empty()) return false;
  // Mangling keeps identifiers as they are, which spares demangling nearly every symbol.
  if (!identifier.starts_with("operator") &&
      !absl::StrContains(symbol, absl::StripPrefix(identifier, "~"))) {
    return false;
  }
  const std::string demangled = Demangle(symbol);
  const std::string plain = PlainName(function);
  if (!HasScopedPart(PlainName(demangled), plain, /*anything_may_follow=*/false)) return false;
  return plain == function ||
         HasScopedPart(Tight(demangled), Tight(function), /*anything_may_follow=*/true);
}

bool StepSpec::MatchesPython(absl::string_view qualified_name, absl::string_view path) const {
  const absl::string_view last_part = absl::string_view(function).substr(function.rfind('.') + 1);
  if (function.empty() || !EndsWithParts(qualified_name, last_part, '.')) return false;
  return EndsWithParts(absl::StrCat(DottedPath(path), ".", WithoutLocals(qualified_name)),
                       WithoutLocals(function), '.');
}

bool StepSpec::MatchesPythonFile(absl::string_view path) const {
  if (file.empty()) return true;
  if (BaseName(path) != BaseName(file)) {
    return !file.ends_with(".py") &&
           EndsWithParts(DottedPath(path), file, '.');  // A module's name.
  }
  return EndsWithParts(PlainPath(path), PlainPath(file), '/') ||
         EndsWithParts(PlainPath(file), PlainPath(path), '/');
}

bool StepSpec::MayBePython() const {
  return address == 0 && !IsNativeFile(file) && function.find_first_of(":( ~") == std::string::npos;
}

bool StepSpec::MayBeNative() const {
  return !MayBePython() ||
         !(file.ends_with(".py") || file.starts_with('<') || absl::StrContains(function, '.'));
}

std::string StepSpec::AsFlag() const { return absl::StrCat(is_loop ? "--loop " : "--step ", text); }

}  // namespace stepscope
