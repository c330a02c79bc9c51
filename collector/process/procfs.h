#ifndef STEPSCOPE_COLLECTOR_PROCESS_PROCFS_H_
#define STEPSCOPE_COLLECTOR_PROCESS_PROCFS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace stepscope {

// A range of executable memory.
struct MappedRange {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  uint64_t device = 0;
  uint64_t inode = 0;  // Zero for anonymous memory.
  std::string path;
};

// The executable ranges in the text of /proc/PID/maps.
std::vector<MappedRange> ParseMaps(absl::string_view text);
// Takes a live thread: once the main thread has exited, the process's own entry is empty.
std::vector<MappedRange> ReadMaps(int tid);

// The strings of a file such as /proc/PID/cmdline or environ. Empty if it cannot be read.
std::vector<std::string> ReadProcStrings(int pid, absl::string_view file);

// A process, held so that its number cannot come to mean another.
class ProcessHandle {
 public:
  static absl::StatusOr<ProcessHandle> Open(int pid);
  // Takes a pidfd from another process, whose PID namespace may differ from this one's.
  static absl::StatusOr<ProcessHandle> Adopt(UniqueFd pidfd);

  int pid() const { return pid_; }
  // Readable once all of the process's threads have exited.
  int fd() const { return fd_.get(); }
  bool exited() const { return WaitReadable(fd_.get(), 0); }
  bool is_kernel_thread() const;

 private:
  ProcessHandle(UniqueFd fd, int pid) : fd_(std::move(fd)), pid_(pid) {}

  UniqueFd fd_;
  int pid_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_PROCFS_H_
