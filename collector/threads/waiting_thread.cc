#include "collector/threads/waiting_thread.h"

#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "collector/arch/registers.h"
#include "collector/process/procfs.h"
#include "collector/process/remote_memory.h"

namespace stepscope {
namespace {

// /proc/PID/syscall has the call and its six arguments, if it is in one, and then sp and pc.
bool ReadRegisters(const ThreadId& id, stack_record* record) {
  const std::string text =
      ReadFile(absl::StrCat("/proc/", id.pid, "/task/", id.tid, "/syscall")).value_or("");
  const std::vector<absl::string_view> words = absl::StrSplit(text, ' ');
  int64_t call = 0;
  if (words.size() < 3 || !absl::SimpleAtoi(words[0], &call)) return false;
  record->registers[REGISTER_SYSCALL] = call;
  for (size_t i = 0; i < kWordsOfSyscallArguments.size() && i + 3 < words.size(); ++i) {
    if (!absl::SimpleHexAtoi(words[i + 1], &record->registers[kWordsOfSyscallArguments[i]])) {
      return false;
    }
  }
  return absl::SimpleHexAtoi(words[words.size() - 2], &record->registers[REGISTER_SP]) &&
         absl::SimpleHexAtoi(words.back(), &record->registers[REGISTER_PC]) &&
         record->registers[REGISTER_SP] != 0;
}

}  // namespace

int32_t InnerTid(int32_t tid) {
  const std::vector<uint64_t> ids = ProcStatus(tid).Numbers("NSpid");
  return ids.empty() ? tid : static_cast<int32_t>(ids.back());
}

std::optional<Subscription::Snapshot> ReadWaitingThread(const ThreadId& thread) {
  Subscription::Snapshot snapshot{};
  stack_record& record = snapshot.record;
  if (!ReadRegisters(thread, &record)) return std::nullopt;
  record.stack_address = record.registers[REGISTER_SP];
  snapshot.stack = RemoteMemory(thread.tid).ReadUpTo(record.stack_address, MAX_STACK_BYTES);
  record.stack_bytes = snapshot.stack.size();
  record.flags = STACK_HAS_REGISTERS | (record.stack_bytes < MAX_STACK_BYTES ? STACK_WHOLE : 0);
  return snapshot;
}

}  // namespace stepscope
