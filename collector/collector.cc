#include "collector/collector.h"

#include <sys/epoll.h>

#include <algorithm>
#include <bit>
#include <map>
#include <variant>

#include "base/clock.h"
#include "base/one_off_work.h"
#include "base/status.h"
#include "collector/bpf/bpf_subscription.h"
#include "collector/gpu/gpu_watch.h"
#include "collector/memory/memory_watch.h"
#include "collector/poll_interval.h"
#include "collector/reasons/cpu_limits.h"
#include "collector/reasons/wait_targets.h"
#include "collector/sample_builder.h"
#include "collector/target_tree.h"
#include "collector/threads/thread_subscription.h"
#include "collector/wait_sweeper.h"

namespace stepscope {
namespace {

// What does not come through the subscription's ring, and waits for its place among what does.
using SideRecord = std::variant<SidebandRecord, Subscription::Snapshot, ClockReading, Gap,
                                SampleBuilder::Intervals>;

class RingCollector final : public Collector {
 public:
  RingCollector(const CollectorOptions& options, std::unique_ptr<Subscription> subscription,
                const MakeObserver& make_observer)
      : pid_(options.pid),
        window_ns_(options.window_ns),
        event_(options.event),
        subscription_(std::move(subscription)),
        registers_(subscription_.get(), options.max_overhead),
        runtime_(subscription_.get(), options.interpreter_frames, &output_),
        observer_(make_observer({subscription_.get(), &registers_, &runtime_, &output_})),
        memory_(subscription_->features().bpf && options.max_overhead > 0 ? &registers_ : nullptr,
                &output_),
        tree_({options.pid, options.rights, options.launch_files}, subscription_.get(),
              {&registers_, &runtime_, observer_.get(), &limits_, &memory_, &gpus_}, &output_),
        samples_(options.event, &runtime_, &registers_, observer_.get(), &limits_, &standing_,
                 &output_),
        sweeper_(subscription_.get(), &runtime_, options.window_ns != 0 ? options.pid : 0) {
    // Edge-triggered, because a ring with records in it is always readable.
    for (const int fd : subscription_->descriptors())
      Watch(fd, EPOLLIN | EPOLLET, /*external=*/false);
  }

  absl::Status Enrol() {
    RETURN_IF_ERROR(subscription_->Enrol(pid_));
    Drain();
    samples_.set_attached_ns(MonotonicNow());
    Queue(sweeper_.TakeAll());
    observer_due_ns_ = observer_->OnIdle(MonotonicNow());
    return absl::OkStatus();
  }

  void WakeOn(int fd) override { Watch(fd, EPOLLIN, /*external=*/true); }

  bool Poll(int64_t deadline_ns) override {
    const int64_t now = MonotonicNow();
    if (limits_.has_quota() || registers_.NeedsCloseWatch()) interval_.OnChange(now);
    const int64_t round_ns = std::min({round_ended_ns_ + interval_.At(now), deadline_ns,
                                       NextWindowEdge(now), observer_due_ns_, sweeper_.due_ns()});
    const int64_t wait_ns = std::min(round_ns, memory_due_ns_) - now;
    epoll_event ready[16];
    const int count = epoll_wait(
        epoll_.get(), ready, std::size(ready),
        static_cast<int>(std::max<int64_t>(wait_ns + kMillisecond - 1, 0) / kMillisecond));
    if (count <= 0 && MonotonicNow() < round_ns) {
      LookAtMemory();
      return false;
    }
    Queue(sweeper_.TakeDue(tree_));
    ReadMainThreadClock();
    const std::vector<int32_t> vanished =
        std::exchange(exits_may_be_lost_, false) ? VanishedThreads() : std::vector<int32_t>();
    if (Drain()) {
      for (const int32_t tid : vanished) EndAtLastKnown(tid, {});
    } else {
      exits_may_be_lost_ |= !vanished.empty();
    }
    limits_.OnIdle(MonotonicNow());
    registers_.OnIdle(MonotonicNow());
    observer_due_ns_ = observer_->OnIdle(MonotonicNow());
    memory_due_ns_ = memory_.OnIdle(MonotonicNow());
    gpus_.OnIdle();
    round_ended_ns_ = MonotonicNow();
    return std::any_of(ready, ready + std::max(count, 0),
                       [](const epoll_event& event) { return event.data.u32 != 0; });
  }

