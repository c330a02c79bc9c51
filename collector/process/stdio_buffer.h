#ifndef STEPSCOPE_COLLECTOR_PROCESS_STDIO_BUFFER_H_
#define STEPSCOPE_COLLECTOR_PROCESS_STDIO_BUFFER_H_

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <span>

#include "collector/process/remote_memory.h"
#include "collector/process/target_process.h"

namespace stepscope {

// What a process has written to a file with glibc's stdio, and not flushed yet.
class StdioBuffer {
 public:
  // Nothing unless the process has a stream for the file.
  static std::optional<StdioBuffer> Find(const TargetProcess& process, const struct stat& file);

  // Looks at the stream again, and returns how many bytes wait in it.
  uint64_t Refresh();
  bool Read(uint64_t offset, std::span<char> out) {
    return memory_.Read(start_ + offset, out.data(), out.size());
  }

 private:
  StdioBuffer(ProgramMemory memory, uint64_t stream)
      : memory_(std::move(memory)), stream_(stream) {}

  ProgramMemory memory_;
  uint64_t stream_;
  uint64_t start_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_STDIO_BUFFER_H_
