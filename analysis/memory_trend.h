#ifndef STEPSCOPE_ANALYSIS_MEMORY_TREND_H_
#define STEPSCOPE_ANALYSIS_MEMORY_TREND_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

namespace stepscope {

// The least memory that a process held between two times. Temporaries come and go above it.
struct MemoryFloor {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t bytes = 0;

  void Append(const MemoryFloor& later) {
    end_ns = later.end_ns;
    bytes = std::min(bytes, later.bytes);
  }
};

// A stretch in which the floor has kept rising.
struct MemoryTrend {
  MemoryFloor first;
  MemoryFloor last;

  double bytes_per_ns() const {
    return static_cast<double>(last.bytes - first.bytes) /
           static_cast<double>(last.start_ns - first.start_ns);
  }
};

// The growth that goes on at `to_ns`, if it has lasted for `shortest_ns`. The stretch is cut into
// quarters, and the least floor of each must be well above that of the one before:
//
//   300  340  380  420   grows
//   300  380  410  420   levels off, since the last rise is under half of their mean
//   300  300  420  420   has only jumped
//
// If the whole stretch shows none, its later parts are tried, for growth that has begun late.
std::optional<MemoryTrend> FindMemoryTrend(std::span<const MemoryFloor> floors, int64_t from_ns,
                                           int64_t to_ns, int64_t shortest_ns);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_MEMORY_TREND_H_
