#ifndef STEPSCOPE_COLLECTOR_PROCESS_REMOTE_MEMORY_H_
#define STEPSCOPE_COLLECTOR_PROCESS_REMOTE_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/file.h"
#include "collector/access/rights.h"

namespace stepscope {

// Another process's memory, read without stopping it.
class Memory {
 public:
  virtual ~Memory() = default;
  // False unless all of it could be read.
  virtual bool Read(uint64_t address, void* out, size_t size) = 0;

  // Zero if it cannot be read.
  uint64_t Word(uint64_t address) {
    uint64_t word = 0;
    return Read(address, &word, sizeof word) ? word : 0;
  }
};

// Reads whichever thread has the number now, so the caller must know that it is still the same.
class RemoteMemory final : public Memory {
 public:
  explicit RemoteMemory(int32_t tid) : tid_(tid) {}
  bool Read(uint64_t address, void* out, size_t size) override;
  // Stops at the first page that cannot be read.
  std::vector<uint8_t> ReadUpTo(uint64_t address, size_t size) const;

 private:
  int32_t tid_;
};

// The memory of the program that a thread runs now. After an exec or an exit every read fails, so
// none can reach a setuid program, or another process that has got the number.
class ProgramMemory final : public Memory {
 public:
  // Reads nothing unless `rights` may trace the thread.
  ProgramMemory(int32_t tid, const Rights& rights);
  bool Read(uint64_t address, void* out, size_t size) override {
    return ReadAt(file_.get(), address, out, size);
  }

 private:
  UniqueFd file_;
};

// Keeps recent blocks, for a burst of small reads that need not be up to date.
class CachedMemory final : public Memory {
 public:
  explicit CachedMemory(Memory* source) : source_(source) {}
  bool Read(uint64_t address, void* out, size_t size) override;

 private:
  static constexpr size_t kBlockBytes = 2048;
  static constexpr size_t kBlocks = 127;
  struct Block {
    uint64_t number = UINT64_MAX;
    std::vector<uint8_t> bytes;
  };

  Memory* source_;
  std::vector<Block> blocks_{kBlocks};
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_REMOTE_MEMORY_H_
