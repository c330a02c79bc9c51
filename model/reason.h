#ifndef STEPSCOPE_MODEL_REASON_H_
#define STEPSCOPE_MODEL_REASON_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace stepscope {

// Why time passes on a thread. In the order of stepscope.v1.Reason, which describes them.
enum class Reason : uint8_t {
  kCpu,
  kRunQueue,
  kThrottled,
  kDisk,
  kSleep,
  kLock,
  kPipe,
  kSocket,
  kChild,
  kGil,
  kGarbageCollection,
  kDevice,
  kSpin,
  kOtherWait,
  kAwait,
  kBehindTask,
  kPageFault,
  kReclaim,
  kCompaction,
  kSwap,
};
inline constexpr size_t kReasonCount = static_cast<size_t>(Reason::kSwap) + 1;

// Where in a GPU's driver a stack is. All but the last are in the order of stepscope.v1.DeviceCall.
enum class DeviceCall : uint8_t { kNone, kSynchronize, kCopy, kOther, kDriversThread };

// What a wait is on. The fields are those of stepscope.v1.Wait.
struct WaitTarget {
  std::string name;
  bool writing = false;
  bool for_clients = false;
  bool private_lock = false;
  bool timed = false;
  std::vector<int32_t> holders;
};

}  // namespace stepscope

#endif  // STEPSCOPE_MODEL_REASON_H_
