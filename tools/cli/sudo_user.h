#ifndef STEPSCOPE_TOOLS_CLI_SUDO_USER_H_
#define STEPSCOPE_TOOLS_CLI_SUDO_USER_H_

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <optional>

#include "absl/strings/numbers.h"

namespace stepscope {

struct SudoUser {
  // The person behind a command that runs as root through sudo.
  static std::optional<SudoUser> Get() {
    const char* uid = std::getenv("SUDO_UID");
    const char* gid = std::getenv("SUDO_GID");
    SudoUser user;
    const bool is_known = geteuid() == 0 && uid != nullptr && gid != nullptr &&
                          absl::SimpleAtoi(uid, &user.uid) && absl::SimpleAtoi(gid, &user.gid);
    return is_known ? std::optional(user) : std::nullopt;
  }

  uint32_t uid = 0;
  uint32_t gid = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_SUDO_USER_H_
