#include "steps/tracks/server_threads.h"

#include <algorithm>

#include "base/clock.h"
#include "base/code_origin.h"
#include "collector/python/code_study.h"
#include "collector/reasons/listeners.h"

namespace stepscope {
namespace {

// It doubles with each look in vain.
constexpr int64_t kFirstBusyPatienceNs = 100 * kMillisecond;
constexpr int64_t kLongestBusyPatienceNs = 30 * kSecond;

absl::flat_hash_set<uint64_t> CodeOf(std::span<const PythonFrame> frames) {
  absl::flat_hash_set<uint64_t> code;
  for (const PythonFrame& frame : frames) {
    if (frame.code != nullptr) code.insert(frame.code->head().address);
  }
  return code;
}

// A helper may take its work from a queue in a loop of its own. A wait deeper in the job's code is
// part of some work.
bool MayAwaitWork(const PythonStack& stack, bool is_main_thread) {
  return std::ranges::count_if(stack.frames, [](const PythonFrame& frame) {
           return frame.code != nullptr && frame.code->origin() == CodeOrigin::kJob;
         }) <= (is_main_thread ? 0 : 1);
}

}  // namespace

void ServerThreads::OnThreadStart(const TargetProcess& process,
                                  const TreeObserver::NewThread& thread) {
  if (thread.creator.pid == process.pid && servers_.contains(thread.creator.tid))
    servers_[thread.tid] = {};
}

void ServerThreads::AddAcceptor(const PythonProcess& python, int32_t tid,
                                std::span<const PythonFrame> frames) {
  servers_[tid] = {true, CodeOf(frames)};
  Acceptor& acceptor = acceptors_[tid] = {python.target->pid};
  for (const PythonFrame& frame : frames) {
    const FramePosition position{frame.address, frame.unit};
    if (acceptor.anchors.empty()) acceptor.anchors.push_back({position});
    if (frame.code == nullptr) continue;
    const auto& code = StudyCode(*python.memory, *python.interpreter, *frame.code).outline;
    if (code == nullptr) continue;
    for (const CodeLoop& loop : code->shape.loops()) {
      if (loop.Contains(std::max(frame.unit, 0)))
        acceptor.anchors.push_back({position, code, &loop});
    }
  }
}

void ServerThreads::OnLook(int32_t tid, const PythonStack& stack) {
  const auto acceptor = acceptors_.find(tid);
  if (acceptor == acceptors_.end() || acceptor->second.anchors.empty() ||
      stack.end != PythonStack::End::kRoot)
    return;
  for (const Anchor& anchor : acceptor->second.anchors) {
    const auto frame =
        std::ranges::find(stack.frames, anchor.position.address, &PythonFrame::address);
    if (frame == stack.frames.end()) continue;
    if (anchor.loop == nullptr ? frame->unit == anchor.position.unit
                               : frame->code != nullptr && frame->code->key() == anchor.code->key &&
                                     anchor.loop->Contains(std::max(frame->unit, 0))) {
      return;
    }
  }
  Forget(tid);
}

void ServerThreads::OnWait(const PythonProcess& python, int32_t tid, const StackObservation& seen) {
  const auto& stack = static_cast<const PythonStack&>(*seen.managed);
  waiting_.erase(tid);
  const auto busy = busy_loops_.find(tid);
  if (busy != busy_loops_.end() && IsEpollWait(seen.sample->syscall))
    busy->second.time_ns = seen.to.time_ns;
  if (stack.activity.waiting_for_gil || stack.end != PythonStack::End::kRoot) return;
  if (seen.sample->waits_for_clients()) {
    if (!acceptors_.contains(tid)) AddAcceptor(python, tid, stack.frames);
  } else if (!servers_.empty() && !servers_.contains(tid) &&
             MayAwaitWork(stack, tid == python.target->pid)) {
    waiting_[tid] = CodeOf(stack.frames);
    OnWaitEnd(tid, *seen.sample);
  }
}

void ServerThreads::OnSample(const PythonProcess& python, int32_t tid, const StackObservation& seen,
                             size_t loop_frames) {
  const bool accepts = seen.record->kernel_frames > 0 &&
                       IsAccept(static_cast<int32_t>(seen.record->registers[REGISTER_SYSCALL]));
  if ((!accepts && loop_frames == 0) || servers_.contains(tid)) return;
  const std::span<const PythonFrame> frames = static_cast<const PythonStack&>(*seen.managed).frames;
  if (loop_frames == 0) return AddAcceptor(python, tid, frames);
  BusyLoop& busy =
      busy_loops_.try_emplace(tid, seen.to.time_ns, kFirstBusyPatienceNs).first->second;
  if (seen.to.time_ns - busy.time_ns < busy.patience_ns) return;
  busy = {seen.to.time_ns, std::min(2 * busy.patience_ns, kLongestBusyPatienceNs)};
  // The listener is another thread's if that one has waited on it.
  const auto is_sibling = [&](const auto& other) { return other.second.pid == python.target->pid; };
  if (std::ranges::none_of(acceptors_, is_sibling) && PollsForClients(tid))
    AddAcceptor(python, tid, frames.last(loop_frames));
}

void ServerThreads::OnWaitEnd(int32_t tid, const Sample& wait) {
  if (!servers_.contains(wait.waker.tid) || wait.waker.pid != wait.thread.pid) return;
  if (auto code = waiting_.extract(tid)) servers_[tid] = {false, std::move(code.mapped())};
}

void ServerThreads::Forget(int32_t tid) {
  servers_.erase(tid);
  acceptors_.erase(tid);
  waiting_.erase(tid);
  busy_loops_.erase(tid);
}

const ServerThreads::Server* ServerThreads::Find(int32_t tid) const {
  const auto found = servers_.find(tid);
  return found == servers_.end() ? nullptr : &found->second;
}

}  // namespace stepscope
