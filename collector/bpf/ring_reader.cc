#include "collector/bpf/ring_reader.h"

#include <linux/bpf.h>

namespace stepscope {

// These atomics pair with the kernel's accesses in kernel/bpf/ringbuf.c.

void RingReader::BeginRound() { limit_ = __atomic_load_n(producer_, __ATOMIC_ACQUIRE); }

std::optional<std::span<const uint8_t>> RingReader::Next() {
  while (true) {
    __atomic_store_n(consumer_, position_, __ATOMIC_RELEASE);
    if (round_complete()) return std::nullopt;
    const uint8_t* header = data_ + (position_ & (size_ - 1));
    const uint32_t word =
        __atomic_load_n(reinterpret_cast<const uint32_t*>(header), __ATOMIC_ACQUIRE);
    if ((word & BPF_RINGBUF_BUSY_BIT) != 0) return std::nullopt;
    const uint32_t length = word & ~uint32_t{BPF_RINGBUF_DISCARD_BIT};
    position_ += (BPF_RINGBUF_HDR_SZ + length + 7) & ~7U;
    if (word == length) return std::span(header + BPF_RINGBUF_HDR_SZ, length);
  }
}

}  // namespace stepscope
