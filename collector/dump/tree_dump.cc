#include "collector/dump/tree_dump.h"

#include <deque>
#include <ranges>

#include "collector/dump/thread_reader.h"
#include "collector/process/module_cache.h"
#include "collector/python/python_runtime.h"
#include "collector/reasons/wait_targets.h"
#include "collector/stack_composer.h"
#include "collector/symbols/symbolizer.h"
#include "collector/threads/waiting_thread.h"

namespace stepscope {
namespace {

// The command waits 15 s for a daemon's answer.
constexpr int64_t kLongestDumpNs = 10 * kSecond;

class TreeDumper {
 public:
  explicit TreeDumper(const DumpOptions& options)
      : options_(options), pids_(ListProcessTree(options.pid, options.except_pid)) {}

  TreeDump Run() && {
    for (const int32_t pid : pids_) {
      const std::optional<ProcStat> stat = ReadStat(pid);
      if (!stat || !HasRoom()) continue;
      ProcessDump process{pid, stat->parent_pid, ReadProcStrings(pid, "cmdline")};
      const ProcessDump::State state = Read(process);
      // Nothing that has been read of a process counts unless it is still the caller's.
      if (state != ProcessDump::State::kLive)
        process = {pid, stat->parent_pid, {stat->name}, state};
      dump_.processes.push_back(std::move(process));
    }
    return std::move(dump_);
  }

 private:
  bool HasRoom() {
    dump_.truncated |= MonotonicNow() > deadline_ns_ || options_.spare_bytes() < 0;
    return !dump_.truncated;
  }

  std::vector<ThreadId> AllThreads() const {
    std::vector<ThreadId> threads;
    for (const int32_t pid : pids_) {
      if (!options_.rights->MayTrace(pid)) continue;
      for (const int32_t tid : ListThreads(pid)) threads.push_back({pid, tid});
    }
    return threads;
  }

  ProcessDump::State Read(ProcessDump& dump) {
    TargetProcess target{
        .pid = dump.pid, .inner_pid = InnerTid(dump.pid), .rights = options_.rights};
    for (const int32_t tid : ListThreads(dump.pid)) {
      const std::optional<ProcStat> stat = ReadStat(tid);
      if (!stat || stat->exiting()) continue;
      target.thread_slots[tid] = 0;
      threads_.Add({dump.pid, tid});
    }
    if (target.thread_slots.empty()) return ProcessDump::State::kZombie;
    // It can be read only for as long as the process runs the same program.
    ProgramMemory memory(target.LiveThread(), *options_.rights);
    const std::vector<MappedRange> ranges = ReadMaps(target.LiveThread());
    const auto is_readable = [&] {
      uint8_t byte = 0;
      return std::ranges::any_of(
          ranges, [&](const MappedRange& range) { return memory.Read(range.start, &byte, 1); });
    };
    if (is_readable()) {
      for (const MappedRange& range : ranges)
        target.space.Map(modules_.RegionFor(target.LiveThread(), range));
      ReadStacks(target, dump);
      if (is_readable()) return ProcessDump::State::kLive;
    }
    const std::optional<ProcStat> stat = ReadStat(target.LiveThread());
    return !stat || stat->exiting() ? ProcessDump::State::kZombie : ProcessDump::State::kForbidden;
  }

