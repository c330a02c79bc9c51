#include "steps/tracks/server_threads.h"

#include <algorithm>

#include "base/code_origin.h"
#include "collector/reasons/listeners.h"

namespace stepscope {
namespace {

// A server may wait a few times before it listens. The pause doubles with each check.
constexpr int64_t kFirstListenerPauseNs = 20 * kMillisecond;
constexpr int64_t kLongestListenerPauseNs = 10 * kSecond;

class CopiedStack final : public Memory {
 public:
  explicit CopiedStack(const StackCopy* copy) : copy_(copy) {}
  bool Read(uint64_t address, void* out, size_t size) override {
    return size == sizeof address && copy_->Read(address, static_cast<uint64_t*>(out));
  }

 private:
  const StackCopy* copy_;
};

std::vector<uint64_t> CodeOn(const PythonStack& stack) {
  std::vector<uint64_t> code;
  for (const PythonFrame& frame : stack.frames) {
    if (frame.code != nullptr) code.push_back(frame.code->head().address);
  }
  return code;
}

// A helper may take its work from a queue in a loop of its own. A wait deeper in the job's code is
// part of some work.
bool MayAwaitWork(const PythonStack& stack, bool is_main_thread) {
  return std::ranges::count_if(stack.frames, [](const PythonFrame& frame) {
           return frame.code != nullptr && OriginOf(frame.code->file()) == CodeOrigin::kJob;
         }) <= (is_main_thread ? 0 : 1);
}

}  // namespace

void ServerThreads::OnThreadStart(const TargetProcess& process,
                                  const TreeObserver::NewThread& thread) {
  if (thread.creator.pid == process.pid && servers_.contains(thread.creator.tid))
    servers_[thread.tid] = {};
}

void ServerThreads::OnWait(const PythonProcess& python, int32_t tid, const StackObservation& seen) {
  const Server* known = Find(tid);
  if (known != nullptr && (known->accepts || !known->idle_code.empty())) return;
  const auto& stack = static_cast<const PythonStack&>(*seen.managed);
  Other& thread = others_[tid];
  thread.idle_code.reset();
  if (stack.activity.waiting_for_gil || stack.end != PythonStack::End::kRoot) return;
  if (Accepts(python, seen, thread)) {
    const std::vector<uint64_t> code = CodeOn(stack);
    servers_[tid] = {true, {code.begin(), code.end()}};
  } else if (!servers_.empty() && known == nullptr &&
             MayAwaitWork(stack, tid == python.target->pid)) {
    thread.idle_code = CodeOn(stack);
    OnWaitEnd(tid, *seen.sample);
  }
}

void ServerThreads::OnWaitEnd(int32_t tid, const Sample& wait) {
  const auto thread = others_.find(tid);
  if (thread == others_.end() || !servers_.contains(wait.waker.tid)) return;
  if (const auto& code = thread->second.idle_code; code && wait.waker.pid == wait.thread.pid)
    servers_[tid] = {false, {code->begin(), code->end()}};
}

bool ServerThreads::Accepts(const PythonProcess& python, const StackObservation& seen,
                            Other& thread) {
  const stack_record& wait = *seen.record;
  const int64_t now_ns = seen.to.time_ns;
  if (!CanWaitForClients(static_cast<int32_t>(wait.registers[REGISTER_SYSCALL])) ||
      now_ns < thread.next_check_ns || checks_.IsEmpty(now_ns)) {
    return false;
  }
  thread.pause_ns = std::clamp(2 * thread.pause_ns, kFirstListenerPauseNs, kLongestListenerPauseNs);
  thread.next_check_ns = now_ns + thread.pause_ns;
  const int64_t cpu_before_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  CopiedStack stack(seen.copy);
  const bool accepts = WaitsForClients(wait, stack, *python.memory);
  checks_.Take((ReadClock(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns) / kMicrosecond, now_ns);
  return accepts;
}

void ServerThreads::Forget(int32_t tid) {
  servers_.erase(tid);
  others_.erase(tid);
}

const ServerThreads::Server* ServerThreads::Find(int32_t tid) const {
  const auto found = servers_.find(tid);
  return found == servers_.end() ? nullptr : &found->second;
}

}  // namespace stepscope
