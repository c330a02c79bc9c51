#ifndef STEPSCOPE_ORCHESTRATOR_API_ACCESS_H_
#define STEPSCOPE_ORCHESTRATOR_API_ACCESS_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"

namespace stepscope {

enum class Right : uint8_t { kWrite = 1, kRead = 2, kAttach = 4 };

// What a transport knows of a caller.
struct Credentials {
  std::string authorization;     // The header.
  std::optional<uint32_t> user;  // Of a socket on this host.
};

struct Permit {
  std::string name;  // The token's, if there is one.
  // If it is set, the right covers only the runs that this user has made on this host.
  std::optional<uint32_t> only_user;
};

// Who may do what. Thread-safe.
class Access {
 public:
  // Who gets in while there are no tokens.
  enum class Callers : uint8_t {
    kLocalUsers,  // Each may do what the daemon would let them.
    kCertified,   // They have a client certificate. They may not attach, since every node has one.
    kAnyone,
  };

  // `readers` are local users who may read all runs.
  explicit Access(Callers callers, std::set<uint32_t> readers = {})
      : callers_(callers), readers_(std::move(readers)) {}

  // Lines of "NAME RIGHTS TOKEN". From then on a token is required. After an error, which names the
  // line, the tokens are as they were.
  absl::Status SetTokens(absl::string_view text);
  bool goes_by_local_user() const;

  absl::StatusOr<Permit> Check(const Credentials& caller, Right right) const;

 private:
  struct Token {
    std::string name;
    int rights = 0;
  };

  absl::StatusOr<Permit> CheckLocalUser(std::optional<uint32_t> user, Right right) const;

  const Callers callers_;
  const std::set<uint32_t> readers_;
  mutable std::mutex mutex_;
  // By SHA-256, so that the time a search takes says nothing about a token.
  std::map<std::string, Token> tokens_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_API_ACCESS_H_
