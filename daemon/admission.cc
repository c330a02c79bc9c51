#include "daemon/admission.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "daemon/governor.h"

namespace stepscope {
namespace {

// Of the 32 that the BPF programs have room for, some are left for the operator.
constexpr int64_t kMaxOfAllUsers = 28;
// What an attachment to a small program takes.
constexpr int64_t kLeastBytes = 20'000'000;

absl::Status Refuse(const std::string& why) { return absl::ResourceExhaustedError(why); }

}  // namespace

absl::StatusOr<Grant> Admit(const Config& config, const Holding& wanted,
                            std::span<const Holding> others, int64_t memory_in_use) {
  if (memory_in_use + kLeastBytes > config.daemon.memory) {
    return Refuse(absl::StrCat(
        "the daemon has no room under its ceiling of ", FormatBytes(config.daemon.memory),
        "; end an attachment, or raise memory under [daemon] in its config"));
  }
  int64_t most_hz = config.budget.max_hz;
  std::string key = "max_hz under [budget]";
  if (!wanted.owner.everything) {
    if (!config.users.allow) {
      return absl::PermissionDeniedError(
          "no permission: this daemon attaches for root only; run stepscope as root (sudo)");
    }
    int64_t own = 0;
    int64_t of_users = 0;
    int64_t left_hz = config.users.max_hz;
    for (const Holding& other : others) {
      if (!other.owner.everything) ++of_users;
      if (!wanted.owner.Covers(other.owner)) continue;
      ++own;
      left_hz -= other.hz;
    }
    if (own >= config.users.max_attachments) {
      return Refuse(absl::StrCat(
          "you have ", Plural(own, "attachment"),
          ", which is the most (max_attachments under [users]); end one with stepscope detach"));
    }
    if (of_users >= kMaxOfAllUsers)
      return Refuse(
          "the daemon has all the attachments that it can hold for users; try again later");
    if (own > 0 && left_hz < std::min(wanted.hz, Governor::kLowestHz)) {
      return Refuse(absl::StrCat("your attachments take all of your ", config.users.max_hz,
                                 " Hz (max_hz under [users]); end one with stepscope detach"));
    }
    if (left_hz < most_hz) {
      most_hz = left_hz;
      key = "max_hz under [users], less your other attachments";
    }
  }
  if (wanted.hz <= most_hz) return Grant{wanted.hz};
  return Grant{static_cast<uint32_t>(most_hz),
               {absl::StrCat("Sampling at ", most_hz, " Hz and not ", wanted.hz,
                             ", which is the daemon's cap (", key, ").")}};
}

}  // namespace stepscope
