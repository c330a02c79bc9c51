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

namespace stepscope {
namespace {

// A server opens its listeners before its connections, so they have low numbers.
constexpr size_t kMostWaitedFiles = 64;
constexpr size_t kMostRows = 20'000;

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

std::vector<int> WaitedFiles(const stack_record& wait, Memory& stack, Memory& memory) {
  const uint64_t call = wait.registers[REGISTER_SYSCALL];
  const uint64_t first = wait.registers[kWordsOfSyscallArguments[0]];
  const uint64_t second = wait.registers[kWordsOfSyscallArguments[1]];
  const auto word = [&](uint64_t address) {
    uint64_t value = 0;
    return stack.Read(address, &value, sizeof value) ? value : memory.Word(address);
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

}  // namespace

bool IsEpollWait(int32_t syscall) {
  return syscall == SYS_epoll_wait || syscall == SYS_epoll_pwait || syscall == SYS_epoll_pwait2;
}

bool CanWaitForClients(int32_t syscall) {
  return IsEpollWait(syscall) || SYSCALL_POLLS(syscall) || syscall == SYS_select ||
         syscall == SYS_pselect6 || syscall == SYS_accept || syscall == SYS_accept4;
}

bool WaitsForClients(const stack_record& wait, Memory& stack, Memory& memory) {
  const uint64_t call = wait.registers[REGISTER_SYSCALL];
  if (call == SYS_accept || call == SYS_accept4) return true;
  std::vector<int> files = WaitedFiles(wait, stack, memory);
  std::ranges::sort(files);
  files.resize(std::min(files.size(), kMostWaitedFiles));
  std::vector<std::string> sockets;
  for (const int file : files) {
    std::error_code ignored;
    std::string name = std::filesystem::read_symlink(
        absl::StrCat("/proc/", wait.header.tid, "/fd/", file), ignored);
    if (name.starts_with("socket:")) sockets.push_back(std::move(name));
  }
  constexpr SocketTable kTables[] = {
      {"tcp", 3, "0A", 9, true}, {"tcp6", 3, "0A", 9, true}, {"unix", 3, "00010000", 6, false}};
  return !sockets.empty() && std::ranges::any_of(kTables, [&](const SocketTable& table) {
    return ListsAsListening(wait.header.tid, table, sockets);
  });
}

}  // namespace stepscope
