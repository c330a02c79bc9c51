#ifndef STEPSCOPE_ORCHESTRATOR_HTTP_ROUTES_H_
#define STEPSCOPE_ORCHESTRATOR_HTTP_ROUTES_H_

#include <string>

#include "absl/status/status.h"
#include "orchestrator/api/api.h"

namespace stepscope {

struct HttpRequest {
  std::string method;
  std::string target;  // The path and the query, still escaped.
  Credentials credentials;
  std::string body;
};

struct HttpReply {
  int status = 200;
  std::string content_type;
  std::string body;
  std::string file_name;  // Of a download.
};

// Everything about the HTTP API but its connections.
HttpReply Answer(Api& api, const HttpRequest& request);

HttpReply ErrorReply(int status, absl::string_view message);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_HTTP_ROUTES_H_
