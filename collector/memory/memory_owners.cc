#include "collector/memory/memory_owners.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "base/clock.h"
#include "collector/memory/glibc_malloc.h"
#include "collector/process/procfs.h"

namespace stepscope {
namespace {

// Longer than it takes to notice steady growth, so that its first pages wait for malloc's answer.
constexpr int64_t kKeptAfterNs = 1200 * kMillisecond;
// For a program's last blocks. Several looks fit in it.
constexpr int64_t kKeptAtTheEndAfterNs = 300 * kMillisecond;
constexpr int64_t kReportIntervalNs = 250 * kMillisecond;
// Pages are held back this long for the allocator's samples to explain the growth.
constexpr int64_t kLongestWaitForBlocksNs = 8 * kSecond;
// A temporary passes for a kept block if its address is taken over before the first look.
constexpr int64_t kLookInABurstNs = 5 * kMillisecond;
// A page shows that it is recycled only if it is first looked at within about a step.
constexpr int64_t kLookForOwnersNs = 20 * kMillisecond;
// The samples lag by a few seconds and are noisy, so they need account for only a part.
constexpr double kExplainedShare = 0.25;
// Bursts count small blocks far too low, the more so where a hit is slow. Less is enough where
// pages name no owner either, as they are recycled or lie in malloc's heap.
constexpr double kExplainedShareIfRecycled = 0.03;
// A larger block may have a mapping of its own, beside those of other allocators.
constexpr uint64_t kLargestHeapBlock = 64 << 10;
// In sampled pages. Fast growth has its samples thinned, and heaps lie 64 MiB apart.
constexpr uint64_t kWidestHole = 16;
constexpr double kMostScale = 8;
constexpr size_t kFewestKeptBlocks = 4;
constexpr int64_t kLongestFaultNs = 10 * kMillisecond;
constexpr int kMostVotes = 8;

// The allocator's sites have had a visit each by then, and a block that stays has shown it.
constexpr int64_t kFirstRoundNs = 500 * kMillisecond;
constexpr int64_t kLikelyKeptAfterNs = 100 * kMillisecond;
// With more, the rest of a process's pages are likely to be recycled before long too.
constexpr double kRecycledShare = 0.3;
constexpr size_t kMaxFileWriters = 1024;
constexpr size_t kMaxCopiedPages = 16384;

// Words that were zero are passed over, since a page can take several steps to fill.
void NoteOverwrites(Memory& memory, LiveBlock& page) {
  const auto before = page.words;
  if (!memory.Read(page.address + sizeof before, page.words.data(), sizeof before)) return;
  int surplus = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    if (before[i] != 0) surplus += before[i] != page.words[i] ? 1 : -1;
  }
  page.is_recycled |= surplus > 0;
}

uint64_t WriterOf(const LiveBlock& page) {
  uint64_t hash = 0;
  for (const Location& location : page.stack.locations) hash = absl::HashOf(hash, location.address);
  return hash;
}

bool IsInImport(const RawStack& stack) {
  return std::ranges::any_of(
      stack.named, [](const FramePtr& frame) { return frame->function->name == "_find_and_load"; });
}

const RawStack& UnknownOwner() {
  static const RawStack* const stack = [] {
    auto* made = new RawStack{.end = StackEnd::kRoot};
    made->Add(std::make_shared<const Frame>(Frame{MakeMarker("[recycled memory]")}));
    return made;
  }();
  return *stack;
}

}  // namespace

MemoryOwners::MemoryOwners(const TargetProcess* process, DebugRegisters* registers,
                           RawEvents* output)
    : process_(process),
      registers_(registers),
      output_(output),
      page_map_(process->LiveThread(), *process->rights),
      memory_(process->LiveThread(), *process->rights),
      pages_([this](const LiveBlock& block, int64_t time_ns) { OnFreed(block, time_ns, false); }),
      allocations_(
          [this](const LiveBlock& block, int64_t time_ns) { OnFreed(block, time_ns, true); }) {}

