#include "collector/target_tree.h"

#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace stepscope {
namespace {

using CodeChange = TreeObserver::CodeChange;

std::string NameIn(const task_record& record) {
  return {record.name, strnlen(record.name, sizeof record.name)};
}

}  // namespace

void TargetTree::OnTask(const task_record& record) {
  const int32_t tid = record.header.tid;
  if (record.header.kind == RECORD_EXEC) return Exec(record);
  if (record.header.kind == RECORD_FORBIDDEN) {
    End(record.related_tid, MomentOf(record.header), ThreadEndCause::kDetach);
    return Forbid(record.header);
  }
  if (record.header.kind == RECORD_EXIT) {
    return End(tid, MomentOf(record.header), ThreadEndCause::kExit, record.wait_status,
               record.is_oom_victim != 0);
  }
  if (const auto known = threads_.find(tid); known != threads_.end()) {
    // A fork that races with the attach is reported twice. Otherwise the last owner's exit was
    // lost.
    if (known->second.slot == record.header.slot) return;
    End(tid, known->second.last, ThreadEndCause::kDetach);
  }
  Start(record);
}

void TargetTree::Forbid(const record_header& header) {
  subscription_->Drop(header.slot, header.tid);
  if (header.tid == root_.pid) {
    root_forbidden_ = true;
  } else if (!std::exchange(noted_forbidden_, true)) {
    output_->Add(Notice{.code = Notice::Code::kProcessForbidden, .pid = header.pid});
  }
}

TargetThread* TargetTree::Start(const task_record& record) {
  const record_header& header = record.header;
  const bool is_inherited = header.kind != RECORD_FOUND && threads_.contains(record.related_tid);
  if (!is_inherited && !root_.rights->MayTrace(header.tid)) {
    subscription_->Drop(header.slot, header.tid);
    if (TraceFacts::Of(header.tid)) Forbid(header);  // Otherwise it has merely ended.
    return nullptr;
  }
  const auto [entry, is_new_process] = processes_.try_emplace(header.pid);
  TargetProcess& process = entry->second;
  process.pid = header.pid;
  process.rights = root_.rights;
  if (header.pid == header.tid) process.inner_pid = record.inner_tid;
  process.thread_slots[header.tid] = header.slot;
  TargetThread& thread = threads_[header.tid] = {.id = {header.pid, header.tid},
                                                 .slot = header.slot,
                                                 .process = &process,
                                                 .perf_map = &perf_maps_[header.pid],
                                                 .last = MomentOf(header)};
  const auto now = static_cast<int64_t>(header.time_ns);

  if (header.kind == RECORD_FOUND && header.pid == root_.pid && root_.launch_files) {
    thread.held = true;
    std::vector<ModulePtr> expected;
    for (const std::string& path : *root_.launch_files) {
      if (ModulePtr module = modules_.OpenPath(header.tid, path))
        expected.push_back(std::move(module));
    }
    CodeChanged(process, CodeChange::kAboutToLaunch, now, expected);
    return &thread;
  }
  const auto parent = threads_.find(record.related_tid);
  const bool has_creator = header.kind == RECORD_FORK && parent != threads_.end();
  Announce(thread, record, has_creator ? parent->second.id : ThreadId());
  if (!is_new_process) return &thread;
  if (has_creator) {
    process.space = parent->second.process->space;
    process.borrows_memory = record.shares_memory != 0;
    process.forked_from = parent->second.id.pid;
  } else {
    ReadMappings(process);
  }
  CodeChanged(process,
              header.kind == RECORD_FOUND ? CodeChange::kFoundAtAttach : CodeChange::kLoaded, now);
  return &thread;
}

void TargetTree::CodeChanged(const TargetProcess& process, CodeChange change, int64_t time_ns,
                             std::span<const ModulePtr> expected) {
  for (TreeObserver* observer : observers_)
    observer->OnCodeChange(process, change, time_ns, expected);
}

