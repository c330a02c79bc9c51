#include "collector/threads/thread_clocks.h"

#include <algorithm>
#include <cstring>

namespace stepscope {

using Kind = ThreadEvent::Kind;

Moment ThreadClocks::Thread::At(int64_t time_ns) const {
  const int64_t length = std::max<int64_t>(time_ns - since.time_ns, 0);
  if (state == STATE_RUNNING) return since.After({.cpu_ns = length});
  return since.After(state == STATE_SLEEPING ? TimeSplit{.blocked_ns = length}
                                             : TimeSplit{.run_queue_ns = length});
}

record_header ThreadClocks::Thread::Header(record_kind kind, int64_t time_ns) const {
  const Moment at = At(time_ns);
  return {kind,
          static_cast<uint32_t>(id.tid),
          id.pid,
          id.tid,
          static_cast<uint64_t>(at.time_ns),
          static_cast<uint64_t>(at.cpu_ns),
          static_cast<uint64_t>(at.blocked_ns)};
}

template <typename Record>
void ThreadClocks::Emit(const Record& record) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(&record);
  records_.emplace_back(bytes, bytes + sizeof record);
}

ThreadClocks::Thread* ThreadClocks::Find(int32_t tid) {
  const auto found = threads_.find(tid);
  return found == threads_.end() ? nullptr : &found->second;
}

void ThreadClocks::Add(ThreadEvent event) {
  if (event.kind == Kind::kFound || event.kind == Kind::kFork) return Start(event);
  if (event.kind == Kind::kExec) return Exec(event);
  Thread* thread = Find(event.thread.tid);
  if (thread == nullptr || event.time_ns < thread->since.time_ns) return;
  // One that was ready to run at the attach has turned out to be in the queue.
  if (event.kind == Kind::kSwitchIn && thread->state == STATE_RUNNING) thread->state = STATE_NEW;
  // Any record shows that it runs, even if its switch was lost.
  if (thread->state != STATE_RUNNING) SwitchIn(*thread, event.time_ns);
  if (event.kind == Kind::kSample) {
    AddSample(*thread, event);
  } else if (event.kind == Kind::kHit) {
    AddHit(*thread, event);
  } else if (event.kind == Kind::kSwitchOut) {
    thread->since = thread->At(event.time_ns);
    thread->state = event.runnable ? STATE_PREEMPTED : STATE_SLEEPING;
    thread->wait_has_stack = false;
    ++thread->switches;
  } else if (event.kind != Kind::kSwitchIn) {
    EmitTask(*thread, event.kind == Kind::kExit ? RECORD_EXIT : RECORD_FORBIDDEN, event);
    threads_.erase(event.thread.tid);
  }
}

void ThreadClocks::Start(const ThreadEvent& event) {
  Thread thread{.since = {.time_ns = event.time_ns},
                .id = event.thread,
                .state = event.runnable ? STATE_RUNNING : STATE_SLEEPING,
                .parent_pid = event.parent.pid,
                .inner_tid = event.inner_tid,
                .name = event.name};
  if (event.kind == Kind::kFork) {
    const Thread* parent = Find(event.parent.tid);
    if (parent == nullptr) return;
    thread.state = STATE_NEW;
    thread.name = parent->name;
    if (event.parent.pid == event.thread.pid) thread.parent_pid = parent->parent_pid;
  }
  if (!threads_.try_emplace(event.thread.tid, thread).second) return;
  EmitTask(thread, event.kind == Kind::kFork ? RECORD_FORK : RECORD_FOUND, event);
}

// Whichever thread execs becomes the main thread, once all others have gone.
void ThreadClocks::Exec(const ThreadEvent& event) {
  auto former = threads_.find(event.thread.tid);
  if (former == threads_.end()) {
    former = std::ranges::find(threads_, event.thread.pid,
                               [](const auto& entry) { return entry.second.id.pid; });
  }
  if (former == threads_.end()) return;
  Thread thread = std::move(former->second);
  threads_.erase(former);
  if (thread.state != STATE_RUNNING) SwitchIn(thread, event.time_ns);
  ThreadEvent exec = event;
  exec.parent = std::exchange(thread.id, event.thread);
  thread.name = event.name;
  thread.inner_tid = event.inner_tid;
  EmitTask(threads_[event.thread.tid] = std::move(thread), RECORD_EXEC, exec);
}

// Picks the waits to report as judge_wait does in waits.bpf.h.
void ThreadClocks::SwitchIn(Thread& thread, int64_t time_ns) {
  const Moment end = thread.At(time_ns);
  const TimeSplit wait = Between(thread.since, end);
  const bool exact = wait.wall_ns() >= thinned_interval_ns_ || thread.wait_has_stack;
  if (thread.state != STATE_NEW &&
      (exact || (end.time_ns - end.cpu_ns) % thinned_interval_ns_ < wait.wall_ns())) {
    Emit(stack_record{.header = thread.Header(RECORD_WAIT, time_ns),
                      .wait_blocked_ns = static_cast<uint64_t>(wait.blocked_ns),
                      .wait_queued_ns = static_cast<uint64_t>(wait.run_queue_ns),
                      .state = static_cast<uint8_t>(thread.state),
                      .flags = static_cast<uint8_t>(exact ? STACK_EXACT : 0)});
  }
  thread.since = end;
  thread.state = STATE_RUNNING;
}

void ThreadClocks::AddSample(const Thread& thread, ThreadEvent& event) {
  unsampled_ns_ += interval_ns_;
  if (unsampled_ns_ < thinned_interval_ns_) return;
  unsampled_ns_ -= thinned_interval_ns_;
  for (const auto& [kind, bytes] :
       {std::pair(RECORD_PYTHON, &event.python), std::pair(RECORD_SAMPLE, &event.stack)}) {
    if (bytes->empty()) continue;
    const record_header header = thread.Header(kind, event.time_ns);
    std::memcpy(bytes->data(), &header, sizeof header);
    records_.push_back(std::move(*bytes));
  }
}

void ThreadClocks::AddHit(const Thread& thread, const ThreadEvent& event) {
  std::vector<uint8_t>& bytes = records_.emplace_back(offsetof(python_record, frames));
  auto* record = reinterpret_cast<python_record*>(bytes.data());
  record->header = thread.Header(RECORD_WATCH, event.time_ns);
  record->watched_address = record->pc = event.address;
}

void ThreadClocks::EmitTask(const Thread& thread, record_kind kind, const ThreadEvent& event) {
  task_record record{.header = thread.Header(kind, event.time_ns),
                     .parent_pid = thread.parent_pid,
                     .related_tid = kind == RECORD_FORBIDDEN ? thread.id.tid : event.parent.tid,
                     .inner_tid = thread.inner_tid,
                     .wait_status = event.wait_status};
  thread.name.copy(record.name, sizeof record.name);
  Emit(record);
}

}  // namespace stepscope
