#include "steps/tracks/server_threads.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"
#include "base/code_origin.h"
#include "collector/reasons/listeners.h"

namespace stepscope {
namespace {

// It doubles with each look in vain.
constexpr int64_t kFirstBusyPatienceNs = 30 * kMillisecond;
constexpr int64_t kLongestBusyPatienceNs = 30 * kSecond;

// Outermost first.
std::vector<uint64_t> CodeOn(const PythonStack& stack) {
  std::vector<uint64_t> code;
  for (const PythonFrame& frame : stack.frames | std::views::reverse)
    code.push_back(frame.code == nullptr ? 0 : frame.code->head().address);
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

void ServerThreads::OnWait(const ThreadId& thread, const StackObservation& seen) {
  const Server* known = Find(thread.tid);
  const auto& stack = static_cast<const PythonStack&>(*seen.managed);
  waiting_.erase(thread.tid);
  if (const auto busy = busy_loops_.find(thread.tid);
      busy != busy_loops_.end() && IsEpollWait(seen.sample->syscall))
    busy->second.time_ns = seen.to.time_ns;
  if (stack.activity.waiting_for_gil || stack.end != PythonStack::End::kRoot) return;
  if (seen.sample->waits_for_clients() && (known == nullptr || !known->accepts)) {
    const std::vector<uint64_t> code = CodeOn(stack);
    servers_[thread.tid] = {true, {code.begin(), code.end()}};
  } else if (!servers_.empty() && known == nullptr &&
             MayAwaitWork(stack, thread.tid == thread.pid)) {
    waiting_[thread.tid] = CodeOn(stack);
    OnWaitEnd(thread.tid, *seen.sample);
  }
}

void ServerThreads::OnSample(int32_t tid, const StackObservation& seen, size_t loop_frames) {
  const bool accepts = seen.record->kernel_frames > 0 &&
                       IsAccept(static_cast<int32_t>(seen.record->registers[REGISTER_SYSCALL]));
  if ((!accepts && loop_frames == 0) || servers_.contains(tid)) return;
  std::vector<uint64_t> code = CodeOn(static_cast<const PythonStack&>(*seen.managed));
  if (loop_frames != 0) {
    BusyLoop& busy =
        busy_loops_.try_emplace(tid, seen.to.time_ns, kFirstBusyPatienceNs).first->second;
    if (seen.to.time_ns - busy.time_ns < busy.patience_ns) return;
    busy = {seen.to.time_ns, std::min(2 * busy.patience_ns, kLongestBusyPatienceNs)};
    if (!PollsForClients(tid)) return;
    code.resize(loop_frames);
  }
  servers_[tid] = {true, {code.begin(), code.end()}};
}

void ServerThreads::OnWaitEnd(int32_t tid, const Sample& wait) {
  if (!servers_.contains(wait.waker.tid) || wait.waker.pid != wait.thread.pid) return;
  if (const auto code = waiting_.extract(tid))
    servers_[tid] = {false, {code.mapped().begin(), code.mapped().end()}};
}

void ServerThreads::Forget(int32_t tid) {
  servers_.erase(tid);
  waiting_.erase(tid);
  busy_loops_.erase(tid);
}

const ServerThreads::Server* ServerThreads::Find(int32_t tid) const {
  const auto found = servers_.find(tid);
  return found == servers_.end() ? nullptr : &found->second;
}

}  // namespace stepscope