void MemoryOwners::OnEvent(const ThreadId& thread, int64_t time_ns, const memory_event& event,
                           const RawStack* stack) {
  if (event.kind == MEMORY_WRITE) {
    if (writers_) writers_->OnHit(time_ns, stack);
    return;
  }
  const bool is_allocation = event.kind == MEMORY_ALLOCATION;
  if (is_allocation && probe_) probe_->OnHit(event, time_ns);
  if (event.kind == MEMORY_NEW_PAGE) {
    if (writers_) writers_->OnNewPage(thread.tid, event.address);
    if (growing_votes_ == 0) growing_tid_ = thread.tid;
    growing_votes_ = std::min(growing_votes_ + (thread.tid == growing_tid_ ? 1 : -1), kMostVotes);
  }
  LiveBlocks& blocks = is_allocation ? allocations_ : pages_;
  if (event.kind != MEMORY_COPIED_PAGE) blocks.Reuse(event.address, event.bytes, time_ns);
  if (stack == nullptr || (is_allocation && event.bytes < smallest_block_)) return;
  if (IsInImport(*stack)) OnCodeLoaded();
  const uint64_t bytes = is_allocation ? event.bytes : uint64_t{SAMPLED_PAGE_SPACING};
  LiveBlock block{
      event.address, event.bytes, thread, time_ns, static_cast<int64_t>(bytes * event.weight),
      *stack};
  if (event.kind != MEMORY_COPIED_PAGE) {
    if (page_map_.is_open()) blocks.Add(std::move(block));
  } else if (IsCopyOfParent(event.address)) {
    Report(block, MemorySample::Fate::kCopied, time_ns, block.weight_bytes, false);
  }
}

// The same fault comes after a read of fresh memory, and again after each fork of the process's
// own.
bool MemoryOwners::IsCopyOfParent(uint64_t address) {
  if (!parents_page_map_)
    parents_page_map_.emplace(ReadStat(process_->pid).value_or(ProcStat()).parent_pid,
                              *process_->rights);
  return parents_page_map_->At(address) == PageMap::Page::kPrivate &&
         copied_pages_.size() < kMaxCopiedPages && copied_pages_.insert(address).second;
}

int64_t MemoryOwners::OnIdle(int64_t now_ns) {
  CheckBlocks(now_ns);
  Probe(now_ns);
  if (now_ns - reported_ns_ >= kReportIntervalNs) {
    reported_ns_ = now_ns;
    ReportAllocations(kKeptAfterNs);
    ReportPages(kKeptAfterNs, probe_ && now_ns - probe_->since_ns() < kLongestWaitForBlocksNs);
  }
  if (!probe_) return INT64_MAX;
  if (probe_->is_in_burst()) return now_ns + kLookInABurstNs;
  return now_ns - probe_->since_ns() < kLongestWaitForBlocksNs ? now_ns + kLookForOwnersNs
                                                               : INT64_MAX;
}

void MemoryOwners::Finish() {
  ReportAllocations(kKeptAtTheEndAfterNs);
  ReportPages(kKeptAtTheEndAfterNs, /*may_wait=*/false);
  probe_.reset();
  writers_.reset();
}

void MemoryOwners::Probe(int64_t now_ns) {
  if (!signs_.IsGrowing(now_ns) || registers_ == nullptr ||
      (probe_ && signs_.since_ns() != growing_since_ns_))
    return StopProbing();
  if (!probe_ || !writers_) {
    probe_.emplace(process_, registers_, now_ns);
    writers_.emplace(process_, registers_);
    smallest_block_ = SmallestTraceableBlockIn(process_->space);
    growing_since_ns_ = signs_.since_ns();
  }
  writers_->Turn(WantsWriters(now_ns), signs_.ns_between_highs() * 9 / 8, now_ns);
  const int32_t tid =
      process_->thread_slots.contains(growing_tid_) ? growing_tid_ : process_->LiveThread();
  const std::optional<AllocationProbe::Burst> burst =
      probe_->Turn(tid, signs_.bytes_per_ns(), now_ns);
  if (!burst) return;
  for (LiveBlock& block : allocations_.by_address() | std::views::values) {
    if (block.time_ns >= burst->start_ns)
      block.weight_bytes = std::llround(static_cast<double>(block.weight_bytes) * burst->scale);
  }
}

