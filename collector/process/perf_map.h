#ifndef STEPSCOPE_COLLECTOR_PROCESS_PERF_MAP_H_
#define STEPSCOPE_COLLECTOR_PROCESS_PERF_MAP_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/file.h"
#include "collector/process/jit_dump.h"
#include "collector/process/target_process.h"
#include "model/stack.h"

namespace stepscope {

// The names that a JIT compiler gives its code for perf: in /tmp/perf-PID.map, as lines of
// "START SIZE NAME", or in a jitdump. The map is read as it grows, and again if it is rewritten.
// Used by one thread.
class PerfMap {
 public:
  // Passes over the file that the process's former program wrote. Takes a monotonic time.
  static PerfMap AfterExec(int64_t time_ns);

  // Null if the map has no entry for the address.
  FramePtr FrameAt(const TargetProcess& process, uint64_t address, int64_t now_ns);

  // Reads a long jitdump now. FrameAt reads it in pieces, and names nothing meanwhile.
  void CatchUp(const TargetProcess& process, const std::function<bool()>& has_room);

  // Takes whole lines. A later entry replaces those that it overlaps.
  void AddLines(absl::string_view text);
  FramePtr Find(uint64_t address);

 private:
  struct Entry {
    uint64_t end = 0;
    std::string name;
    FramePtr frame;
  };

  bool IsBehind() const { return jit_dump_ && jit_dump_->is_behind(); }
  void Refresh(const TargetProcess& process);
  void RefreshJitDump(const TargetProcess& process);
  void Add(uint64_t start, uint64_t size, absl::string_view name);

  std::map<uint64_t, Entry> entries_;  // By start.
  std::optional<JitDump> jit_dump_;
  UniqueFd file_;
  uint64_t read_bytes_ = 0;
  std::string last_bytes_;  // Those before `read_bytes_`, by which a rewrite shows.
  int64_t refreshed_ns_ = INT64_MIN / 2;
  absl::Time stale_before_ = absl::InfinitePast();
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_PERF_MAP_H_
