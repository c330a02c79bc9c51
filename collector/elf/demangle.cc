#include "collector/elf/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace stepscope {
namespace {

// The demangler's time and stack can grow steeply with a name's length.
constexpr size_t kLongestMangled = 4000;
constexpr size_t kLongestDemangled = 8192;

using Demangler = int (*)(const char*, int, demangle_callbackref, void*);

// A short name can stand for terabytes. libiberty cannot be told to stop, so it is left by a jump.
std::optional<std::string> Run(Demangler demangler, const std::string& symbol) {
  struct Output {
    std::string text;
    std::jmp_buf full;
  };
  static thread_local Output output;
  output.text.clear();
  // NOLINTBEGIN(modernize-avoid-setjmp-longjmp)
  if (setjmp(output.full) != 0) return output.text;
  const auto append = [](const char* piece, size_t size, void*) {
    if (output.text.append(piece, size).size() > kLongestDemangled) std::longjmp(output.full, 1);
  };
  // NOLINTEND(modernize-avoid-setjmp-longjmp)
  if (demangler(symbol.c_str(), DMGL_PARAMS, append, nullptr) == 0) return std::nullopt;
  return output.text;
}

std::optional<std::string> DemangleRust(const std::string& symbol) {
  // "G" may begin a count of lifetimes, through which libiberty loops in silence however large it
  // is. If the name reads as well without the large ones, they were mere letters.
  std::string defused = symbol;
  for (size_t at = 1; at + 4 < symbol.size(); ++at) {
    if (symbol[at] == 'G' && (symbol[at - 1] == 'F' || symbol[at - 1] == 'D') &&
        symbol.find('_', at) > at + 2) {
      defused[at] = 'Z';
    }
  }
  if (defused != symbol && !Run(rust_demangle_callback, defused)) return std::nullopt;
  return Run(rust_demangle_callback, symbol);
}

// "__pyx_pw_6pandas_5_libs_5algos_13rank_1d" is "pandas._libs.algos.rank_1d". Each scope has its
// length before it, and a function that Python can call has a serial number there.
std::optional<std::string> DemangleCython(absl::string_view name) {
  if (absl::StartsWith(name, "__pyx_fuse_"))
    name.remove_prefix(std::min(name.rfind("__pyx_"), name.size()));
  const auto consume = [&](const char* kind) { return absl::ConsumePrefix(&name, kind); };
  if (std::ranges::none_of(std::array{"__pyx_pw_", "__pyx_pf_", "__pyx_gb_", "__pyx_f_"}, consume))
    return std::nullopt;
  std::string scopes;
  while (true) {
    const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
    size_t length = 0;
    const bool is_scope = absl::SimpleAtoi(name.substr(0, digits), &length) && length > 0 &&
                          length < name.size() - digits && name[digits + length] == '_';
    name.remove_prefix(digits);
    if (!is_scope) break;
    absl::StrAppend(&scopes, name.substr(0, length), ".");
    name.remove_prefix(length + 1);
  }
  return scopes.empty() || name.empty() ? std::nullopt : std::optional(absl::StrCat(scopes, name));
}

// What Demangle drops from a copy or part: ".part.0.cold". Empty for the function itself.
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

}  // namespace

bool IsColdPart(absl::string_view symbol) {
  return absl::StrContains(CloneSuffix(symbol), ".cold");
}

bool IsSplitPart(absl::string_view symbol) {
  return absl::StrContains(CloneSuffix(symbol), ".part.");
}

std::string Demangle(absl::string_view symbol) {
  symbol = symbol.substr(0, symbol.find('@'));
  symbol.remove_suffix(CloneSuffix(symbol).size());
  std::string name(symbol);
  if (name.starts_with("__pyx_")) return DemangleCython(name).value_or(name);
  if ((!name.starts_with("_Z") && !name.starts_with("_R")) || name.size() > kLongestMangled)
    return name;
  // Rust's older mangling is C++'s too, with escapes and a hash.
  std::optional<std::string> demangled = DemangleRust(name);
  if (!demangled) demangled = Run(cplus_demangle_v3_callback, name);
  // Cython can also write C++.
  if (demangled && demangled->starts_with("__pyx_"))
    return DemangleCython(demangled->substr(0, demangled->find('('))).value_or(*demangled);
  return demangled.value_or(name);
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
