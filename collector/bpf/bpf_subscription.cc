#include "collector/bpf/bpf_subscription.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <thread>

#include "base/clock.h"
#include "base/status.h"
#include "collector/bpf/uprobes.h"
#include "collector/bpf/watchpoints.h"
#include "collector/process/remote_memory.h"

namespace stepscope {
namespace {

// The kernel offers a ring's pages twice in a row, so that no record wraps. This much of the second
// copy holds the end of any record.
constexpr size_t kLargestRecordBytes = size_t{2} * MAX_STACK_BYTES;

// Room for about a fifth of a second of 16 KiB samples from every CPU, within bounds.
size_t RingBytes(uint32_t hz) {
  const size_t wanted = size_t{hz} * std::thread::hardware_concurrency() * 16384 / 5;
  return std::bit_ceil(std::clamp<size_t>(wanted, 8 << 20, 32 << 20));
}

// Memory shared with the BPF programs, which use atomic operations on the same words.
template <typename T>
std::atomic_ref<T> Shared(T& word) {
  return std::atomic_ref<T>(word);
}

void ReadUserStack(Subscription::Snapshot& snapshot) {
  stack_record& record = snapshot.record;
  snapshot.stack =
      RemoteMemory(record.header.tid)
          .ReadUpTo(record.stack_address, std::min<size_t>(record.stack_bytes, MAX_STACK_BYTES));
  if (snapshot.stack.size() < record.stack_bytes) record.flags &= ~STACK_WHOLE;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subscription>> BpfSubscription::Create(
    const std::shared_ptr<KernelProbes>& kernel, const Options& options) {
  const SamplingEvent& event = options.event;
  std::unique_ptr<BpfSubscription> self;
  {
    const std::lock_guard lock(kernel->mutex_);
    const int id = std::countr_one(kernel->attachments_in_use_);
    if (id >= MAX_ATTACHMENTS) {
      return absl::ResourceExhaustedError(absl::StrCat(
          MAX_ATTACHMENTS, " attachments are the most at once; end one with stepscope detach"));
    }
    RETURN_IF_ERROR(kernel->HookIntoScheduler());
    ASSIGN_OR_RETURN(auto sampler, kernel->SamplerFor(event));
    kernel->attachments_in_use_ |= 1U << id;
    self.reset(new BpfSubscription(kernel, id));
    self->sampler_ = std::move(sampler);
  }
  // A fork that raced with the last user's Withdraw may still carry this attachment's bit.
  self->Withdraw();
  const size_t ring_bytes = RingBytes(event.hz());
  kernel->attachment(self->id_) = {.interval_ns = static_cast<uint64_t>(event.interval_ns()),
                                   .ring_bytes = ring_bytes,
                                   .sampler = self->sampler_->id,
                                   .wake_on_tasks = static_cast<uint16_t>(options.urgent),
                                   .restricted = static_cast<uint16_t>(options.restricted)};
  RETURN_IF_ERROR(self->OpenRing(ring_bytes));
  ASSIGN_OR_RETURN(self->sideband_, Sideband::Open(options.urgent));
  return self;
}

absl::Status BpfSubscription::OpenRing(size_t bytes) {
  ring_fd_ = UniqueFd(bpf_map_create(BPF_MAP_TYPE_RINGBUF, "stepscope_ring", 0, 0, bytes, nullptr));
  if (!ring_fd_.valid()) return ErrnoError("cannot create a ring of ", bytes >> 20, " MiB");
  const int fd = ring_fd_.get();
  const size_t page = getpagesize();
  ASSIGN_OR_RETURN(consumer_page_, SharedMapping::Create(fd, page, PROT_READ | PROT_WRITE));
  ASSIGN_OR_RETURN(producer_pages_, SharedMapping::Create(fd, page + bytes + kLargestRecordBytes,
                                                          PROT_READ, getpagesize()));
  ring_ =
      std::make_unique<RingReader>(consumer_page_.as<uint64_t>(), producer_pages_.as<uint64_t>(),
                                   producer_pages_.as<uint8_t>() + page, bytes);
  if (bpf_map_update_elem(kernel_->rings_fd(), &id_, &fd, BPF_ANY) != 0) {
    return ErrnoError("cannot give the BPF programs a ring");
  }
  return absl::OkStatus();
}

BpfSubscription::~BpfSubscription() {
  Withdraw();
  while (!counted_tids_.empty()) BpfSubscription::ReadCountersOf(*counted_tids_.begin(), {});
  bpf_map_delete_elem(kernel_->rings_fd(), &id_);
  const std::lock_guard lock(kernel_->mutex_);
  kernel_->attachments_in_use_ &= ~(1U << id_);
}

absl::Status BpfSubscription::Enrol(int pid) {
  const std::lock_guard lock(kernel_->mutex_);
  // A thread that is not enrolled yet may start another behind the iterator.
  for (int pass = 0; pass < 8; ++pass) {
    RETURN_IF_ERROR(
        kernel_
            ->Iterate(
                {.mode = ITERATE_ENROL, .attachment = id_, .root_pid = pid, .own_pid = getpid()})
            .status());
    if (kernel_->last_enrolled() == 0) break;
  }
  return absl::OkStatus();
}

void BpfSubscription::Withdraw() {
  for (thread_slot& slot : kernel_->used_slots()) Shared(slot.attachments) &= ~(1U << id_);
}

void BpfSubscription::Drop(uint32_t slot, int32_t tid) {
  if (View(slot, tid)) Shared(kernel_->used_slots()[slot].attachments) &= ~(1U << id_);
}

absl::Status BpfSubscription::ChangeRate(const SamplingEvent& event, int64_t wait_interval_ns) {
  const std::lock_guard lock(kernel_->mutex_);
  ASSIGN_OR_RETURN(sampler_, kernel_->SamplerFor(event));
  Shared(kernel_->attachment(id_).sampler) = sampler_->id;
  Shared(kernel_->attachment(id_).interval_ns) = wait_interval_ns;
  return absl::OkStatus();
}

std::vector<int> BpfSubscription::descriptors() const {
  std::vector<int> descriptors = sideband_.descriptors();
  descriptors.push_back(ring_fd_.get());
  return descriptors;
}

// The BPF ring's end is fixed before perf's rings are read, and they get a mapping before any
// sample.
std::vector<SidebandRecord> BpfSubscription::BeginRound() {
  ring_->BeginRound();
  return sideband_.Drain();
}

std::vector<Gap> BpfSubscription::TakeGaps() {
  attachment_state& state = kernel_->attachment(id_);
  std::vector<Gap> gaps;
  if (Shared(state.lost_samples) != 0 || Shared(state.lost_other) != 0) {
    Gap gap{.cause = Gap::Cause::kRingFull,
            .lost_samples = Shared(state.lost_samples).exchange(0),
            .lost_other = Shared(state.lost_other).exchange(0)};
    const auto first = static_cast<int64_t>(Shared(state.first_loss_ns).exchange(0));
    gap.end_ns = std::max(first, static_cast<int64_t>(Shared(state.last_loss_ns)));
    gap.start_ns = first != 0 ? first : gap.end_ns;
    gaps.push_back(gap);
  }
  if (Shared(state.refused_threads) != 0) {
    const int64_t now = MonotonicNow();
    gaps.push_back({.cause = Gap::Cause::kTooManyThreads,
                    .start_ns = now,
                    .end_ns = now,
                    .lost_other = Shared(state.refused_threads).exchange(0)});
  }
  return gaps;
}

std::optional<Subscription::ThreadView> BpfSubscription::View(uint32_t slot, int32_t tid) const {
  const std::optional<ThreadView> view = ViewSlot(slot);
  return view && view->id.tid == tid ? view : std::nullopt;
}

std::optional<Subscription::ThreadView> BpfSubscription::ViewSlot(uint32_t slot) const {
  const std::span<thread_slot> slots = kernel_->used_slots();
  if (slot >= slots.size()) return std::nullopt;
  thread_slot copy;
  int64_t now = 0;
  for (int attempt = 0; attempt < 1000; ++attempt) {
    const uint32_t sequence = Shared(slots[slot].sequence);
    copy = slots[slot];
    now = MonotonicNow();
    if (sequence % 2 == 0 && sequence == Shared(slots[slot].sequence)) break;
  }
  if (copy.tid == 0 || (copy.attachments >> id_ & 1) == 0) return std::nullopt;

  // As read_clock does in threads.bpf.h.
  ThreadView view{
      .id = {copy.pid, copy.tid},
      .slot = slot,
      .now = {now, static_cast<int64_t>(copy.cpu_ns), static_cast<int64_t>(copy.blocked_ns)},
      .since_ns = static_cast<int64_t>(copy.since_ns),
      .on_cpu = copy.state == STATE_RUNNING,
      .wait_has_stack = copy.wait_has_stack != 0,
      .switches = copy.sequence / 4};  // It rises twice on the way off, and twice on the way on.
  if (view.on_cpu) {
    view.now.cpu_ns += now - view.since_ns - static_cast<int64_t>(copy.stolen_ns);
  } else if (copy.state != STATE_PREEMPTED && copy.state != STATE_NEW) {
    const auto woken = static_cast<int64_t>(copy.woken_ns);
    view.now.blocked_ns += (woken > view.since_ns ? std::min(woken, now) : now) - view.since_ns;
  }
  return view;
}

std::vector<Subscription::ThreadView> BpfSubscription::WaitingSince(int64_t time_ns) {
  std::vector<ThreadView> waiting;
  const std::span<thread_slot> slots = kernel_->used_slots();
  for (uint32_t slot = 0; slot < slots.size(); ++slot) {
    if ((Shared(slots[slot].attachments) >> id_ & 1) == 0) continue;
    const std::optional<ThreadView> view = ViewSlot(slot);
    if (view && !view->on_cpu && view->since_ns <= time_ns) waiting.push_back(*view);
  }
  return waiting;
}

std::vector<Subscription::Snapshot> BpfSubscription::TakeSnapshots(
    std::span<const uint32_t> wanted, const SnapshotReader& read_more) {
  if (wanted.empty()) return {};
  const std::span<thread_slot> slots = kernel_->used_slots();
  std::string output;
  {
    const std::lock_guard lock(kernel_->mutex_);
    for (const uint32_t slot : wanted) Shared(slots[slot].wanted) = 1;
    output = kernel_->Iterate({.mode = ITERATE_SNAPSHOT}).value_or("");
    for (const uint32_t slot : wanted) Shared(slots[slot].wanted) = 0;
  }
  std::vector<Snapshot> snapshots;
  for (size_t at = 0; at + sizeof(stack_record) <= output.size(); at += sizeof(stack_record)) {
    Snapshot snapshot;
    std::memcpy(&snapshot.record, &output[at], sizeof snapshot.record);
    const uint32_t slot = snapshot.record.header.slot;
    if (!ViewSlot(slot)) continue;
    ReadUserStack(snapshot);
    read_more(snapshot);
    // An unchanged sequence shows that the thread, and so its stack, stood still throughout.
    if (Shared(slots[slot].sequence) == snapshot.record.sequence) {
      snapshots.push_back(std::move(snapshot));
    }
  }
  return snapshots;
}

std::optional<uint64_t> BpfSubscription::DescribePython(uint64_t runtime,
                                                        const python_layout& layout) {
  const std::lock_guard lock(kernel_->mutex_);
  const std::optional<uint64_t> index = kernel_->IndexOf(layout);
  if (!index || runtime >> PYTHON_LAYOUT_SHIFT != 0) return std::nullopt;
  return *index << PYTHON_LAYOUT_SHIFT | runtime;
}

void BpfSubscription::ReadPythonOf(uint32_t slot, int32_t tid, uint64_t description) {
  if (View(slot, tid)) Shared(kernel_->used_slots()[slot].python_runtime) = description;
}

uint64_t BpfSubscription::ThreadPointerOf(uint32_t slot, int32_t tid) {
  const std::span<thread_slot> slots = kernel_->used_slots();
  if (slot >= slots.size() || Shared(slots[slot].tid) != tid) return 0;
  return Shared(slots[slot].thread_pointer);
}

void BpfSubscription::ReadCountersOf(int32_t tid, const counter_paths& paths) {
  const uint64_t key = COUNTER_KEY(tid, id_);
  if (paths.count != 0) {
    counted_tids_.insert(tid);
    bpf_map_update_elem(kernel_->counters_fd(), &key, &paths, BPF_ANY);
  } else if (counted_tids_.erase(tid) != 0) {
    bpf_map_delete_elem(kernel_->counters_fd(), &key);
  }
}

absl::StatusOr<Subscription::WatchEvent> BpfSubscription::Watch(const ThreadId& thread,
                                                                const Watchpoint& watchpoint) {
  if (!features().watchpoints) return absl::UnavailableError("STEPSCOPE_WITHOUT turns them off");
  const uint32_t config = id_ | (watchpoint.limited ? uint32_t{COOKIE_LIMITED} : 0) |
                          (watchpoint.first_instruction ? uint32_t{COOKIE_FIRST_INSTRUCTION} : 0) |
                          static_cast<uint32_t>(watchpoint.memory_event) << COOKIE_TAG_SHIFT;
  ASSIGN_OR_RETURN(UniqueFd event,
                   OpenWatchpoint(kernel_->watch_program_fd(), thread.tid, watchpoint, config));
  return std::make_shared<const UniqueFd>(std::move(event));
}

absl::StatusOr<std::vector<UniqueFd>> BpfSubscription::Arm(int file_fd, int pid, int live_tid,
                                                           std::span<const ProbeSite> sites) {
  if (!features().uprobes)
    return absl::UnavailableError("uprobes are not available; see stepscope doctor");
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> cookies;
  for (const ProbeSite& site : sites) {
    offsets.push_back(site.file_offset);
    cookies.push_back(site.tag << COOKIE_TAG_SHIFT | id_ |
                      (site.wake_on_new_caller ? uint32_t{COOKIE_WAKE_ON_NEW_CALLER} : 0));
  }
  std::vector<UniqueFd> links;
  if (features().uprobe_multi && live_tid == pid) {
    ASSIGN_OR_RETURN(links.emplace_back(), LinkUprobes(kernel_->probe_program_fd(/*multi=*/true),
                                                       file_fd, pid, offsets, cookies));
    return links;
  }
  for (size_t i = 0; i < sites.size(); ++i) {
    ASSIGN_OR_RETURN(links.emplace_back(),
                     LinkPerfUprobe(kernel_->probe_program_fd(/*multi=*/false), file_fd, live_tid,
                                    offsets[i], cookies[i]));
  }
  return links;
}

}  // namespace stepscope
