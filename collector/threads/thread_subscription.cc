#include "collector/threads/thread_subscription.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "collector/process/procfs.h"
#include "collector/threads/outside_python.h"
#include "collector/threads/thread_breakpoints.h"
#include "collector/threads/thread_clocks.h"
#include "collector/threads/thread_rings.h"
#include "collector/threads/waiting_thread.h"

namespace stepscope {
namespace {

using Kind = ThreadEvent::Kind;

constexpr size_t kSpareDescriptors = 256;

class ThreadSubscription final : public Subscription {
 public:
  ThreadSubscription(ThreadRings rings, int64_t interval_ns, std::string why_no_bpf)
      : rings_(std::move(rings)), clocks_(interval_ns), why_no_bpf_(std::move(why_no_bpf)) {}

  absl::Status Enrol(int pid) override {
    may_read_memory_ =
        UniqueFd(open(absl::StrCat("/proc/", pid, "/mem").c_str(), O_RDONLY | O_CLOEXEC)).valid() ||
        errno != EACCES;
    absl::flat_hash_set<int32_t> tried;
    // A thread that is not followed yet may start another meanwhile.
    for (size_t pass = 0, before = 1; pass < 8 && tried.size() != before; ++pass) {
      before = tried.size();
      std::vector<ThreadId> threads;
      for (const int member : ListProcessTree(pid, /*except=*/getpid())) {
        for (const int tid : ListThreads(member)) threads.push_back({member, tid});
      }
      for (const ThreadId& thread : threads) {
        Pump();
        if (clocks_.Find(thread.tid) != nullptr || !tried.insert(thread.tid).second) continue;
        RETURN_IF_ERROR(Explained(Follow(thread), pid, thread, threads.size()));
      }
    }
    return absl::OkStatus();
  }

  void Drop(uint32_t /*slot*/, int32_t tid) override { clocks_.threads().erase(tid); }
  void Withdraw() override { rings_.FollowNone(); }

  // An event that a thread has inherited cannot be changed.
  absl::Status ChangeRate(const SamplingEvent& event, int64_t /*wait_interval_ns*/) override {
    clocks_.Thin(event.interval_ns());
    return absl::OkStatus();
  }

  const KernelFeatures& features() const override { return features_; }
  size_t ring_bytes() const override { return rings_.bytes(); }
  std::vector<int> descriptors() const override { return rings_.descriptors(); }

  std::vector<Notice> Shortcomings() const override {
    std::vector<Notice> notices{{.code = Notice::Code::kNoBpf, .detail = why_no_bpf_}};
    if (!rings_.sees_kernel()) notices.push_back({.code = Notice::Code::kNoKernelFrames});
    if (!may_read_memory_) notices.push_back({.code = Notice::Code::kNoProcessMemory});
    return notices;
  }

  std::vector<SidebandRecord> BeginRound() override {
    Pump();
    return std::exchange(sideband_, {});
  }

  std::optional<std::span<const uint8_t>> Next() override {
    if (clocks_.records().empty()) return std::nullopt;
    current_ = std::move(clocks_.records().front());
    clocks_.records().pop_front();
    return current_;
  }

  bool round_complete() const override { return true; }
  std::vector<Gap> TakeGaps() override { return std::exchange(gaps_, {}); }

  std::optional<ThreadView> View(uint32_t /*slot*/, int32_t tid) const override {
    const auto thread = clocks_.threads().find(tid);
    if (thread == clocks_.threads().end()) return std::nullopt;
    return ViewOf(thread->second);
  }

  std::vector<ThreadView> WaitingSince(int64_t time_ns) override {
    Pump();
    std::vector<ThreadView> waiting;
    for (const auto& [tid, thread] : clocks_.threads()) {
      // /proc has no registers for a thread that is ready to run.
      if (thread.state == STATE_SLEEPING && thread.since.time_ns <= time_ns && may_read_memory_) {
        waiting.push_back(ViewOf(thread));
      }
    }
    return waiting;
  }

  std::vector<Snapshot> TakeSnapshots(std::span<const uint32_t> slots,
                                      const SnapshotReader& read_more) override {
    std::vector<Snapshot> snapshots;
    for (const uint32_t slot : slots) {
      if (std::optional<Snapshot> snapshot = TakeSnapshot(static_cast<int32_t>(slot), read_more)) {
        snapshots.push_back(*std::move(snapshot));
      }
    }
    return snapshots;
  }

