#include "profile/thread_history.h"

#include <algorithm>
#include <tuple>

#include "base/clock.h"
#include "profile/reasons.h"

namespace stepscope {
namespace {

constexpr size_t kMaxSpans = 32'768;
constexpr size_t kFewestSpansOfAThread = 16;
constexpr size_t kMostSpansOfAThread = 2048;
constexpr size_t kMaxEndedThreads = 2048;
constexpr size_t kMaxWorkingThreads = 64;
constexpr size_t kMaxSuspendedTracks = 16'384;
// The tracks share these, so that a few can each keep several batches of short steps.
constexpr size_t kMaxSuspensions = 262'144;
// A parent wakes a little after its child's end.
constexpr int64_t kChildEndSlackNs = 20 * kMillisecond;

template <typename Spans>
void MergeOlderHalf(Spans& spans) {
  const auto middle = spans.begin() + std::ssize(spans) / 2;
  std::map<std::tuple<PathId, v1::Reason, int32_t, uint64_t>, ThreadSpan> alike;
  for (auto span = spans.begin(); span != middle; ++span) {
    const auto [entry, added] =
        alike.try_emplace({span->path, span->reason, span->awaited_tid, span->track}, *span);
    ThreadSpan& sum = entry->second;
    sum.merged = true;
    if (added) continue;
    sum.start_ns = std::min(sum.start_ns, span->start_ns);
    sum.end_ns = span->end_ns;
    sum.weight_ns += span->weight_ns;
  }
  std::vector<ThreadSpan> merged;
  merged.reserve(alike.size());
  for (auto& [key, span] : alike) merged.push_back(std::move(span));
  std::ranges::stable_sort(merged, std::greater(), &ThreadSpan::weight_ns);
  merged.resize(std::min(merged.size(), spans.size() / 4));
  std::ranges::stable_sort(merged, {}, &ThreadSpan::end_ns);
  spans.erase(spans.begin(), middle);
  spans.insert(spans.begin(), merged.begin(), merged.end());
}

}  // namespace

v1::Reason ReasonOf(const v1::Sample& sample) {
  if (sample.reason() != v1::REASON_UNSPECIFIED && v1::Reason_IsValid(sample.reason()))
    return sample.reason();
  return sample.blocked_ns() > 0 ? v1::REASON_OTHER_WAIT : v1::REASON_CPU;
}

v1::Reason QueueReasonOf(const v1::Sample& sample) {
  if (sample.throttled()) return v1::REASON_THROTTLED;
  const bool spins = sample.reason() == v1::REASON_SPIN || sample.reason() == v1::REASON_DEVICE;
  return spins && sample.state() == v1::THREAD_STATE_PREEMPTED ? sample.reason()
                                                               : v1::REASON_RUN_QUEUE;
}

double ThreadSpan::WeightIn(int64_t from_ns, int64_t to_ns) const {
  const int64_t inside = std::min(end_ns, to_ns) - std::max(start_ns, from_ns);
  if (inside <= 0) return 0;
  return static_cast<double>(weight_ns) * static_cast<double>(inside) /
         static_cast<double>(end_ns - start_ns);
}

void ThreadHistory::Add(const v1::Batch& batch, CodePaths::Reader& stacks) {
  for (const v1::Thread& thread : batch.threads()) AddThread(thread, batch.run());
  for (const v1::Sample& sample : batch.samples()) {
    Thread& thread = threads_[sample.tid()];
    if (thread.info == nullptr) {
      v1::Thread unannounced;
      unannounced.set_pid(sample.pid());
      unannounced.set_tid(sample.tid());
      AddThread(unannounced, batch.run());
    }
    AddSample(sample, batch.run().start_unix_ns() + sample.offset_ns(),
              stacks.PathOf(sample.stack()), thread);
    if (sample.cpu_ns() == 0 || (!working_tids_.empty() && working_tids_[0] == sample.tid()))
      continue;
    std::erase(working_tids_, sample.tid());
    working_tids_.push_front(sample.tid());
  }
  working_tids_.resize(std::min(working_tids_.size(), kMaxWorkingThreads));
  for (const v1::Sample& suspension : batch.suspensions()) {
    AddSuspension(suspension, batch.run().start_unix_ns() + suspension.offset_ns(),
                  stacks.PathOf(suspension.stack()));
  }
}

void ThreadHistory::AddSuspension(const v1::Sample& suspension, int64_t time_ns, PathId path) {
  if (suspension.blocked_ns() == 0 || !IsSuspended(suspension.reason())) return;
  std::vector<ThreadSpan>& spans = suspensions_[TrackOf(suspension)];
  if (!spans.empty() && spans.back().ongoing) spans.pop_back();
  if (spans.size() >= std::clamp(kMaxSuspensions / suspensions_.size(), kFewestSpansOfAThread,
                                 4 * kMostSpansOfAThread))
    MergeOlderHalf(spans);
  spans.push_back({.start_ns = time_ns,
                   .end_ns = time_ns + suspension.blocked_ns(),
                   .weight_ns = suspension.blocked_ns(),
                   .path = path,
                   .reason = suspension.reason(),
                   .ongoing = suspension.wait().ongoing(),
                   .track = suspension.track_id()});
}

void ThreadHistory::AddThread(const v1::Thread& thread, const v1::Run& run) {
  Thread& known = threads_[thread.tid()];
  const bool is_new =
      known.info == nullptr || known.info->start_unix_ns() != thread.start_unix_ns();
  auto info = std::make_shared<v1::Thread>(thread);
  if (run.has_rank() && !info->has_rank()) info->set_rank(run.rank());
  known.info = std::move(info);
  if (thread.tid() != thread.pid()) return;
  if (is_new && thread.pid() != run.pid())
    process_starts_.emplace(thread.start_unix_ns(), thread.pid());
  if (thread.end_unix_ns() != 0) process_ends_.emplace(thread.end_unix_ns(), thread.pid());
}

void ThreadHistory::AddSample(const v1::Sample& sample, int64_t time_ns, PathId path,
                              Thread& thread) {
  std::deque<ThreadSpan>& spans = thread.spans;
  const v1::Wait& wait = sample.wait();
  if (sample.cpu_ns() > 0) {
    spans.push_back({.start_ns = time_ns - sample.cpu_ns(),
                     .end_ns = time_ns,
                     .weight_ns = sample.cpu_ns(),
                     .path = path,
                     .reason = ReasonOf(sample),
                     .on_cpu = true,
                     .gauge_ns = sample.gauge_ns(),
                     .track = sample.track_id()});
  }
  const int64_t woken_ns = time_ns + wait.blocked_ns();
  if (sample.blocked_ns() > 0 && wait.blocked_ns() > 0) {
    ThreadSpan span{
        .start_ns = time_ns,
        .end_ns = woken_ns,
        .weight_ns = sample.blocked_ns(),
        .path = path,
        .reason = ReasonOf(sample),
        .awaited_tid = wait.gil_holder_tid() != 0 ? wait.gil_holder_tid() : wait.waker_tid(),
        .ongoing = wait.ongoing(),
        .track = sample.track_id()};
    if (!wait.target().empty()) span.target = std::make_shared<const std::string>(wait.target());
    // Only a long wait's last piece tells who ended it.
    if (!spans.empty() && spans.back().ongoing && spans.back().end_ns == time_ns) {
      span.start_ns = spans.back().start_ns;
      span.weight_ns += spans.back().weight_ns;
      spans.pop_back();
    }
    spans.push_back(std::move(span));
  }
  if (sample.run_queue_ns() > 0 && wait.run_queue_ns() > 0) {
    spans.push_back({.start_ns = woken_ns,
                     .end_ns = woken_ns + wait.run_queue_ns(),
                     .weight_ns = sample.run_queue_ns(),
                     .path = path,
                     .reason = QueueReasonOf(sample),
                     .track = sample.track_id()});
  }
}

void ThreadHistory::KeepFrom(int64_t time_ns) {
  const size_t most = std::clamp(kMaxSpans / std::max<size_t>(threads_.size(), 1),
                                 kFewestSpansOfAThread, kMostSpansOfAThread);
  std::vector<std::pair<int64_t, int32_t>> ended;
  for (auto& [tid, thread] : threads_) {
    std::deque<ThreadSpan>& spans = thread.spans;
    // The rest of an ongoing wait is still to come.
    while (!spans.empty() && spans.front().end_ns < time_ns &&
           !(spans.size() == 1 && spans.front().ongoing)) {
      spans.pop_front();
    }
    while (spans.size() > most) MergeOlderHalf(spans);
    if (thread.info->end_unix_ns() != 0) ended.emplace_back(thread.info->end_unix_ns(), tid);
  }
  for (auto& [track, spans] : suspensions_)
    std::erase_if(spans, [&](const ThreadSpan& span) { return span.end_ns < time_ns; });
  std::erase_if(suspensions_, [&](const auto& track) {
    return track.second.empty() || suspensions_.size() > kMaxSuspendedTracks;
  });
  std::ranges::sort(ended);
  for (size_t i = 0; i < ended.size(); ++i) {
    if (ended[i].first < time_ns || ended.size() - i > kMaxEndedThreads)
      threads_.erase(ended[i].second);
  }
  for (auto* times : {&process_starts_, &process_ends_}) {
    while (!times->empty() && (times->begin()->first < time_ns || times->size() > kMaxEndedThreads))
      times->erase(times->begin());
  }
}

void ThreadHistory::ForEachSpan(int32_t tid, int64_t from_ns, int64_t to_ns,
                                absl::FunctionRef<void(const ThreadSpan&)> visit) const {
  const auto thread = threads_.find(tid);
  if (thread == threads_.end()) return;
  const std::deque<ThreadSpan>& spans = thread->second.spans;
  for (auto span = std::ranges::upper_bound(spans, from_ns, {}, &ThreadSpan::end_ns);
       span != spans.end(); ++span) {
    if (span->start_ns < to_ns) {
      visit(*span);
    } else if (!span->merged) {
      return;
    }
  }
}

void ThreadHistory::ForEachSpan(const TrackKey& track, int64_t from_ns, int64_t to_ns,
                                absl::FunctionRef<void(const ThreadSpan&)> visit) const {
  ForEachSpan(track.tid, from_ns, to_ns, [&](const ThreadSpan& span) {
    if (track.track == 0 || span.track == track.track) visit(span);
  });
  const auto suspended = suspensions_.find(track);
  if (suspended == suspensions_.end()) return;
  for (const ThreadSpan& span : suspended->second) {
    if (span.end_ns > from_ns && span.start_ns < to_ns) visit(span);
  }
}

ThreadInfo ThreadHistory::InfoOf(int32_t tid) const {
  const auto thread = threads_.find(tid);
  return thread == threads_.end() ? nullptr : thread->second.info;
}

ThreadInfo ThreadHistory::CreatorOf(const v1::Thread& thread) const {
  if (thread.creator_tid() != 0) return InfoOf(thread.creator_tid());
  return InfoOf(thread.tid() == thread.pid() ? thread.parent_pid() : thread.pid());
}

int32_t ThreadHistory::ChildThatEndedAt(int32_t pid, int64_t time_ns) const {
  int32_t child = 0;
  for (auto end = process_ends_.lower_bound(time_ns - kChildEndSlackNs);
       end != process_ends_.end() && end->first <= time_ns + kMillisecond; ++end) {
    const ThreadInfo info = InfoOf(end->second);
    if (info != nullptr && info->parent_pid() == pid) child = end->second;
  }
  return child;
}

size_t ThreadHistory::ProcessesStarted(int64_t from_ns, int64_t to_ns) const {
  return std::distance(process_starts_.lower_bound(from_ns), process_starts_.lower_bound(to_ns));
}

}  // namespace stepscope
