#include "orchestrator/api/access.h"

#include <openssl/sha.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kShortestToken = 16;
constexpr char kDaemonFolder[] = "/run/stepscope";
using NamedRight = std::pair<absl::string_view, Right>;
constexpr NamedRight kRights[] = {
    {"write", Right::kWrite}, {"read", Right::kRead}, {"attach", Right::kAttach}};

std::string HashOf(absl::string_view token) {
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         reinterpret_cast<unsigned char*>(hash.data()));
  return hash;
}

// systemd picks the daemon's user anew at each start. Only root can have given it this folder.
bool IsSystemDaemon(uint32_t user) {
  struct stat folder{};
  return stat(kDaemonFolder, &folder) == 0 && folder.st_uid == user;
}

}  // namespace

absl::Status Access::SetTokens(absl::string_view text) {
  std::map<std::string, Token> tokens;
  int number = 0;
  // No message quotes a word, which might be a token in the wrong place.
  const auto fault = [&](absl::string_view what) {
    return absl::InvalidArgumentError(absl::StrCat("line ", number, ": ", what));
  };
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r,"), absl::SkipEmpty());
    words.erase(std::ranges::find(words, '#', [](const std::string& word) { return word[0]; }),
                words.end());
    if (words.empty()) continue;
    if (words.size() < 3) return fault("it lacks a part; write NAME RIGHTS TOKEN");
    Token token{.name = Printable(words[0])};
    for (size_t i = 1; i + 1 < words.size(); ++i) {
      const NamedRight* right =
          std::ranges::find(kRights, absl::AsciiStrToLower(words[i]), &NamedRight::first);
      if (right == std::end(kRights))
        return fault("it has an unknown right; give write, read or attach, with commas between");
      token.rights |= static_cast<int>(right->second);
    }
    if (words.back().size() < kShortestToken ||
        !std::ranges::all_of(words.back(), absl::ascii_isgraph))
      return fault("a token is 16 or more ASCII characters; make one with openssl rand -hex 16");
    if (!tokens.emplace(HashOf(words.back()), std::move(token)).second)
      return fault("an earlier line has the same token; give each its own");
  }
  if (tokens.empty()) return absl::InvalidArgumentError("it has no token; add NAME RIGHTS TOKEN");
  const std::lock_guard lock(mutex_);
  tokens_.swap(tokens);
  return absl::OkStatus();
}

bool Access::goes_by_local_user() const {
  const std::lock_guard lock(mutex_);
  return callers_ == Callers::kLocalUsers && tokens_.empty();
}

absl::StatusOr<Permit> Access::CheckLocalUser(std::optional<uint32_t> user, Right right) const {
  if (!user) {
    return absl::PermissionDeniedError(
        "the orchestrator cannot tell which local user is calling; give it --tokens");
  }
  // Its own user could as well open the database.
  if (*user == 0 || *user == geteuid() || (right == Right::kRead && readers_.contains(*user)) ||
      (right == Right::kWrite && IsSystemDaemon(*user))) {
    return Permit();
  }
  if (right == Right::kRead) return Permit{.only_user = user};
  // What is stored pushes others' steps out, and the daemon's limits for a user would not apply.
  if (right == Right::kWrite) {
    return absl::PermissionDeniedError(
        "without tokens, only root's daemon or the packaged one may send runs; give the "
        "orchestrator --tokens");
  }
  return absl::PermissionDeniedError(
      "an attachment through the orchestrator has root's rights; use sudo, or stepscope attach "
      "without --node, or give the orchestrator --tokens");
}

absl::StatusOr<Permit> Access::Check(const Credentials& caller, Right right) const {
  if (goes_by_local_user()) return CheckLocalUser(caller.user, right);
  const absl::string_view name = std::ranges::find(kRights, right, &NamedRight::second)->first;
  const absl::string_view authorization = caller.authorization;
  const std::lock_guard lock(mutex_);
  if (tokens_.empty() && callers_ == Callers::kCertified && right == Right::kAttach) {
    return absl::PermissionDeniedError(
        "a client certificate alone may not attach; give the orchestrator --tokens");
  }
  if (tokens_.empty()) return Permit();
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return absl::UnauthenticatedError(absl::StrCat(
        "the orchestrator wants a token with the right '", name, "'; give it as ",
        right == Right::kWrite ? "token_file under [orchestrator]"
                               : "STEPSCOPE_TOKEN, --token-file or 'Authorization: Bearer TOKEN'"));
  }
  const auto token =
      tokens_.find(HashOf(absl::StripAsciiWhitespace(authorization.substr(kScheme.size()))));
  if (token == tokens_.end()) {
    return absl::UnauthenticatedError(
        "the orchestrator does not know the token; use one from its --tokens file");
  }
  if ((token->second.rights & static_cast<int>(right)) != 0) return Permit{token->second.name};
  return absl::PermissionDeniedError(absl::StrCat(
      "the token ", token->second.name, " lacks the right '", name, "'; use one that has it"));
}

}  // namespace stepscope
