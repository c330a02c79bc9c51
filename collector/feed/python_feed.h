#ifndef STEPSCOPE_COLLECTOR_FEED_PYTHON_FEED_H_
#define STEPSCOPE_COLLECTOR_FEED_PYTHON_FEED_H_

#include <cstdint>
#include <optional>

#include "collector/bpf/python_records.h"

namespace stepscope {

// Whatever reads the Python frames of threads.
class PythonFeed {
 public:
  virtual ~PythonFeed() = default;

  // A word that stands for an interpreter. Nothing if too many are known already.
  virtual std::optional<uint64_t> DescribePython(uint64_t runtime, const python_layout& layout) = 0;
  // Has a thread's Python frames read, and those of threads that it starts. Zero stops that.
  virtual void ReadPythonOf(uint32_t slot, int32_t tid, uint64_t description) = 0;
  // Zero if the slot no longer holds that thread.
  virtual uint64_t ThreadPointerOf(uint32_t slot, int32_t tid) = 0;

  // Has these read with each of a thread's Python stacks, in place of any earlier ones.
  virtual void ReadCountersOf(int32_t tid, const counter_paths& paths) = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_FEED_PYTHON_FEED_H_
