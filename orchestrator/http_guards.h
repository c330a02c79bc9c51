#ifndef STEPSCOPE_ORCHESTRATOR_HTTP_GUARDS_H_
#define STEPSCOPE_ORCHESTRATOR_HTTP_GUARDS_H_

#include <functional>
#include <optional>
#include <string>

#include "orchestrator/http_routes.h"

namespace stepscope {

// The value of a request's header, or else an empty string.
using HeaderLookup = std::function<std::string(const char* name)>;

// Refuses, by its headers, a request that a page of another site may have sent, or whose body is
// not plain JSON of a stated size. Without `only_local_names`, a page could read the API by making
// its own name resolve to this host.
std::optional<HttpReply> RefusalByHeaders(const std::string& method, const HeaderLookup& header,
                                          bool only_local_names);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_HTTP_GUARDS_H_
