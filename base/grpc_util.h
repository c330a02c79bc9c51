#ifndef STEPSCOPE_BASE_GRPC_UTIL_H_
#define STEPSCOPE_BASE_GRPC_UTIL_H_

#include <grpc/support/log.h>
#include <grpcpp/support/status.h>

#include <cstdlib>
#include <string>

#include "absl/status/status.h"
#include "base/text.h"

namespace stepscope {

// Abseil's codes are gRPC's. A message travels in a header, which may not be long.
inline grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), ValidUtf8(status.message(), 2048)};
}

// gRPC would add a screenful to each error that the program explains itself.
inline void QuietGrpc() {
  if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
}

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_GRPC_UTIL_H_
