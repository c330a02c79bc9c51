#include "daemon/admission.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "daemon/governor.h"

namespace stepscope {
namespace {

// The BPF programs have room for 32. Rules leave some to users, and both leave some to root.
constexpr int64_t kMaxOfRules = 20;
constexpr int64_t kMaxOfRulesAndUsers = 28;
// What an attachment to a small program comes to.
constexpr int64_t kLeastBytes = 40'000'000;

bool IsRoots(const Holding& holding) { return holding.owner.everything && !holding.by_rule; }

absl::Status Refuse(const std::string& why) { return absl::ResourceExhaustedError(why); }

}  // namespace

absl::StatusOr<Grant> Admit(const Config& config, const Holding& wanted,
                            std::span<const Holding> others, int64_t shared_bytes) {
  int64_t bytes = shared_bytes + kLeastBytes;
  for (const Holding& other : others) bytes += std::max(other.memory_bytes, kLeastBytes);
  if (bytes > config.daemon.memory) {
    return Refuse(absl::StrCat(
        "the daemon has no room under its ceiling of ", FormatBytes(config.daemon.memory),
        "; end an attachment, or raise memory under [daemon] in its config"));
  }
  if (wanted.by_rule && std::ranges::count_if(others, &Holding::by_rule) >= kMaxOfRules) {
    return Refuse(absl::StrCat("rules have ", kMaxOfRules,
                               " runs, which is the most; match fewer processes, or their parent"));
  }
  if (!IsRoots(wanted) &&
      std::ssize(others) - std::ranges::count_if(others, IsRoots) >= kMaxOfRulesAndUsers) {
    return Refuse(
        "the daemon has all the runs that it can hold for users and rules; try again later");
  }
  int64_t most_hz = config.budget.max_hz;
  std::string key = "max_hz under [budget]";
  if (!wanted.owner.everything) {
    if (!config.users.allow) {
      return absl::PermissionDeniedError(
          "no permission: this daemon attaches for root only; run stepscope as root (sudo)");
    }
    int64_t own = 0;
    int64_t left_hz = config.users.max_hz;
    for (const Holding& other : others) {
      if (!wanted.owner.Covers(other.owner)) continue;
      ++own;
      left_hz -= other.hz;
    }
    if (own >= config.users.max_attachments) {
      return Refuse(absl::StrCat(
          "you have ", Plural(own, "attachment"),
          ", which is the most (max_attachments under [users]); end one with stepscope detach"));
    }
    if (own > 0 && left_hz < std::min(wanted.hz, Governor::kLowestHz)) {
      return Refuse(absl::StrCat("your attachments were granted all of your ", config.users.max_hz,
                                 " Hz (max_hz under [users]); end one with stepscope detach"));
    }
    if (left_hz < most_hz) {
      most_hz = left_hz;
      key = "max_hz under [users], less your other attachments";
    }
  }
  if (wanted.hz <= most_hz) return Grant{wanted.hz};
  return Grant{static_cast<uint32_t>(most_hz),
               {{.code = Notice::Code::kRateCapped,
                 .subject = absl::StrCat(wanted.hz),
                 .detail = key,
                 .count = most_hz}}};
}

std::optional<size_t> ChooseToEnd(const Config& config, std::span<const Holding> holdings,
                                  int64_t shared_bytes) {
  std::map<std::pair<uint32_t, bool>, int64_t> by_owner;
  const auto sum_of = [&](const Holding& holding) -> int64_t& {
    return by_owner[{holding.owner.uid, holding.by_rule}];
  };
  int64_t bytes = shared_bytes;
  for (const Holding& holding : holdings) {
    bytes += holding.memory_bytes;
    sum_of(holding) += holding.memory_bytes;
  }
  if (holdings.empty() || bytes <= config.daemon.memory) return std::nullopt;
  const auto weight = [&](const Holding& holding) {
    return std::pair(sum_of(holding), holding.memory_bytes);
  };
  return std::ranges::max_element(holdings, {}, weight) - holdings.begin();
}

}  // namespace stepscope
