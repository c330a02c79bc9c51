#ifndef STEPSCOPE_COLLECTOR_BEGUN_WAIT_H_
#define STEPSCOPE_COLLECTOR_BEGUN_WAIT_H_

#include <cstdint>
#include <optional>
#include <span>

#include "collector/bpf/records.h"

namespace stepscope {

// Makes up the end of one thread's wait, where the kernel has sent its beginning and then skipped
// the switch that ends it.
//
// The totals in the thread's next record tell. If that comes 10 ms later, with 1 ms more of CPU
// time and 8 ms more of blocked time, the wait was blocked for 8 ms and queued for 1 ms.
class BegunWait {
 public:
  // Takes each record of the thread. Returns the missed RECORD_WAIT, which belongs before it.
  std::optional<stack_record> OnRecord(std::span<const uint8_t> bytes);

 private:
  std::optional<record_header> begin_;
  uint8_t state_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_BEGUN_WAIT_H_
