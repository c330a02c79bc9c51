#ifndef STEPSCOPE_COLLECTOR_PROCESS_PROCFS_H_
#define STEPSCOPE_COLLECTOR_PROCESS_PROCFS_H_

#include <cstdint>
#include <optional>
#include <span>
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

// A variable's value among a process's "environ"; empty if it has none.
absl::string_view ValueIn(std::span<const std::string> environment, absl::string_view name);

// From /proc/PID/stat.
struct ProcStat {
  bool exiting() const;
  bool is_kernel_thread() const;

  std::string name;
  char state = 0;
  int32_t parent_pid = 0;
  uint32_t flags = 0;
  uint64_t start_ticks = 0;  // Since boot. With the PID, it names one process of a boot.
  int32_t wait_status = 0;
  uint64_t user_ticks = 0;
  uint64_t system_ticks = 0;
};
std::optional<ProcStat> ReadStat(int tid);

// /proc/PID/status, read once. It has no keys if the thread has ended.
class ProcStatus {
 public:
  explicit ProcStatus(int tid);

  // The decimal numbers on a key's line.
  std::vector<uint64_t> Numbers(absl::string_view key) const;
  // A hexadecimal one, or else zero.
  uint64_t Mask(absl::string_view key) const;

 private:
  absl::string_view Line(absl::string_view key) const;

  std::string text_;
};

std::vector<int> ListProcesses();
std::vector<int> ListThreads(int pid);
// A process and its descendants, parents first, without `except` and its own.
std::vector<int> ListProcessTree(int pid, int except);
// The parent, its parent and so on.
std::vector<int> ListAncestors(int pid);

// The number in a file under /proc/sys, such as "kernel/perf_event_paranoid".
std::optional<int64_t> ReadSysctl(absl::string_view name);
std::string BootId();

// A process, held so that its number cannot come to mean another.
class ProcessHandle {
 public:
  static absl::StatusOr<ProcessHandle> Open(int pid);
  // Takes a pidfd from another process, whose PID namespace may differ from this one's.
  static absl::StatusOr<ProcessHandle> Adopt(UniqueFd pidfd);

  ProcessHandle Duplicate() const { return {fd_.Duplicate(), pid_}; }

  int pid() const { return pid_; }
  // Readable once all of the process's threads have exited.
  int fd() const { return fd_.get(); }
  bool exited() const { return WaitReadable(fd_.get(), 0); }

 private:
  ProcessHandle(UniqueFd fd, int pid) : fd_(std::move(fd)), pid_(pid) {}

  UniqueFd fd_;
  int pid_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_PROCFS_H_
