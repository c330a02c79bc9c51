#include "collector/reasons/listeners.h"

#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "collector/arch/registers.h"
#include "collector/process/remote_memory.h"

namespace stepscope {
namespace {

// A server opens its listeners before its connections, so they have low numbers.
constexpr size_t kMostWaitedFiles = 64;
constexpr size_t kMostRows = 20'000;
constexpr size_t kMostListeningPlaces = 8;
// A server may wait a few times before it listens. The pause doubles with each look in vain.
constexpr int64_t kFirstListenerPauseNs = 20 * kMillisecond;
constexpr int64_t kLongestListenerPauseNs = 10 * kSecond;

std::vector<std::string> ColumnsOf(const std::string& row) {
  return absl::StrSplit(row, absl::ByAnyChar(" \t"), absl::SkipEmpty());
}

std::vector<int> FilesOfEpoll(int32_t tid, uint64_t epoll) {
  std::ifstream info(absl::StrCat("/proc/", tid, "/fdinfo/", epoll));
  std::vector<int> files;
  for (std::string row; files.size() < kMostRows && std::getline(info, row);) {
    const std::vector<std::string> columns = ColumnsOf(row);
    if (int file = 0;
        columns.size() > 1 && columns[0] == "tfd:" && absl::SimpleAtoi(columns[1], &file))
      files.push_back(file);
  }
  return files;
}

std::vector<int> WaitedFiles(const stack_record& wait, const StackCopy& stack) {
  const uint64_t call = wait.registers[REGISTER_SYSCALL];
  const uint64_t first = wait.registers[kWordsOfSyscallArguments[0]];
  const uint64_t second = wait.registers[kWordsOfSyscallArguments[1]];
  const auto word = [&](uint64_t address) {
    uint64_t value = 0;
    return stack.Read(address, &value) ? value : RemoteMemory(wait.header.tid).Word(address);
  };
  if (IsEpollWait(static_cast<int32_t>(call))) return FilesOfEpoll(wait.header.tid, first);
  std::vector<int> files;
  if (SYSCALL_POLLS(call)) {
    for (uint64_t index = 0; index < std::min(second, kMostWaitedFiles); ++index)
      files.push_back(static_cast<int>(word(first + index * sizeof(pollfd))));
  } else {
    const uint64_t readable = word(second);
    for (uint64_t file = 0; file < std::min(first, kMostWaitedFiles); ++file) {
      if ((readable >> file & 1) != 0) files.push_back(static_cast<int>(file));
    }
  }
  return files;
}

struct SocketTable {
  const char* name;
  size_t state_column;
  const char* listening;
  size_t inode_column;
  bool has_listeners_first;
};

bool ListsAsListening(int32_t tid, const SocketTable& table,
                      const std::vector<std::string>& files) {
  std::ifstream rows(absl::StrCat("/proc/", tid, "/net/", table.name));
  std::string row;
  std::getline(rows, row);
  for (size_t count = 0; count < kMostRows && std::getline(rows, row); ++count) {
    const std::vector<std::string> columns = ColumnsOf(row);
    if (columns.size() <= table.inode_column || columns[table.state_column] != table.listening) {
      if (table.has_listeners_first) return false;
    } else if (std::ranges::count(files,
                                  absl::StrCat("socket:[", columns[table.inode_column], "]")) > 0) {
      return true;
    }
  }
  return false;
}

std::string NameOfDescriptor(int32_t tid, uint64_t file) {
  std::error_code ignored;
  return std::filesystem::read_symlink(absl::StrCat("/proc/", tid, "/fd/", file), ignored);
}

bool HasListener(int32_t tid, std::vector<int> files) {
  std::ranges::sort(files);
  files.resize(std::min(files.size(), kMostWaitedFiles));
  std::vector<std::string> sockets;
  for (const int file : files) {
    std::string name = NameOfDescriptor(tid, file);
    if (name.starts_with("socket:")) sockets.push_back(std::move(name));
  }
  constexpr SocketTable kTables[] = {
      {"tcp", 3, "0A", 9, true}, {"tcp6", 3, "0A", 9, true}, {"unix", 3, "00010000", 6, false}};
  return !sockets.empty() && std::ranges::any_of(kTables, [&](const SocketTable& table) {
    return ListsAsListening(tid, table, sockets);
  });
}

}  // namespace

bool IsEpollWait(int32_t syscall) {
  return syscall == SYS_epoll_wait || syscall == SYS_epoll_pwait || syscall == SYS_epoll_pwait2;
}

bool IsAccept(int32_t syscall) { return syscall == SYS_accept || syscall == SYS_accept4; }

bool PollsForClients(int32_t tid) {
  std::vector<int> files;
  for (uint64_t file = 0; file < kMostWaitedFiles; ++file) {
    if (NameOfDescriptor(tid, file) == "anon_inode:[eventpoll]")
      std::ranges::copy(FilesOfEpoll(tid, file), std::back_inserter(files));
  }
  return HasListener(tid, std::move(files));
}

bool ListenerWaits::IsOne(const stack_record& wait, const StackCopy& stack, Thread& thread) {
  if ((wait.flags & STACK_HAS_REGISTERS) == 0 || wait.state != STATE_SLEEPING) return false;
  const uint64_t call = wait.registers[REGISTER_SYSCALL];
  if (IsAccept(static_cast<int32_t>(call))) return true;
  if (!IsEpollWait(static_cast<int32_t>(call)) && !SYSCALL_POLLS(call) && call != SYS_select &&
      call != SYS_pselect6) {
    return false;
  }
  const uint64_t place = wait.registers[REGISTER_SP] + call;
  if (std::ranges::count(thread.places, place) > 0) return true;
  const auto now_ns = static_cast<int64_t>(wait.header.time_ns);
  if (now_ns < thread.next_look_ns || thread.places.size() >= kMostListeningPlaces ||
      looks_.IsEmpty(now_ns))
    return false;
  const int64_t cpu_before_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  const bool listens = HasListener(wait.header.tid, WaitedFiles(wait, stack));
  looks_.Take((ReadClock(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns) / kMicrosecond, now_ns);
  if (listens) {
    thread.places.push_back(place);
  } else {
    thread.pause_ns =
        std::clamp(2 * thread.pause_ns, kFirstListenerPauseNs, kLongestListenerPauseNs);
    thread.next_look_ns = now_ns + thread.pause_ns;
  }
  return listens;
}

}  // namespace stepscope