  int64_t Finish() override {
    Drain();
    std::vector<std::pair<int32_t, Moment>> ends;
    for (const auto& [tid, thread] : tree_.threads()) {
      if (const auto view = subscription_->View(thread.slot, tid))
        ends.emplace_back(tid, view->now);
    }
    Queue(sweeper_.TakeAll());
    subscription_->Withdraw();
    const int64_t end_ns = MonotonicNow();
    for (int attempt = 0; attempt < 1000 && !Drain();) ++attempt;
    observer_->Finish();
    gpus_.OnIdle();
    for (const auto& [tid, thread] : tree_.threads()) ends.emplace_back(tid, Moment());
    for (const auto& [tid, at] : ends) EndAtLastKnown(tid, at);
    return end_ns;
  }

  absl::Status ChangeRate(uint32_t hz, uint32_t wait_hz) override {
    const SamplingEvent event = event_.AtRate(hz);
    const SampleBuilder::Intervals intervals{event.interval_ns(), kSecond / wait_hz};
    RETURN_IF_ERROR(subscription_->ChangeRate(event, intervals.wait_ns));
    side_.emplace(MonotonicNow(), intervals);
    return absl::OkStatus();
  }

  std::vector<Notice> Shortcomings() const override { return subscription_->Shortcomings(); }
  CollectorCounts counts() const override {
    CollectorCounts counts = counts_;
    counts.target_cpu_ns = samples_.sampled_cpu_ns();
    counts.probe_cost_ns = registers_.side_cost_ns();
    counts.gpu_polling_cpu_ns = gpus_.cpu_ns();
    return counts;
  }
  KernelNamer kernel_namer() const override { return subscription_->kernel_namer(); }
  size_t ring_bytes() const override { return subscription_->ring_bytes(); }
  bool target_forbidden() const override { return tree_.root_forbidden(); }
  RawEvents& output() override { return output_; }

 private:
  void Watch(int fd, uint32_t events, bool external) {
    epoll_event event{.events = events, .data = {.u32 = static_cast<uint32_t>(external)}};
    epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event);
  }

  // The search for who keeps memory wakes far more often than anything else needs, and a lower rate
  // would not save that.
  void LookAtMemory() {
    const OneOffWork one_off;
    Drain();
    registers_.OnIdle(MonotonicNow());
    memory_due_ns_ = memory_.OnIdle(MonotonicNow());
  }

  void Queue(std::vector<Subscription::Snapshot> snapshots) {
    for (Subscription::Snapshot& snapshot : snapshots) {
      const int64_t time_ns = MomentOf(snapshot.record.header).time_ns;
      side_.emplace(time_ns, std::move(snapshot));
    }
  }

  int64_t NextWindowEdge(int64_t now) const {
    const auto main = tree_.threads().find(pid_);
    if (window_ns_ == 0 || main == tree_.threads().end()) return INT64_MAX;
    return now + window_ns_ - (now - main->second.start_ns) % window_ns_;
  }

  void ReadMainThreadClock() {
    const auto main = tree_.threads().find(pid_);
    if (window_ns_ == 0 || main == tree_.threads().end()) return;
    if (const auto view = subscription_->View(main->second.slot, pid_)) {
      side_.emplace(view->now.time_ns, ClockReading{view->id, view->now, view->on_cpu});
    }
  }

  std::vector<int32_t> VanishedThreads() const {
    std::vector<int32_t> vanished;
    for (const auto& [tid, thread] : tree_.threads()) {
      if (!subscription_->View(thread.slot, tid)) vanished.push_back(tid);
    }
    return vanished;
  }

