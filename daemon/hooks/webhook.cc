#include "daemon/hooks/webhook.h"

#include <unistd.h>

#include <iostream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/http_post.h"

namespace stepscope {

std::string WebhookInput(absl::string_view url, absl::string_view token, absl::string_view json) {
  return absl::StrCat(url, "\n", token, "\n", json);
}

int PostWebhookMain() {
  const std::vector<std::string> parts =
      absl::StrSplit(ReadAll(STDIN_FILENO).value_or(""), absl::MaxSplits('\n', 2));
  if (parts.size() != 3 || !parts[0].starts_with("http")) return 2;
  const std::string& url = parts[0];
  const size_t path = std::min(url.find_first_of("/?", std::size("https://") - 1), url.size());
  // The daemon kills this process at the hook's timeout.
  HttpPost post{.url = url, .headers = {{"Content-Type", "application/json"}}};
  if (!parts[1].empty()) post.headers["Authorization"] = "Bearer " + parts[1];
  const absl::StatusOr<HttpPost::Reply> reply = post.Send(parts[2]);
  if (reply.ok() && reply->status / 100 == 2) return 0;
  std::cerr << url.substr(0, path)
            << (reply.ok() ? absl::StrCat(" answered ", reply->status)
                           : absl::StrCat(" cannot be reached (", reply.status().message(), ")"))
            << "; check the hook's url and the server";
  return 1;
}

}  // namespace stepscope
