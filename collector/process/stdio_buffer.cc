#include "collector/process/stdio_buffer.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include <cstdio>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "collector/elf/symbol_lookup.h"

namespace stepscope {
namespace {

// The newest stream comes first, and a server may have opened many since.
constexpr int kStreamsSearched = 1024;

uint64_t AddressOfStreamList(const TargetProcess& process) {
  static constexpr absl::string_view kList[] = {"_IO_list_all"};
  for (const CodeRegion& region : process.space.regions()) {
    if (region.IsGenerated()) continue;
    const absl::string_view name = BaseName(region.module->path());
    if (!absl::StartsWith(name, "libc.so") && !absl::StartsWith(name, "libc-")) continue;
    for (const auto& [found, symbol] :
         LookUpSymbols(*region.module->file(), ".dynsym", kList, 1 << 20))
      return region.bias + symbol.st_value;
  }
  return 0;
}

}  // namespace

// The layout of FILE is part of glibc's ABI, so ours is the target's.
std::optional<StdioBuffer> StdioBuffer::Find(const TargetProcess& process,
                                             const struct stat& file) {
  ProgramMemory memory(process.LiveThread(), *process.rights);
  uint64_t address = memory.Word(AddressOfStreamList(process));
  _IO_FILE stream{};  // NOLINT(misc-non-copyable-objects): it is only read.
  for (int count = 0; count < kStreamsSearched && memory.Read(address, &stream, sizeof stream);
       ++count) {
    const std::string link = absl::StrCat("/proc/", process.LiveThread(), "/fd/", stream._fileno);
    // Another stream may be on a file system that does not answer.
    struct statx status{};
    if (statx(AT_FDCWD, link.c_str(), AT_STATX_DONT_SYNC, STATX_INO, &status) == 0 &&
        makedev(status.stx_dev_major, status.stx_dev_minor) == file.st_dev &&
        status.stx_ino == file.st_ino) {
      return StdioBuffer(std::move(memory), address);
    }
    address = reinterpret_cast<uint64_t>(stream._chain);
  }
  return std::nullopt;
}

uint64_t StdioBuffer::Refresh() {
  start_ = memory_.Word(stream_ + offsetof(_IO_FILE, _IO_write_base));
  const uint64_t end = memory_.Word(stream_ + offsetof(_IO_FILE, _IO_write_ptr));
  return start_ != 0 && end > start_ ? end - start_ : 0;
}

}  // namespace stepscope
