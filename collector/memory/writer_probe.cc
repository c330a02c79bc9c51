#include "collector/memory/writer_probe.h"

#include "base/clock.h"

namespace stepscope {
namespace {

// Past a pool's header, and in an object's type or contents: its even words hold counts and links.
constexpr uint64_t kWatchedOffset = 1024 + 8;
constexpr int kWritesOfAWord = 256;
constexpr int64_t kCostOfAWriteNs = 16 * kMicrosecond;
// The hits take at most 0.2% of the job's time.
constexpr int64_t kRestOfAWriteNs = 500 * kCostOfAWriteNs;
// One alone may be a temporary, whose word the owner has had no need to write to.
constexpr size_t kFewestWriters = 2;
constexpr size_t kKeptWriters = 16;
constexpr int64_t kRestWithEnoughWritersNs = 30 * kSecond;

}  // namespace

void WriterProbe::OnHit(int64_t time_ns, const RawStack* stack) {
  registers_->AddSideCost(kCostOfAWriteNs);
  ++hits_;
  next_turn_ns_ += kRestOfAWriteNs;
  if (stack == nullptr) return;
  written_ns_ = time_ns;
  writer_ = *stack;
}

void WriterProbe::Turn(bool is_wanted, int64_t quiet_ns, int64_t now_ns) {
  const bool is_allowed =
      registers_->Allows(pid_, DebugRegisters::Use::kBorrowedWatchpoint, now_ns);
  if (!lease_.expired()) {
    const bool is_quiet = hits_ < kWritesOfAWord && now_ns - written_ns_ >= quiet_ns;
    if (!is_quiet && is_allowed && hits_ < kWritesOfAWord) return;
    registers_->GiveBack(pid_, lease_);
    if (is_quiet && writer_) owners_.push_back(*std::move(writer_));
    if (owners_.size() > kKeptWriters) {
      owners_.pop_front();
      next_turn_ns_ = now_ns + kRestWithEnoughWritersNs;
    }
    return;
  }
  if (!is_wanted || !is_allowed || !next_ || now_ns < next_turn_ns_) return;
  lease_ = registers_->Borrow(*process_, next_->tid,
                              {.address = next_->address + kWatchedOffset,
                               .bytes = sizeof(uint64_t),
                               .limited = true,
                               .memory_event = Watchpoint::MemoryEvent::kWrite});
  next_.reset();
  writer_.reset();
  hits_ = 0;
  written_ns_ = now_ns;
  next_turn_ns_ = now_ns + quiet_ns;
  if (const DebugRegisters::LeasePtr lease = lease_.lock()) lease->Grant(kWritesOfAWord);
}

const RawStack* WriterProbe::NextOwner() {
  return owners_.size() < kFewestWriters ? nullptr : &owners_[given_count_++ % owners_.size()];
}

}  // namespace stepscope