  std::optional<uint64_t> DescribePython(uint64_t runtime, const python_layout& layout) override {
    const uint64_t description = python_.Describe(runtime, layout);
    return description == 0 ? std::nullopt : std::optional(description);
  }

  void ReadPythonOf(uint32_t /*slot*/, int32_t tid, uint64_t description) override {
    if (const auto* thread = clocks_.Find(tid)) python_.Set(thread->id.pid, description);
  }

  uint64_t ThreadPointerOf(uint32_t /*slot*/, int32_t tid) override {
    const auto* thread = clocks_.Find(tid);
    return thread == nullptr ? 0 : python_.ThreadPointerOf(thread->id, thread->inner_tid);
  }

  void ReadCountersOf(int32_t tid, const counter_paths& paths) override {
    python_.SetCounters(tid, paths);
  }

  absl::StatusOr<WatchEvent> Watch(const ThreadId& thread, const Watchpoint& watchpoint) override {
    if (!watchpoint.executes) return absl::UnavailableError("they need BPF");
    return breakpoints_.Set(thread, watchpoint);
  }

  absl::StatusOr<std::vector<UniqueFd>> Arm(int /*file_fd*/, int /*pid*/, int /*live_tid*/,
                                            std::span<const ProbeSite> /*sites*/) override {
    return absl::UnavailableError("uprobes need BPF");
  }

 private:
  absl::Status Follow(const ThreadId& thread) {
    RETURN_IF_ERROR(rings_.Follow(thread.tid));
    const int64_t now = MonotonicNow();
    const std::optional<ProcStat> stat = ReadStat(thread.tid);
    if (!stat || stat->exiting()) return absl::NotFoundError("the thread has ended");
    clocks_.Add({.kind = Kind::kFound,
                 .time_ns = now,
                 .thread = thread,
                 .parent = {stat->parent_pid},
                 .runnable = stat->state == 'R',
                 .inner_tid = InnerTid(thread.tid),
                 .name = stat->name});
    return absl::OkStatus();
  }

