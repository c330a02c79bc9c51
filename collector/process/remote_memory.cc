#include "collector/process/remote_memory.h"

#include <fcntl.h>
#include <sys/uio.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace stepscope {

bool RemoteMemory::Read(uint64_t address, void* out, size_t size) {
  const iovec to{out, size};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the target.
  const iovec from{reinterpret_cast<void*>(address), size};
  return process_vm_readv(tid_, &to, 1, &from, 1, 0) == static_cast<ssize_t>(size);
}

std::vector<uint8_t> RemoteMemory::ReadUpTo(uint64_t address, size_t size) const {
  std::vector<uint8_t> bytes(size);
  const iovec to{bytes.data(), size};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the target.
  const iovec from{reinterpret_cast<void*>(address), size};
  bytes.resize(std::max<ssize_t>(process_vm_readv(tid_, &to, 1, &from, 1, 0), 0));
  return bytes;
}

ProgramMemory::ProgramMemory(int32_t tid, const Rights& rights)
    : file_(open(absl::StrCat("/proc/", tid, "/mem").c_str(), O_RDONLY | O_CLOEXEC)) {
  if (!rights.MayTrace(tid)) file_.Reset();
}

bool CachedMemory::Read(uint64_t address, void* out, size_t size) {
  const uint64_t number = address / kBlockBytes;
  const size_t offset = address % kBlockBytes;
  if (number == 0) return false;
  if (size > kBlockBytes - offset) return source_->Read(address, out, size);
  Block& block = blocks_[number % kBlocks];
  if (block.number != number) {
    block.number = UINT64_MAX;
    block.bytes.resize(kBlockBytes);
    if (!source_->Read(address - offset, block.bytes.data(), kBlockBytes)) return false;
    block.number = number;
  }
  std::memcpy(out, &block.bytes[offset], size);
  return true;
}

}  // namespace stepscope
