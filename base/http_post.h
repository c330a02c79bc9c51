#ifndef STEPSCOPE_BASE_HTTP_POST_H_
#define STEPSCOPE_BASE_HTTP_POST_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace stepscope {

// An HTTP or HTTPS POST. It follows no redirect, and uses no proxy.
struct HttpPost {
  struct Reply {
    int status = 0;
    std::string body;  // Cut at some megabytes.
    int64_t retry_after_seconds = 0;
  };

  // The error says in a few words why no reply came, and never has the URL.
  absl::StatusOr<Reply> Send(absl::string_view body) const;

  std::string url;
  std::map<std::string, std::string> headers;
  std::string ca_file;     // Empty for the system's authorities.
  int64_t timeout_ms = 0;  // For the whole exchange. Zero for none.
};

// Turns "%20" into a space, and so on.
std::string PercentDecoded(absl::string_view text);

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_HTTP_POST_H_