// A watchpoint can slow copies, and that is metered only where a runtime's frames are read.
bool MemoryOwners::WantsWriters(int64_t now_ns) const {
  const auto is_likely_kept = [](const auto& entry) {
    return entry.second.age_ns() >= kLikelyKeptAfterNs && entry.second.size >= kPageBytes;
  };
  const auto is_recycled_by_runtime = [](const auto& entry) {
    return entry.second.is_recycled && !entry.second.stack.named.empty();
  };
  return !is_explained_ && signs_.IsOnPace(now_ns) && probe_ &&
         now_ns - probe_->since_ns() >= kFirstRoundNs &&
         std::cmp_less(std::ranges::count_if(allocations_.by_address(), is_likely_kept),
                       kFewestKeptBlocks) &&
         std::ranges::any_of(pages_.by_address(), is_recycled_by_runtime);
}

void MemoryOwners::StopProbing() {
  if (!probe_) return;
  DropExplainedPages(0);
  ReportPages(kKeptAfterNs, /*may_wait=*/false);
  probe_.reset();
  writers_.reset();
  std::erase_if(allocations_.by_address(),
                [](const auto& entry) { return !entry.second.reported_bytes; });
  allocated_bytes_ = 0;
  is_explained_ = false;
}

void MemoryOwners::CheckBlocks(int64_t now_ns) {
  using enum LiveBlocks::State;
  using Page = PageMap::Page;
  // Reading a page would bring it back from swap. A program that has gone has freed nothing.
  pages_.Check(now_ns, [&](LiveBlock& block) {
    const Page page = page_map_.At(block.address);
    // A huge page can take milliseconds to clear, so its fault may not be over yet.
    if (page == Page::kUnreadable ||
        (page == Page::kAbsent && now_ns - block.time_ns < kLongestFaultNs))
      return kUnknown;
    if (page == Page::kFileOrShared && file_writers_.size() < kMaxFileWriters)
      file_writers_.insert(WriterOf(block));
    if (page == Page::kPrivate && !block.reported_bytes) NoteOverwrites(memory_, block);
    return page == Page::kPrivate || page == Page::kSwapped ? kInUse : kFreed;
  });
  allocations_.Check(now_ns, [&](LiveBlock& block) {
    const Page page = page_map_.At(block.address - sizeof(uint64_t));
    if (page == Page::kUnreadable) return kUnknown;
    return page == Page::kSwapped || (page == Page::kPrivate && IsStillAllocated(memory_, block))
               ? kInUse
               : kFreed;
  });
}

void MemoryOwners::ReportAllocations(int64_t age_ns) {
  if (!probe_) return;
  std::vector<LiveBlock*> kept;
  double weight = 0;
  for (LiveBlock& block : allocations_.by_address() | std::views::values) {
    if (block.reported_bytes || block.age_ns() < age_ns) continue;
    weight += static_cast<double>(kept.emplace_back(&block)->weight_bytes);
  }
  const auto grown = static_cast<double>(signs_.grown_bytes());
  const bool are_recycled = ArePagesRecycled() || ArePagesAmong(kept);
  is_explained_ |= kept.size() >= kFewestKeptBlocks &&
                   weight >= (are_recycled ? kExplainedShareIfRecycled : kExplainedShare) * grown;
  if (!is_explained_ || kept.empty()) return;
  // A short burst stands for a long time, so the estimate is fitted to the growth that was counted.
  const double scale =
      std::clamp((grown - static_cast<double>(allocated_bytes_)) / weight, 0., kMostScale);
  for (LiveBlock* block : kept) {
    const int64_t bytes = std::llround(static_cast<double>(block->weight_bytes) * scale);
    block->reported_bytes = bytes;
    allocated_bytes_ += bytes;
    Report(*block, MemorySample::Fate::kKept, block->time_ns, bytes, true);
  }
}

