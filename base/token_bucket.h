#ifndef STEPSCOPE_BASE_TOKEN_BUCKET_H_
#define STEPSCOPE_BASE_TOKEN_BUCKET_H_

#include <algorithm>
#include <cstdint>

namespace stepscope {

// Holds work to a rate, after a burst. The last piece of work may overdraw it, so a caller need not
// know the cost beforehand.
class TokenBucket {
 public:
  TokenBucket(int64_t burst, int64_t ns_per_token) : burst_(burst), ns_per_token_(ns_per_token) {}

  bool IsEmpty(int64_t now_ns) const { return full_ns_ > now_ns + burst_ * ns_per_token_; }
  // Takes nothing if it is empty.
  bool Take(int64_t tokens, int64_t now_ns) {
    if (IsEmpty(now_ns)) return false;
    full_ns_ = std::max(full_ns_, now_ns) + tokens * ns_per_token_;
    return true;
  }
  // Adds tokens beyond those that time brings, up to the burst.
  void Give(int64_t tokens) { full_ns_ -= tokens * ns_per_token_; }

 private:
  int64_t burst_;
  int64_t ns_per_token_;
  int64_t full_ns_ = 0;  // When it will be full again.
};

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_TOKEN_BUCKET_H_
