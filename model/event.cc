#include "model/event.h"
#include "absl/strings/str_cat.h"

namespace stepscope {

std::string ThreadEnd::failure() const {
  if (cause != ThreadEndCause::kExit || wait_status == 0) return "";
  if (killed_for_memory) return "killed for lack of memory";
  return signal() != 0 ? absl::StrCat("killed by signal ", signal())
                       : absl::StrCat("exit status ", exit_status());
}

Reason Sample::reason() const {
  const Reason work = stack->memory_work.value_or(Reason::kCpu);
  if (work != Reason::kCpu && work != Reason::kPageFault) return work;
  if (state == ThreadState::kRunning || state == ThreadState::kPreempted) {
    if (awaits_device) return Reason::kDevice;
    if (stack->awaits_disk) return Reason::kDisk;
    if (work == Reason::kCpu && (stack->spins || yields)) return Reason::kSpin;
    return activity.collecting_garbage ? Reason::kGarbageCollection : work;
  }
  if (activity.waiting_for_gil) return Reason::kGil;
  if (state == ThreadState::kDisk) return Reason::kDisk;
  if (stack->device_call == DeviceCall::kDriversThread) return Reason::kOtherWait;
  return awaits_device ? Reason::kDevice : blocked_on;
}

Reason Sample::queue_reason() const {
  if (throttled) return Reason::kThrottled;
  // A thread that spins has nothing to do with a CPU.
  const Reason doing = reason();
  const bool only_waits =
      state == ThreadState::kPreempted && (doing == Reason::kSpin || doing == Reason::kDevice);
  return only_waits ? doing : Reason::kRunQueue;
}

}  // namespace stepscope
