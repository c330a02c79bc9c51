#ifndef STEPSCOPE_DAEMON_DUMP_REQUEST_H_
#define STEPSCOPE_DAEMON_DUMP_REQUEST_H_

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "base/redaction.h"
#include "collector/access/rights.h"
#include "collector/process/procfs.h"
#include "proto/dump.pb.h"

namespace stepscope {

struct DumpOrder {
  Rights rights;
  int32_t caller_pid = 0;
  Redaction redaction;
  std::function<int64_t()> spare_bytes = [] { return INT64_MAX; };
};

// Reads the stacks of a process's tree, and groups those that are alike.
absl::StatusOr<v1::Dump> MakeDump(const ProcessHandle& target, const DumpOrder& order);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_DUMP_REQUEST_H_