  void EndAtLastKnown(int32_t tid, const Moment& seen) {
    const auto thread = tree_.threads().find(tid);
    if (thread == tree_.threads().end()) return;
    tree_.End(tid, std::ranges::max(seen, thread->second.last, {}, &Moment::time_ns),
              ThreadEndCause::kDetach);
  }

  // One round of the merge. Returns whether everything up to its start has been taken in.
  bool Drain() {
    const int64_t start_ns = MonotonicNow();
    for (SidebandRecord& record : subscription_->BeginRound())
      side_.emplace(record.time_ns, std::move(record));
    for (const Gap& gap : subscription_->TakeGaps()) side_.emplace(gap.start_ns, gap);

    const auto apply_up_to = [&](int64_t time_ns) {
      for (; !side_.empty() && side_.begin()->first <= time_ns; side_.erase(side_.begin())) {
        std::visit([this](const auto& content) { Apply(content); }, side_.begin()->second);
      }
    };
    while (const std::optional<std::span<const uint8_t>> record = subscription_->Next()) {
      apply_up_to(MomentOf(*reinterpret_cast<const record_header*>(record->data())).time_ns);
      Apply(*record);
    }
    if (subscription_->round_complete()) apply_up_to(start_ns);
    return subscription_->round_complete();
  }

  void Apply(std::span<const uint8_t> bytes) {
    const auto& header = *reinterpret_cast<const record_header*>(bytes.data());
    if (header.kind == RECORD_NEW_LIBRARY) return;
    const bool is_memory = header.kind == RECORD_MEMORY || header.kind == RECORD_MEMORY_STACK;
    interval_.OnRecord(header.kind, MomentOf(header).time_ns);
    if (header.kind >= RECORD_FOUND)
      return tree_.OnTask(*reinterpret_cast<const task_record*>(bytes.data()));
    TargetThread* thread = tree_.ThreadOf(header);
    if (thread == nullptr) return;
    if (const std::optional<stack_record> missed = thread->begun_wait.OnRecord(bytes))
      samples_.Add(*thread, *missed, {}, {});
    if (header.kind == RECORD_PYTHON)
      return thread->python_record.assign(bytes.begin(), bytes.end());
    memory_.OnActivity(header.pid, MomentOf(header),
                       static_cast<int64_t>(header.shared_pages) * kPageBytes);
    if (is_memory) return ApplyMemory(*thread, bytes);
    if (header.kind == RECORD_MARK) {
      thread->last = std::ranges::max(thread->last, MomentOf(header), {}, &Moment::time_ns);
      ++counts_.marks;
      const auto& record = *reinterpret_cast<const mark_record*>(bytes.data());
      return observer_->OnMark(*thread->process, header, bytes.subspan(sizeof record, record.size));
    }
    if (header.kind == RECORD_PROBE || header.kind == RECORD_WATCH) {
      thread->last = std::ranges::max(thread->last, MomentOf(header), {}, &Moment::time_ns);
      if (header.kind == RECORD_WATCH) {
        const auto& hit = reinterpret_cast<const python_record&>(header);
        registers_.OnHit(header.pid, hit.watched_address, MomentOf(header).time_ns);
        if (thread->hits.IsDuplicate(hit)) return;
      }
      const uint32_t series =
          header.kind == RECORD_WATCH
              ? observer_->OnWatch(*thread->process, bytes)
              : observer_->OnProbe(*thread->process,
                                   *reinterpret_cast<const probe_record*>(bytes.data()));
      ++counts_.hits;
      if (series != 0) ++counts_.hits_of_series[std::countr_zero(series)];
      return;
    }
    ++counts_.stacks;
    const auto& record = *reinterpret_cast<const stack_record*>(bytes.data());
    // Its thread has more waits than stacks, and a long one gets its stack only from a sweep.
    if (header.kind == RECORD_WAIT && (record.flags & STACK_EXACT) == 0 &&
        !subscription_->features().sched_exit) {
      interval_.OnChange(MomentOf(header).time_ns);
    }
    if (header.kind != RECORD_SAMPLE && record.state != STATE_PREEMPTED &&
        subscription_->features().bpf) {
      ++counts_.wait_stacks;
    }
    samples_.Add(*thread, record, bytes.subspan(sizeof record, record.stack_bytes),
                 thread->PythonRecordFor(header));
  }

