#ifndef STEPSCOPE_STEPS_NAMED_INVITATIONS_H_
#define STEPSCOPE_STEPS_NAMED_INVITATIONS_H_

#include <sys/types.h>

#include <cstdint>
#include <map>

#include "base/file.h"
#include "collector/process/target_process.h"

namespace stepscope {

// Tells processes that their marks are wanted, without writing to their memory: it holds a read
// lock on the file of their PID namespace, on the byte of their number there. That file is the one
// that a process and a profiler outside its container can both open, and the locks go with the
// profiler however it ends.
class Invitations {
 public:
  // Does nothing for a process that has ended or has one.
  void Invite(const TargetProcess& process);
  void Withdraw(int32_t pid);

 private:
  struct Namespace {
    UniqueFd file;
    size_t guests = 0;
  };
  struct Guest {
    ino_t space = 0;
    int32_t inner_pid = 0;
  };

  std::map<ino_t, Namespace> spaces_;
  std::map<int32_t, Guest> guests_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NAMED_INVITATIONS_H_
