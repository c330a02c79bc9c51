#ifndef STEPSCOPE_ORCHESTRATOR_API_ACCESS_H_
#define STEPSCOPE_ORCHESTRATOR_API_ACCESS_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"

namespace stepscope {

enum class Right : uint8_t { kWrite = 1, kRead = 2, kAttach = 4 };

// Who may do what. Thread-safe.
class Access {
 public:
  // Without tokens, whoever gets through may do anything; but where that takes a client
  // certificate, not attach, since every node has one.
  explicit Access(bool mutual_tls) : mutual_tls_(mutual_tls) {}

  // Lines of "NAME RIGHTS TOKEN". From then on a token is required. After an error, which names the
  // line, the tokens are as they were.
  absl::Status SetTokens(absl::string_view text);
  bool authenticates() const;

  // Takes the header "Authorization", and returns the token's name.
  absl::StatusOr<std::string> Check(absl::string_view authorization, Right right) const;

 private:
  struct Token {
    std::string name;
    int rights = 0;
  };

  const bool mutual_tls_;
  mutable std::mutex mutex_;
  // By SHA-256, so that the time a search takes says nothing about a token.
  std::map<std::string, Token> tokens_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_API_ACCESS_H_
