#include "daemon/dump_request.h"

#include <map>
#include <ranges>

#include "base/clock.h"
#include "base/installation.h"
#include "base/text.h"
#include "collector/dump/tree_dump.h"
#include "exporter/proto_enums.h"
#include "render/notices.h"

namespace stepscope {
namespace {

// No reader gets through so much, but a job with thousands of threads must fit.
constexpr size_t kMaxDumpBytes = 16 << 20;
// What a message takes in memory beside its text.
constexpr size_t kBytesOfAnItem = 160;
constexpr size_t kMaxDumpedTextBytes = 1024;
constexpr size_t kMaxDumpedWords = 64;

class DumpWriter {
 public:
  explicit DumpWriter(v1::Dump* dump) : dump_(*dump) {}

  void Add(const ProcessDump& process, const Redaction& redaction) {
    if (!HasRoom()) return;
    v1::Dump::Process& out = *dump_.add_processes();
    out.set_pid(process.pid);
    out.set_parent_pid(process.parent_pid);
    for (const std::string& word :
         redaction.Apply(process.command) | std::views::take(kMaxDumpedWords))
      out.add_command(DumpedText(word));
    out.set_state(AfterUnspecified<v1::Dump::Process::State>(process.state));
    out.set_runtime(process.runtime);
    out.set_gil_holder_tid(process.gil_holder_tid);
    for (const ThreadDump& thread : process.threads) AddThread(thread, process.gil_holder_tid);
    for (const TaskGroupDump& tasks : process.tasks) AddTasks(tasks, process.pid);
  }

 private:
  bool HasRoom() {
    if (bytes_ > kMaxDumpBytes) dump_.set_truncated(true);
    return bytes_ <= kMaxDumpBytes;
  }

  std::string DumpedText(const std::string& text) {
    bytes_ += std::min(text.size(), kMaxDumpedTextBytes);
    return ValidUtf8(text, kMaxDumpedTextBytes);
  }

  template <typename Group>
  void SetStack(const std::vector<FramePtr>& frames, Group& group) {
    bytes_ += frames.size() * kBytesOfAnItem;
    for (const FramePtr& frame : frames | std::views::reverse) {
      v1::Dump::Frame& out = *group.add_stack();
      out.set_function(DumpedText(frame->function->name));
      out.set_file(DumpedText(frame->function->file));
      out.set_line(frame->line);
      out.set_module(DumpedText(frame->function->module));
      out.set_kind(AfterUnspecified<v1::FunctionKind>(frame->function->kind));
      out.set_inlined(frame->inlined);
    }
  }

  void AddThread(const ThreadDump& thread, int32_t gil_holder_tid) {
    if (!HasRoom()) return;
    const Sample& sample = thread.sample;
    std::vector<std::pair<uint64_t, uint32_t>> places;
    places.reserve(sample.stack->frames.size());
    for (const FramePtr& frame : sample.stack->frames)
      places.emplace_back(frame->function->key, frame->line);
    v1::Dump::ThreadGroup*& group = groups_[places];
    if (group == nullptr) SetStack(sample.stack->frames, *(group = dump_.add_thread_groups()));
    v1::Dump::Thread& out = *group->add_threads();
    out.set_pid(sample.thread.pid);
    out.set_tid(sample.thread.tid);
    out.set_name(DumpedText(thread.name));
    out.set_python_name(DumpedText(thread.python_name));
    out.set_state(AfterUnspecified<v1::ThreadState>(sample.state));
    out.set_reason(AfterUnspecified<v1::Reason>(sample.reason()));
    out.set_holds_gil(sample.thread.tid == gil_holder_tid);
    if (sample.target == nullptr) return;
    out.set_target(DumpedText(sample.target->name));
    out.set_writing(sample.target->writing);
    out.mutable_holders()->Add(sample.target->holders.begin(), sample.target->holders.end());
  }

  void AddTasks(const TaskGroupDump& tasks, int32_t pid) {
    if (!HasRoom()) return;
    v1::Dump::TaskGroup& out = *dump_.add_task_groups();
    out.set_pid(pid);
    out.set_task_count(tasks.task_count);
    for (const std::string& name : tasks.names) out.add_names(DumpedText(name));
    out.set_ready(tasks.ready);
    out.set_awaited_by(DumpedText(tasks.awaited_by));
    SetStack(tasks.chain, out);
  }

  v1::Dump& dump_;
  size_t bytes_ = 0;
  std::map<std::vector<std::pair<uint64_t, uint32_t>>, v1::Dump::ThreadGroup*> groups_;
};

}  // namespace

absl::StatusOr<v1::Dump> MakeDump(const ProcessHandle& target, const DumpOrder& order) {
  v1::Dump dump;
  dump.set_time_unix_ns(MonotonicNow() + UnixOffset());
  if (ReadStat(target.pid()).value_or(ProcStat()).is_kernel_thread())
    return absl::InvalidArgumentError(
        absl::StrCat(target.pid(), " is a kernel thread; give the PID of a program"));
  const TreeDump tree = DumpTree({target.pid(), order.caller_pid,
                                  std::make_shared<const Rights>(order.rights), order.spare_bytes});
  if (target.exited() || tree.processes.empty())
    return absl::NotFoundError(
        absl::StrCat("process ", target.pid(), " has ended; give a running one"));
  if (tree.processes[0].state == ProcessDump::State::kForbidden) {
    return absl::PermissionDeniedError(absl::StrCat(
        "no permission to read the memory of process ", target.pid(),
        ", which needs CAP_SYS_PTRACE; run: ", CommandAsRoot(absl::StrCat("dump ", target.pid()))));
  }
  dump.set_truncated(tree.truncated);
  DumpWriter writer(&dump);
  for (const ProcessDump& process : tree.processes) writer.Add(process, order.redaction);
  for (const Notice& notice : tree.notices) *dump.add_notices() = Render(notice);
  return dump;
}

}  // namespace stepscope
