#include "collector/process/remote_memory.h"

#include <sys/uio.h>

#include <cstring>

namespace stepscope {

bool RemoteMemory::Read(uint64_t address, void* out, size_t size) {
  const iovec to{out, size};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the target.
  const iovec from{reinterpret_cast<void*>(address), size};
  return process_vm_readv(tid_, &to, 1, &from, 1, 0) == static_cast<ssize_t>(size);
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
