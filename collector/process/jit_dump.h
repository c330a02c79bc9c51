#ifndef STEPSCOPE_COLLECTOR_PROCESS_JIT_DUMP_H_
#define STEPSCOPE_COLLECTOR_PROCESS_JIT_DUMP_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"

namespace stepscope {

// Reads the file jit-PID.dump, in which a JIT compiler describes its code for perf, as it grows.
class JitDump {
 public:
  struct Code {
    uint64_t start = 0;
    uint64_t size = 0;
    std::string name;         // Empty if it has been moved,
    uint64_t moved_from = 0;  // from here.
  };

  // The compiler maps the file as executable, so that profilers see it among the mappings.
  static bool IsOne(absl::string_view path);

  explicit JitDump(UniqueFd file) : file_(std::move(file)) {}

  // A bounded number of the records since the last call.
  std::vector<Code> ReadMore();

 private:
  UniqueFd file_;
  uint64_t offset_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_JIT_DUMP_H_
