#include "steps/native/thread_stack.h"

#include <fstream>
#include <sstream>
#include <string>

#include "absl/strings/str_cat.h"

namespace stepscope {
namespace {

// No thread has a smaller stack, so most never need their mappings read.
constexpr uint64_t kSmallestPthreadStack = 16 << 10;
// The kernel maps nothing else this close below the main stack.
constexpr uint64_t kMainStackGap = 128 << 20;

}  // namespace

// The C libraries keep a thread's control block at the top of its stack.
bool ThreadStack::Holds(const TargetProcess& process, int32_t tid, uint64_t thread_pointer,
                        uint64_t sp) {
  // A forked child goes on with the stack of the thread that has forked.
  const bool may_be_pthread = tid != process.pid || process.forked_from != 0;
  if (may_be_pthread && (thread_pointer == 0 || thread_pointer - sp < kSmallestPthreadStack))
    return true;
  if (!ranges_) {
    ranges_.emplace();
    std::ifstream maps(absl::StrCat("/proc/", tid, "/maps"));
    for (std::string row; std::getline(maps, row);) {
      uint64_t start = 0;
      uint64_t end = 0;
      char dash = 0;
      std::istringstream(row) >> std::hex >> start >> dash >> end;
      if (row.ends_with("[stack]")) ranges_->main_end = end;
      if (start <= thread_pointer && thread_pointer < end) ranges_->pthread_start = start;
    }
  }
  return ranges_->main_end == 0 || ranges_->main_end - sp < kMainStackGap ||
         (may_be_pthread && ranges_->pthread_start <= sp && sp < thread_pointer);
}

}  // namespace stepscope
