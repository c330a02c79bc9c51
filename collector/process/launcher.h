#ifndef STEPSCOPE_COLLECTOR_PROCESS_LAUNCHER_H_
#define STEPSCOPE_COLLECTOR_PROCESS_LAUNCHER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace stepscope {

// What torchrun, MPI or Slurm has told a process in its environment. Launchers nest, as when one
// Slurm task starts many of torchrun's ranks, and then the innermost counts.
struct JobMembership {
  static JobMembership In(std::span<const std::string> environment);
  static JobMembership Of(int pid);

  std::string job;  // Valid UTF-8 of at most 256 bytes, or empty.
  std::optional<int32_t> rank;
  uint32_t world_size = 0;  // Zero if unknown.
  // How far out the launcher that gave the rank is, from 0 for torchrun.
  int launcher_level = 0;
  // It has only LOCAL_RANK, as when Lightning's first process starts the others and is rank 0.
  bool is_started_by_rank = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_LAUNCHER_H_
