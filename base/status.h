#ifndef STEPSCOPE_BASE_STATUS_H_
#define STEPSCOPE_BASE_STATUS_H_

#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression)                                                        \
  do {                                                                                     \
    if (absl::Status macro_status = (expression); !macro_status.ok()) return macro_status; \
  } while (false)

#define STEPSCOPE_JOIN_INNER(a, b) a##b
#define STEPSCOPE_JOIN(a, b) STEPSCOPE_JOIN_INNER(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, expression)                                                      \
  auto STEPSCOPE_JOIN(result_, __LINE__) = (expression);                                          \
  if (!STEPSCOPE_JOIN(result_, __LINE__).ok()) return STEPSCOPE_JOIN(result_, __LINE__).status(); \
  target = *std::move(STEPSCOPE_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace stepscope {

// "WHAT: strerror(errno)", with the status code that matches errno.
template <typename... Parts>
absl::Status ErrnoError(const Parts&... what) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat(what...));
}

// The same status, with what the user can do about it.
inline absl::Status WithRemedy(const absl::Status& status, absl::string_view remedy) {
  return {status.code(), absl::StrCat(status.message(), "; ", remedy)};
}

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_STATUS_H_
