#ifndef STEPSCOPE_COLLECTOR_PROCESS_JIT_DUMP_H_
#define STEPSCOPE_COLLECTOR_PROCESS_JIT_DUMP_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "collector/process/stdio_buffer.h"

namespace stepscope {

// Reads the file jit-PID.dump, in which a JIT compiler describes its code for perf, as it grows.
// V8 and CPython flush it only every 2 MB, and the hottest code comes last. So the records that
// still wait in the process are read too.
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

  JitDump(UniqueFd file, const TargetProcess& process);

  // A bounded number of the records since the last call.
  std::vector<Code> ReadMore();
  // Whether that call has left some. Code that has been read may have been replaced by then.
  bool is_behind() const { return is_behind_; }

 private:
  // Adds the whole records from `offset` to `end`, and returns where it has stopped.
  uint64_t ReadRecords(uint64_t offset, uint64_t end, std::vector<Code>* codes);
  bool ReadBytes(uint64_t offset, std::span<char> out);
  uint64_t FileSize() const;

  UniqueFd file_;
  std::optional<StdioBuffer> buffer_;
  bool is_behind_ = false;
  uint64_t flushed_bytes_ = 0;
  // A flush may have raced with a read of the buffer, so the file is read again when it has grown.
  uint64_t file_offset_ = 0;
  uint64_t buffered_offset_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_JIT_DUMP_H_
