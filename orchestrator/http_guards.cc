#include "orchestrator/http_guards.h"

#include <arpa/inet.h>

#include "absl/strings/match.h"
#include "base/flags.h"

namespace stepscope {
namespace {

bool IsLocalName(const std::string& header) {
  const std::optional<HostPort> with_port = ParseHostPort(header);
  const std::string host =
      with_port ? with_port->host : ParseHostPort(header + ":80").value_or(HostPort()).host;
  in6_addr address{};
  return header.empty() || absl::EqualsIgnoreCase(host, "localhost") ||
         inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

// A browser's own verdict serves behind a proxy that changes the Host.
bool IsFromAnotherSite(const HeaderLookup& header) {
  const std::string origin = header("Origin");
  return !origin.empty() && !absl::EndsWithIgnoreCase(origin, "://" + header("Host")) &&
         header("Sec-Fetch-Site") != "same-origin";
}

}  // namespace

std::optional<HttpReply> RefusalByHeaders(const std::string& method, const HeaderLookup& header,
                                          bool only_local_names) {
  if (only_local_names && !IsLocalName(header("Host"))) {
    return ErrorReply(403,
                      "without authentication the orchestrator answers only as localhost or by "
                      "number; behind a proxy, give it --tokens or --allow-unauthenticated");
  }
  if (IsFromAnotherSite(header)) {
    return ErrorReply(403,
                      "the request's Origin is another site; a proxy must pass the Host header on");
  }
  const bool posts = method == "POST";
  // A web page can post other types to any address without asking.
  if (posts && !absl::StartsWithIgnoreCase(header("Content-Type"), "application/json"))
    return ErrorReply(415, "the body must be JSON; send Content-Type: application/json");
  if (!header("Transfer-Encoding").empty() || !header("Content-Encoding").empty() ||
      (posts && header("Content-Length").empty())) {
    return ErrorReply(411, "the body must be plain and of a known size; send Content-Length");
  }
  return std::nullopt;
}

}  // namespace stepscope