  void ReadStacks(TargetProcess& target, ProcessDump& dump) {
    runtime_.OnCodeChange(target, TreeObserver::CodeChange::kFoundAtAttach, 0, {});
    // All are read before any is unwound, so that they are of nearly one moment.
    std::deque<std::pair<ThreadId, Subscription::Snapshot>> snapshots;
    const Subscription::SnapshotReader read_python = runtime_.WaitingThreadReader();
    for (const int32_t tid : target.thread_slots | std::views::keys) {
      if (!HasRoom()) break;
      auto snapshot = threads_.Read({target.pid, tid}, [&](Subscription::Snapshot& waiting) {
        read_python(waiting);
        StandingWaits::ReadFileOf(waiting.record);
      });
      if (snapshot) snapshots.emplace_back(ThreadId{target.pid, tid}, *std::move(snapshot));
    }
    PerfMap perf_map;
    perf_map.CatchUp(target, [this] { return HasRoom(); });
    for (; !snapshots.empty(); snapshots.pop_front())
      AddSample(target, perf_map, snapshots.front().first, snapshots.front().second);
    for (Event& event : symbolizer_.Name(events_.Take())) {
      if (auto* notice = std::get_if<Notice>(&event)) dump_.notices.push_back(std::move(*notice));
      if (auto* sample = std::get_if<Sample>(&event))
        dump.threads.push_back({.name = ReadStat(sample->thread.tid).value_or(ProcStat()).name,
                                .sample = std::move(*sample)});
    }
    if (const PythonProcess* python = runtime_.stacks().processes().Find(target.pid))
      AddPython(*python, dump);
    target.thread_slots.clear();
    runtime_.OnThreadEnd(target, {});
  }

  void AddSample(const TargetProcess& target, PerfMap& perf_map, const ThreadId& thread,
                 const Subscription::Snapshot& snapshot) {
    const stack_record& record = snapshot.record;
    NativeStack native;
    if ((record.flags & STACK_HAS_REGISTERS) != 0) {
      unwinder_.Unwind(target.space, FromKernelRegisters(record.registers),
                       {record.stack_address, snapshot.stack, (record.flags & STACK_WHOLE) != 0},
                       static_cast<int64_t>(record.registers[REGISTER_SYSCALL]) >= 0, &native);
    }
    ManagedStack* managed = runtime_.Decode(target.pid, snapshot.python);
    RawStack stack;
    ComposeStack(target, perf_map, {.native = &native, .managed = managed}, runtime_,
                 MonotonicNow(), &stack);
    Sample sample{.thread = thread, .state = static_cast<ThreadState>(record.state)};
    if (managed != nullptr) sample.activity = managed->activity;
    if (sample.state != ThreadState::kRunning) {
      const WaitObject object = waits_.Describe(record);
      sample.blocked_on = object.reason;
      sample.target = object.target;
    }
    events_.Add(std::move(sample), stack);
  }

  void AddPython(const PythonProcess& python, ProcessDump& dump) {
    dump.runtime = python.interpreter->Name();
    absl::flat_hash_map<uint64_t, std::string> names = ReadThreadNames(python);
    int32_t awaited_tid = 0;
    for (ThreadDump& thread : dump.threads) {
      const Sample& sample = thread.sample;
      thread.python_name = names[threads_.ThreadPointerOf(0, sample.thread.tid)];
      // The GIL may pass on while the threads are read. The latest reading counts.
      if (sample.activity.holds_gil) dump.gil_holder_tid = sample.thread.tid;
      if (sample.activity.gil_holder != sample.thread && sample.activity.gil_holder.tid != 0)
        awaited_tid = sample.activity.gil_holder.tid;
    }
    if (dump.gil_holder_tid == 0) dump.gil_holder_tid = awaited_tid;
    dump.tasks = ReadTaskGroups(python, runtime_.stacks());
  }

  const DumpOptions& options_;
  const std::vector<int> pids_;
  const int64_t deadline_ns_ = MonotonicNow() + kLongestDumpNs;
  TreeDump dump_;
  RawEvents events_;
  ModuleCache modules_{options_.rights};
  ThreadReader threads_;
  PythonRuntime runtime_{&threads_, /*show_interpreter=*/false, &events_};
  Unwinder unwinder_;
  StandingWaits waits_{[this] { return AllThreads(); }};
  Symbolizer symbolizer_{options_.spare_bytes, Symbolizer::Lines::kNotOfSystem};
};

}  // namespace

TreeDump DumpTree(const DumpOptions& options) { return TreeDumper(options).Run(); }

}  // namespace stepscope