bool MemoryOwners::ArePagesRecycled() const {
  double surplus = 0;
  for (const LiveBlock& page : pages_.by_address() | std::views::values) {
    if (page.time_ns >= growing_since_ns_) surplus += (page.is_recycled ? 1 : 0) - kRecycledShare;
  }
  return surplus > 0;
}

// A page can go to its last owner before the first look at it, and then shows no overwriting.
// That it is malloc's shows all the same: the heap is one run of pages, with kept blocks in it.
bool MemoryOwners::ArePagesAmong(std::span<LiveBlock* const> blocks) const {
  std::set<uint64_t> stretches;
  for (const LiveBlock* block : blocks) {
    if (block->size <= kLargestHeapBlock) stretches.insert(block->address / SAMPLED_PAGE_SPACING);
  }
  if (stretches.size() < 2) return false;
  // The new pages of a whole run count if two of its stretches have blocks.
  size_t among = 0;
  size_t all = 0;
  size_t run_pages = 0;
  size_t run_with_blocks = 0;
  uint64_t last = 0;
  const auto end_run = [&] {
    if (run_with_blocks >= 2) among += run_pages;
    run_pages = run_with_blocks = 0;
  };
  for (const auto& [address, page] : pages_.by_address()) {
    if (page.time_ns < growing_since_ns_) continue;
    const uint64_t stretch = address / SAMPLED_PAGE_SPACING;
    if (stretch - std::exchange(last, stretch) > kWidestHole) end_run();
    ++all;
    ++run_pages;
    run_with_blocks += stretches.count(stretch);
  }
  end_run();
  return 2 * among > all;
}

void MemoryOwners::DropExplainedPages(int64_t age_ns) {
  std::erase_if(pages_.by_address(), [&](const auto& entry) {
    const LiveBlock& page = entry.second;
    return is_explained_ && page.time_ns >= growing_since_ns_ && !page.reported_bytes &&
           page.age_ns() >= age_ns;
  });
}

void MemoryOwners::ReportPages(int64_t age_ns, bool may_wait) {
  DropExplainedPages(age_ns);
  std::vector<LiveBlock*> kept;
  for (LiveBlock& page : pages_.by_address() | std::views::values) {
    if (!page.reported_bytes && page.age_ns() >= age_ns &&
        !(may_wait && page.time_ns >= growing_since_ns_))
      kept.push_back(&page);
  }
  const bool are_recycled = ArePagesRecycled();
  for (LiveBlock* page : kept) {
    if (writers_ && page->time_ns >= growing_since_ns_ && (page->is_recycled || are_recycled)) {
      const RawStack* owner = writers_->NextOwner();
      page->stack = owner != nullptr ? *owner : UnknownOwner();
    }
    page->reported_bytes = page->weight_bytes;
    Report(*page, MemorySample::Fate::kKept, page->time_ns, page->weight_bytes, false);
  }
}

void MemoryOwners::OnFreed(const LiveBlock& block, int64_t time_ns, bool from_allocator) {
  if (block.reported_bytes) {
    if (from_allocator && block.time_ns >= growing_since_ns_)
      allocated_bytes_ -= *block.reported_bytes;
    Report(block, MemorySample::Fate::kReleased, time_ns, *block.reported_bytes, from_allocator);
  } else if (!from_allocator && !file_writers_.contains(WriterOf(block))) {
    Report(block, MemorySample::Fate::kFreed, block.time_ns, block.weight_bytes, false);
  }
}

void MemoryOwners::Report(const LiveBlock& block, MemorySample::Fate fate, int64_t time_ns,
                          int64_t bytes, bool from_allocator) {
  if (bytes > 0)
    output_->Add(MemorySample{block.thread, time_ns, fate, bytes, from_allocator}, block.stack);
}

}  // namespace stepscope