  void ApplyMemory(TargetThread& thread, std::span<const uint8_t> bytes) {
    const auto& small = *reinterpret_cast<const memory_record*>(bytes.data());
    const int64_t time_ns = MomentOf(small.header).time_ns;
    if (small.header.kind == RECORD_MEMORY)
      return memory_.OnEvent(thread.id, time_ns, small.event, nullptr);
    const auto& record = *reinterpret_cast<const stack_record*>(bytes.data());
    // Hits have a budget of their own, which a lower rate would not ease.
    const bool is_hit = record.memory.kind >= MEMORY_ALLOCATION;
    const OneOffWork one_off(is_hit);
    if (!is_hit) ++counts_.stacks;
    memory_.OnEvent(
        thread.id, time_ns, record.memory,
        samples_.StackOf(thread, record, bytes.subspan(sizeof record, record.stack_bytes),
                         thread.PythonRecordFor(record.header)));
  }

  void Apply(const SidebandRecord& record) {
    if (tree_.threads().contains(record.tid)) interval_.OnChange(record.time_ns);
    tree_.OnSideband(record);
  }
  void Apply(const SampleBuilder::Intervals& intervals) { samples_.set_intervals(intervals); }
  void Apply(const ClockReading& reading) { output_.Add(reading); }

  void Apply(const Subscription::Snapshot& snapshot) {
    if (!tree_.threads().contains(snapshot.record.header.tid)) return;
    if (TargetThread* thread = tree_.ThreadOf(snapshot.record.header)) {
      samples_.Add(*thread, snapshot.record, snapshot.stack, snapshot.python);
    }
  }

  void Apply(const Gap& gap) {
    output_.Add(gap);
    observer_->OnLoss(gap);
    if (gap.cause == Gap::Cause::kRingFull) counts_.hits += gap.lost_other;
    exits_may_be_lost_ |= gap.lost_other != 0;
  }

  const int32_t pid_;
  const int64_t window_ns_;
  const SamplingEvent event_;
  const UniqueFd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  RawEvents output_;
  std::unique_ptr<Subscription> subscription_;
  DebugRegisters registers_;
  PythonRuntime runtime_;
  std::unique_ptr<Observer> observer_;
  int64_t observer_due_ns_ = INT64_MAX;
  CpuLimits limits_{&output_};
  MemoryWatch memory_;
  int64_t memory_due_ns_ = INT64_MAX;
  GpuWatch gpus_{&output_};
  TargetTree tree_;
  StandingWaits standing_{[this] { return tree_.ThreadIds(); }};
  SampleBuilder samples_;
  WaitSweeper sweeper_;
  std::multimap<int64_t, SideRecord> side_;  // By time.
  bool exits_may_be_lost_ = false;
  PollInterval interval_{MonotonicNow()};
  int64_t round_ended_ns_ = MonotonicNow();
  CollectorCounts counts_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Collector>> Collector::Start(
    const absl::StatusOr<std::shared_ptr<KernelProbes>>& kernel, const CollectorOptions& options,
    const MakeObserver& make_observer) {
  // New code needs its probes at once; otherwise changes can wait for the next poll.
  const BpfSubscription::Options wanted{.event = options.event,
                                        .urgent = options.follows_new_code,
                                        .restricted = !options.rights->everything};
  ASSIGN_OR_RETURN(
      auto subscription,
      kernel.ok() ? BpfSubscription::Create(*kernel, wanted)
                  : MakeThreadSubscription(options.event, std::string(kernel.status().message())));
  auto collector = std::make_unique<RingCollector>(options, std::move(subscription), make_observer);
  RETURN_IF_ERROR(collector->Enrol());
  return collector;
}

}  // namespace stepscope
