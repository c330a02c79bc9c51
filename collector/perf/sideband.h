#ifndef STEPSCOPE_COLLECTOR_PERF_SIDEBAND_H_
#define STEPSCOPE_COLLECTOR_PERF_SIDEBAND_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "collector/process/procfs.h"

namespace stepscope {

// A change in a process that only perf reports; BPF has no stable hook for it.
struct SidebandRecord {
  enum class Kind : uint8_t {
    kMapping,  // Of executable memory.
    kExec,     // The old program's memory is gone. The new one's mappings follow.
    kRename,
    kLost,
  };
  Kind kind = Kind::kMapping;
  int64_t time_ns = 0;
  int32_t pid = 0;
  int32_t tid = 0;
  MappedRange mapping;
  std::string name;
  uint64_t lost = 0;
};

// Parses one perf record. Nothing for other kinds, and for one that is too short.
std::optional<SidebandRecord> ParseSidebandRecord(std::span<const uint8_t> record);

// Parses the records between two positions of a perf ring, and appends them to `out`.
void ReadPerfRing(std::span<const uint8_t> ring, uint64_t tail, uint64_t head,
                  std::vector<SidebandRecord>* out);

// A perf ring on each CPU. It reports on the whole host; the caller keeps its own processes.
class Sideband {
 public:
  // With `wake_at_once`, descriptors() signal each record; otherwise only a ring that is filling.
  static absl::StatusOr<Sideband> Open(bool wake_at_once);

  // In order for each CPU only.
  std::vector<SidebandRecord> Drain();
  std::vector<int> descriptors() const;

 private:
  struct Ring {
    UniqueFd event;
    SharedMapping memory;
  };
  std::vector<Ring> rings_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PERF_SIDEBAND_H_
