#include "base/redaction.h"

#include <re2/re2.h>

#include <algorithm>
#include <deque>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace stepscope {
namespace {

// A name is a secret's by its last word, so --max-tokens, --tokenizer and --password-file are not.
constexpr char kName[] =
    R"((?:[\w.-]*(?:password|passwd|passphrase|secret|token|credentials?|authorization|cookie|)"
    R"((?:api|access|secret|private)key)|(?:[\w.-]*[-_.])?(?:key|pass|pwd?|auth|sig|signature)|)"
    R"([\w.-]*(?-i:[a-z](?:Key|Pass|Pwd)))\d*)";
// Inside a word, a value ends as it would for a shell or in a URL.
constexpr char kValue[] = R"(("[^"\x00]*"|'[^'\x00]*'|(?:\\.|[^\s\x00&;])+))";

// These are matched against the words with zero bytes between them.
constexpr const char* kRules[] = {
    // --api-key=X, TOKEN=X, ++db.password=X
    R"((?:^|\x00)[-+]*NAME=([^\x00]+))",
    // --password X, unless X is the next option.
    R"(\x00--?NAME\x00((?:[^\x00-]|-[^\x00-])[^\x00]*))",
    // The same in a script, and ?token=X, "password": "X", Authorization: Bearer X
    R"((?:^|[^\w.-])NAME\\?["']? *(?:=|: *(?:bearer |basic |token )?) *VALUE)",
    R"([\s\x00="']--?NAME\s+VALUE)",
    // postgresql://app:X@db, https://X@host
    R"(://[^\s\x00/:]*:([^\s\x00]+)@)",
    R"(https?://([^\s\x00/:@]+)@)",
    // Programs whose options for a secret have no telling name: as words, and then in a script.
    R"(\b(?:curl|wget)\x00(?:.*?\x00)??(?:-u|--user|--proxy-user)[\x00=]?[^\x00:]*:([^\x00]+))",
    R"(\b(?:mysql|mariadb)[\w-]*\x00(?:.*?\x00)??(?-i:-p)([^\x00]+))",
    R"(\b(?:sshpass|mongosh?|mongodump|login)\x00(?:.*?\x00)??(?-i:-p)\x00?([^\x00]+))",
    R"(\b(?:redis|valkey)-\w+\x00(?:.*?\x00)??(?-i:-a)\x00([^\x00]+))",
    R"(\b(?:curl|wget)\b[^\x00]*?\s(?:-u|--user|--proxy-user)[\s=]?[^\s\x00:]*:VALUE)",
    R"(\b(?:mysql|mariadb)[\w-]*(?:\s[^\x00]*?)??\s(?-i:-p)VALUE)",
    R"(\b(?:sshpass|mongosh?|mongodump|login)(?:\s[^\x00]*?)??\s(?-i:-p)\s?VALUE)",
    R"(\b(?:redis|valkey)-\w+(?:\s[^\x00]*?)??\s(?-i:-a)\sVALUE)",
    R"(\bwandb[\s\x00]login[\s\x00](?:--\w+[\s\x00])*VALUE)",
    // Tokens that their issuers have made recognisable.
    R"((?-i)\b((?:hf|gh[pousr])_[A-Za-z0-9]{30,}|(?:github_pat_|glpat-|sk-|xox[abps]-)[\w-]{20,}))",
    R"((?-i)\b(A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]*))",
};

// A command line need not be UTF-8.
RE2::Options AsBytes() {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  options.set_dot_nl(true);
  return options;
}

const std::deque<RE2>& BuiltInRules() {
  static const auto* const rules = [] {
    auto* all = new std::deque<RE2>();
    for (const char* rule : kRules) {
      all->emplace_back("(?i)" + absl::StrReplaceAll(rule, {{"NAME", kName}, {"VALUE", kValue}}),
                        AsBytes());
    }
    return all;
  }();
  return *rules;
}

void MarkSecrets(const RE2& rule, const std::string& text, std::vector<bool>& is_secret) {
  const int count = std::min(rule.NumberOfCapturingGroups(), 1) + 1;
  re2::StringPiece found[2];
  for (size_t from = 0;
       from < text.size() && rule.Match(text, from, text.size(), RE2::UNANCHORED, found, count);) {
    const re2::StringPiece secret = found[count - 1];
    if (!secret.empty())
      std::fill_n(is_secret.begin() + (secret.data() - text.data()), secret.size(), true);
    from = std::max<size_t>(from + 1, found[0].data() + found[0].size() - text.data());
  }
}

}  // namespace

std::string Redaction::FaultOf(const std::string& pattern) {
  return RE2(pattern, AsBytes()).error();
}

std::vector<std::string> Redaction::Apply(std::span<const std::string> words) const {
  if (words.empty()) return {};
  const std::string text = absl::StrJoin(words, absl::string_view("\0", 1));
  std::vector<bool> is_secret(text.size());
  for (const RE2& rule : BuiltInRules()) MarkSecrets(rule, text, is_secret);
  for (const std::string& pattern : patterns)
    MarkSecrets(RE2(pattern, AsBytes()), absl::StrJoin(words, " "), is_secret);
  std::string kept;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!is_secret[i] || text[i] == '\0') {
      kept += text[i];
    } else if (i == 0 || !is_secret[i - 1] || text[i - 1] == '\0') {
      kept += "***";
    }
  }
  // A program that sets its own title has all of it in the first word.
  if (!keeps_arguments) return {kept.substr(0, kept.find_first_of(std::string(" \0", 2)))};
  return absl::StrSplit(kept, '\0');
}

}  // namespace stepscope
