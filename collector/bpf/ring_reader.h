#ifndef STEPSCOPE_COLLECTOR_BPF_RING_READER_H_
#define STEPSCOPE_COLLECTOR_BPF_RING_READER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace stepscope {

// Reads records in place from a BPF ring buffer's memory. libbpf's reader cannot stop at a chosen
// position, which the collector needs to merge this ring with perf's.
class RingReader {
 public:
  // After its `size` bytes `data` begins again, as the kernel maps it, so no record wraps.
  RingReader(uint64_t* consumer, const uint64_t* producer, const uint8_t* data, size_t size)
      : consumer_(consumer), producer_(producer), data_(data), size_(size) {}

  // Fixes how far Next reads: up to the records that have been reserved by now.
  void BeginRound();
  // The next record, valid until the next call. Nothing at the round's end, or at a record that is
  // still being written.
  std::optional<std::span<const uint8_t>> Next();
  bool round_complete() const { return position_ >= limit_; }

 private:
  uint64_t* consumer_;
  const uint64_t* producer_;
  const uint8_t* data_;
  size_t size_;
  uint64_t position_ = 0;
  uint64_t limit_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_BPF_RING_READER_H_
