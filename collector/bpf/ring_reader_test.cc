#include "collector/bpf/ring_reader.h"

#include <gtest/gtest.h>
#include <linux/bpf.h>

namespace stepscope {
namespace {

TEST(RingReader, SkipsDiscardsAndStopsAtWhatIsUnfinishedOrNew) {
  uint64_t words[16] = {8 | uint64_t{BPF_RINGBUF_DISCARD_BIT}, 0,   5, 'a',
                        8 | uint64_t{BPF_RINGBUF_BUSY_BIT},    'b', 8, 'c'};
  uint64_t consumer = 0;
  uint64_t producer = 48;
  RingReader ring(&consumer, &producer, reinterpret_cast<uint8_t*>(words), 64);
  const auto next = [&] {
    const auto record = ring.Next();
    return record ? (*record)[0] : 0;
  };
  ring.BeginRound();
  EXPECT_EQ(next(), 'a');
  EXPECT_EQ(consumer, 16) << "the record is still in use";
  EXPECT_EQ(next(), 0);
  EXPECT_FALSE(ring.round_complete());

  words[4] = 8;
  producer = 64;
  EXPECT_EQ(next(), 'b');
  EXPECT_EQ(next(), 0);
  EXPECT_TRUE(ring.round_complete());
  ring.BeginRound();
  EXPECT_EQ(next(), 'c');
}

}  // namespace
}  // namespace stepscope
