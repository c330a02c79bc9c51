#include "timeline/work_tally.h"

#include <algorithm>
#include <string>

namespace stepscope {
namespace {

// The JVM's and V8's compilers and collectors are busy on the job's behalf, most of all at its
// start.
bool ServesRuntime(const std::string& name) {
  constexpr const char* kPrefixes[] = {"C1 Compiler", "C2 Compiler", "JVMCI", "GC Thread",
                                       "G1 ",         "VM Thread",   "V8 "};
  return std::ranges::any_of(kPrefixes,
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

void WorkTally::Start(const ThreadStart& start) {
  threads_[start.thread.tid] = {start.thread, started_++, ServesRuntime(start.name)};
}

void WorkTally::Rename(const ThreadRename& rename) {
  const auto thread = threads_.find(rename.thread.tid);
  if (thread != threads_.end()) thread->second.serves_runtime = ServesRuntime(rename.name);
}

void WorkTally::Add(const Sample& sample) {
  const auto thread = threads_.find(sample.thread.tid);
  if (thread == threads_.end()) return;
  // A thread that the disk or the GIL holds up has work of its own, and is not waiting for
  // another's.
  const bool is_held_up = sample.state == ThreadState::kDisk || sample.activity.waiting_for_gil;
  thread->second.work_ns += static_cast<double>(sample.weight.cpu_ns + sample.weight.run_queue_ns +
                                                (is_held_up ? sample.weight.blocked_ns : 0));
}

void WorkTally::Reset() {
  for (auto& [tid, thread] : threads_) thread.work_ns = 0;
}

double WorkTally::Of(const ThreadId& thread) const {
  const auto found = threads_.find(thread.tid);
  return found == threads_.end() ? 0 : found->second.work_ns;
}

std::optional<ThreadId> WorkTally::OldestWith(double work_ns) const {
  const Thread* oldest = nullptr;
  for (const auto& [tid, thread] : threads_) {
    if (thread.serves_runtime || thread.work_ns < work_ns) continue;
    if (oldest == nullptr || thread.order < oldest->order) oldest = &thread;
  }
  return oldest == nullptr ? std::nullopt : std::optional(oldest->id);
}

}  // namespace stepscope