void TargetTree::Announce(TargetThread& thread, const task_record& record,
                          const ThreadId& creator) {
  thread.held = false;
  thread.last = MomentOf(record.header);
  thread.start_ns = thread.last.time_ns;
  thread.cpu_at_last_sample_ns = thread.last.cpu_ns;
  output_->Add(ThreadStart{.thread = thread.id,
                           .at = thread.last,
                           .name = NameIn(record),
                           .parent_pid = record.parent_pid,
                           .inner_tid = record.inner_tid,
                           .creator_tid = creator.tid});
  for (TreeObserver* observer : observers_) {
    observer->OnThreadStart(
        *thread.process, {thread.id.tid, thread.last, creator, record.header.kind == RECORD_FOUND});
  }
}

void TargetTree::Exec(const task_record& record) {
  const Moment at = MomentOf(record.header);
  const auto former = threads_.find(record.related_tid);
  if (former == threads_.end()) return;
  TargetThread& thread = former->second;
  if (thread.held) return Announce(thread, record, {});
  for (TreeObserver* observer : observers_)
    observer->OnExec(*thread.process, record.related_tid, at);
  *thread.perf_map = PerfMap::AfterExec(static_cast<int64_t>(record.header.time_ns));
  thread.last = at;
  if (record.related_tid == record.header.tid) return;
  // It has taken the main thread's number.
  Start(record);
  End(record.related_tid, at, ThreadEndCause::kExit);
}

TargetThread* TargetTree::ThreadOf(const record_header& header) {
  auto found = threads_.find(header.tid);
  if (found == threads_.end()) {
    task_record start{.header = header};
    start.header.kind = RECORD_FORK;
    return Start(start);
  }
  return found->second.held ? nullptr : &found->second;
}

void TargetTree::End(int32_t tid, const Moment& at, ThreadEndCause cause, int32_t wait_status,
                     bool is_oom_victim) {
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return;
  TargetProcess& process = *found->second.process;
  ThreadEnd end{found->second.id, at, cause, wait_status};
  // The kernel also marks a process that was exiting anyway.
  end.killed_for_memory = is_oom_victim && end.signal() == SIGKILL;
  threads_.erase(found);
  process.thread_slots.erase(tid);
  for (TreeObserver* observer : observers_) observer->OnThreadEnd(process, end);
  output_->Add(end);
  if (!process.thread_slots.empty()) return;
  perf_maps_.erase(end.thread.pid);
  processes_.erase(end.thread.pid);
}

void TargetTree::OnSideband(const SidebandRecord& record) {
  if (record.kind == SidebandRecord::Kind::kLost) {
    output_->Add(Gap{.cause = Gap::Cause::kMappingsLost,
                     .start_ns = record.time_ns,
                     .end_ns = record.time_ns,
                     .lost_other = record.lost});
    for (auto& [pid, process] : processes_) {
      ReadMappings(process);
      CodeChanged(process, CodeChange::kLoaded, record.time_ns);
    }
    return;
  }
  const auto found = processes_.find(record.pid);
  if (found == processes_.end()) return;
  TargetProcess& process = found->second;
  if (record.kind == SidebandRecord::Kind::kMapping) {
    CodeRegion region = modules_.RegionFor(record.tid, record.mapping);
    const bool from_file = region.module != nullptr;
    process.space.Map(std::move(region));
    if (from_file) CodeChanged(process, CodeChange::kLoaded, record.time_ns);
    return;
  }
  if (record.kind == SidebandRecord::Kind::kExec) {
    process.space.Clear();
    process.borrows_memory = false;
  }
  output_->Add(ThreadRename{{record.pid, record.tid}, record.name});
}

std::vector<ThreadId> TargetTree::ThreadIds() const {
  std::vector<ThreadId> ids;
  ids.reserve(threads_.size());
  for (const auto& [tid, thread] : threads_) ids.push_back(thread.id);
  return ids;
}

void TargetTree::ReadMappings(TargetProcess& process) {
  const int32_t tid = process.LiveThread();
  const std::vector<MappedRange> ranges = ReadMaps(tid);
  if (!root_.rights->MayTrace(tid)) return;
  for (const MappedRange& range : ranges) process.space.Map(modules_.RegionFor(tid, range));
}

}  // namespace stepscope
