#include "collector/elf/demangle.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace stepscope {
namespace {

// The demangler's time and stack can grow steeply with a name's length.
constexpr size_t kLongestMangled = 2048;

// Rust's older mangling is C++'s, with escapes and a hash as the last part.
std::string TidyRust(std::string name) {
  constexpr size_t kHashLength = sizeof "::h0123456789abcdef" - 1;
  if (name.size() <= kHashLength) return name;
  absl::string_view hash = absl::string_view(name).substr(name.size() - kHashLength);
  if (!absl::ConsumePrefix(&hash, "::h") || !std::ranges::all_of(hash, absl::ascii_isxdigit)) {
    return name;
  }
  name.resize(name.size() - kHashLength);
  return absl::StrReplaceAll(name, {{"_$LT$", "<"},
                                    {"$LT$", "<"},
                                    {"$GT$", ">"},
                                    {"$LP$", "("},
                                    {"$RP$", ")"},
                                    {"$RF$", "&"},
                                    {"$BP$", "*"},
                                    {"$C$", ","},
                                    {"$u20$", " "},
                                    {"$u27$", "'"},
                                    {"$u5b$", "["},
                                    {"$u5d$", "]"},
                                    {"_$u7b$", "{"},
                                    {"$u7b$", "{"},
                                    {"$u7d$", "}"},
                                    {"..", "::"}});
}

}  // namespace

absl::string_view CloneSuffix(absl::string_view symbol) {
  symbol = symbol.substr(0, symbol.find('@'));
  for (size_t dot = symbol.find('.', 1); dot != absl::string_view::npos;
       dot = symbol.find('.', dot + 1)) {
    const absl::string_view suffix = symbol.substr(dot);
    if (suffix == ".cold" || suffix == ".localalias") return suffix;
    for (const char* kind : {".cold.", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.",
                             ".localalias.", ".specialized.", ".__uniq."}) {
      if (absl::StartsWith(suffix, kind)) return suffix;
    }
  }
  return {};
}

std::string Demangle(absl::string_view symbol) {
  symbol = symbol.substr(0, symbol.find('@'));
  symbol.remove_suffix(CloneSuffix(symbol).size());
  std::string name(symbol);
  if (!name.starts_with("_Z") || name.size() > kLongestMangled) return name;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return demangled == nullptr ? name : TidyRust(demangled.get());
}

std::string PlainName(absl::string_view rest) {
  std::string plain;
  int depth = 0;
  bool after_parameters = false;
  while (!rest.empty()) {
    if (depth == 0 && absl::ConsumePrefix(&rest, "(anonymous namespace)::")) continue;
    if (depth == 0 && plain.ends_with("operator") &&
        (plain.size() == 8 || plain.ends_with(":operator")) && !absl::ascii_isalnum(rest[0]) &&
        rest[0] != '_') {
      // The operator's own brackets and spaces belong to the name.
      const size_t end = rest[0] == ' ' ? rest.find('(') : rest.find_first_of("( ", 1);
      return plain.append(std::string(rest.substr(0, end)));
    }
    const char letter = rest[0];
    rest.remove_prefix(1);
    if (letter == '<' || letter == '(' || letter == '[') {
      after_parameters |= depth++ == 0 && letter == '(' && !plain.ends_with("decltype");
    } else if (letter == '>' || letter == ')' || letter == ']') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0 && letter == ' ') {
      if (after_parameters && rest.find("::") == absl::string_view::npos) break;
      plain.clear();  // That was the return type.
      after_parameters = false;
    } else if (depth == 0) {
      plain += letter;
    }
  }
  return plain;
}

}  // namespace stepscope