  absl::Status Explained(const absl::Status& status, int32_t root, const ThreadId& thread,
                         size_t thread_count) {
    if (absl::IsResourceExhausted(status)) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "without BPF each thread takes a descriptor for each CPU, and there are too few; raise "
          "the limit (ulimit -n) to ",
          thread_count * descriptors().size() + kSpareDescriptors, ", or use the daemon or sudo"));
    }
    if (!absl::IsPermissionDenied(status))
      return absl::IsNotFound(status) ? absl::OkStatus() : status;
    if (thread.pid == root) {
      return absl::PermissionDeniedError(
          absl::StrCat("no permission to profile process ", root,
                       ", which you could not trace; run stepscope as root (sudo)"));
    }
    // Reported as a thread that was found and at once lost.
    for (const Kind kind : {Kind::kFound, Kind::kForbidden}) {
      clocks_.Add({.kind = kind, .time_ns = MonotonicNow(), .thread = thread, .runnable = true});
    }
    return absl::OkStatus();
  }

  ThreadView ViewOf(const ThreadClocks::Thread& thread) const {
    return {.id = thread.id,
            .slot = static_cast<uint32_t>(thread.id.tid),
            .now = thread.At(horizon_ns_),
            .since_ns = thread.since.time_ns,
            .on_cpu = thread.state == STATE_RUNNING,
            .switches = thread.switches};
  }

  std::optional<Snapshot> TakeSnapshot(int32_t tid, const SnapshotReader& read_more) {
    ThreadClocks::Thread* thread = clocks_.Find(tid);
    if (thread == nullptr || thread->state != STATE_SLEEPING) return std::nullopt;
    std::optional<Snapshot> snapshot = ReadWaitingThread(thread->id);
    if (!snapshot) return std::nullopt;
    stack_record& record = snapshot->record;
    const Moment since = thread->since;
    record.header = thread->Header(RECORD_SNAPSHOT, horizon_ns_);
    record.state = STATE_SLEEPING;
    record.wait_blocked_ns = record.header.time_ns - since.time_ns;
    read_more(*snapshot);
    Pump();
    thread = clocks_.Find(tid);
    if (thread == nullptr || thread->since != since) return std::nullopt;
    thread->wait_has_stack = true;
    return snapshot;
  }

  // Takes in all up to now. A later record waits, since an earlier one of its thread may be in a
  // ring that had been read already.
  void Pump() {
    const int64_t previous_ns = std::exchange(horizon_ns_, MonotonicNow());
    rings_.Drain([&](std::span<const uint8_t> bytes) { Parse(bytes, previous_ns); });
    breakpoints_.Drain(&events_);
    std::ranges::stable_sort(events_, {}, &ThreadEvent::time_ns);
    AddPythonFrames();
    const auto later = std::ranges::upper_bound(events_, horizon_ns_, {}, &ThreadEvent::time_ns);
    for (auto event = events_.begin(); event != later; ++event) {
      const bool ends = event->kind == Kind::kExit || event->kind == Kind::kForbidden;
      if (ends && HasSibling(event->thread)) {
        event->kind = Kind::kExit;  // If its number lives on, a sibling has taken that in an exec.
      } else if (ends || event->kind == Kind::kExec) {
        python_.Set(event->thread.pid, 0);
      }
      clocks_.Add(std::move(*event));
    }
    events_.erase(events_.begin(), later);
  }

  bool HasSibling(const ThreadId& thread) const {
    return std::ranges::any_of(clocks_.threads(), [&](const auto& entry) {
      return entry.second.id.pid == thread.pid && entry.first != thread.tid;
    });
  }

  void Parse(std::span<const uint8_t> bytes, int64_t previous_ns) {
    if (std::optional<ThreadEvent> event = ParseThreadEvent(bytes)) {
      if (event->kind == Kind::kFork) event->inner_tid = InnerTid(event->thread.tid);
      // perf has no exit status. /proc has it until the parent has taken it.
      if (const auto stat =
              event->kind == Kind::kExit ? ReadStat(event->thread.tid) : std::nullopt) {
        event->wait_status = stat->wait_status;
        if (!stat->exiting()) event->kind = Kind::kForbidden;
      }
      return events_.push_back(*std::move(event));
    }
    std::optional<SidebandRecord> record = ParseSidebandRecord(bytes);
    if (!record) return;
    if (record->kind == SidebandRecord::Kind::kExec) {
      events_.push_back({.kind = Kind::kExec,
                         .time_ns = record->time_ns,
                         .thread = {record->pid, record->tid},
                         .inner_tid = InnerTid(record->tid),
                         .name = record->name});
    } else if (record->kind == SidebandRecord::Kind::kLost) {
      // Samples fill the ring, so they are most of what is lost.
      gaps_.push_back({.start_ns = std::min(previous_ns, record->time_ns),
                       .end_ns = record->time_ns,
                       .lost_samples = std::exchange(record->lost, 0)});
    }
    sideband_.push_back(*std::move(record));
  }

  // Only a thread's latest sample can have them, and only if it has not slept since.
  void AddPythonFrames() {
    absl::flat_hash_set<int32_t> moved_on;
    for (auto event = events_.rbegin(); event != events_.rend(); ++event) {
      if (event->kind == Kind::kSwitchIn || event->runnable) continue;
      const bool is_latest = moved_on.insert(event->thread.tid).second;
      const auto* thread = clocks_.Find(event->thread.tid);
      if (event->kind != Kind::kSample || !event->python.empty() || thread == nullptr) continue;
      event->python =
          python_.Read(thread->id, thread->inner_tid,
                       !is_latest || MonotonicNow() - event->time_ns > kLatestOutsideReadNs);
    }
  }

  ThreadRings rings_;
  ThreadBreakpoints breakpoints_;
  ThreadClocks clocks_;
  OutsidePython python_;
  const std::string why_no_bpf_;
  const KernelFeatures features_{false, false, false, false, false};
  bool may_read_memory_ = true;
  int64_t horizon_ns_ = MonotonicNow();  // The clocks have had all events up to it.
  std::vector<ThreadEvent> events_;
  std::vector<SidebandRecord> sideband_;
  std::vector<Gap> gaps_;
  std::vector<uint8_t> current_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Subscription>> MakeThreadSubscription(const SamplingEvent& event,
                                                                     std::string why_no_bpf) {
  ASSIGN_OR_RETURN(ThreadRings rings, ThreadRings::Open(event));
  return std::make_unique<ThreadSubscription>(std::move(rings), event.interval_ns(),
                                              std::move(why_no_bpf));
}

}  // namespace stepscope
