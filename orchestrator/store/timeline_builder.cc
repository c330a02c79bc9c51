#include "orchestrator/store/timeline_builder.h"

#include <algorithm>

#include "profile/code_traits.h"
#include "profile/stack_view.h"
#include "proto/batch.h"
#include "proto/summary.h"

namespace stepscope {
namespace {

constexpr size_t kMaxTracked = 20'000;
constexpr size_t kMaxShown = 48;
constexpr size_t kMaxShownTasks = 16;
constexpr size_t kMaxFunctionBytes = 1 << 20;

}  // namespace

TimelineBuilder::TimelineBuilder(int64_t from_ns, int64_t to_ns, int64_t columns,
                                 const TrackKey& wanted)
    : from_ns_(from_ns),
      to_ns_(to_ns),
      wanted_(wanted),
      column_ns_((to_ns - from_ns - 1) / columns + 1) {}

uint32_t TimelineBuilder::NumberOf(const v1::Function& function) {
  const auto [entry, is_new] = numbers_.try_emplace(FunctionKey(function), functions_.size());
  if (is_new) functions_.push_back(function);
  return entry->second;
}

void TimelineBuilder::Append(Track& track, const Span& span) {
  if (span.first >= span.end) return;
  if (!track.spans.empty() && track.spans.back().end == span.first &&
      track.spans.back().doing == span.doing) {
    track.spans.back().end = span.end;
  } else {
    track.spans.push_back(span);
  }
}

void TimelineBuilder::CloseColumn(Track& track) {
  const auto most =
      std::ranges::max_element(track.shares_ns, {}, [](const auto& share) { return share.second; });
  if (most != track.shares_ns.end()) Append(track, {track.column, track.column + 1, most->first});
  track.shares_ns.clear();
}

void TimelineBuilder::Paint(Track& track, int64_t start_ns, int64_t end_ns,
                            const Doing& doing) const {
  start_ns = std::max({start_ns, from_ns_, track.painted_ns});
  end_ns = std::min(end_ns, to_ns_);
  if (start_ns >= end_ns) return;
  track.painted_ns = end_ns;
  const int64_t first = (start_ns - from_ns_) / column_ns_;
  const int64_t last = (end_ns - 1 - from_ns_) / column_ns_;
  if (first != track.column) CloseColumn(track);
  track.column = first;
  if (first < last) {
    track.shares_ns[doing] += from_ns_ + (first + 1) * column_ns_ - start_ns;
    CloseColumn(track);
    Append(track, {first + 1, last, doing});
    track.column = last;
    start_ns = from_ns_ + last * column_ns_;
  }
  track.shares_ns[doing] += end_ns - start_ns;
}

void TimelineBuilder::Add(const v1::Batch& batch, int64_t run_start_ns) {
  StackFold<int> labels = LabelsOf(batch);
  const auto add = [&](const v1::Sample& sample, uint64_t track_id) {
    const int64_t time_ns = run_start_ns + sample.offset_ns();
    const Key key(sample.pid(), {sample.tid(), track_id});
    const size_t most = track_id == 0 ? kMaxTracked : kMaxTracked / 2;
    if (time_ns - sample.cpu_ns() >= to_ns_ + sample.cpu_ns() ||
        time_ns + LengthOf(sample) + sample.cpu_ns() <= from_ns_ ||
        (tracks_.size() >= most && !tracks_.contains(key) && key.second != wanted_)) {
      return;
    }
    AddSample(tracks_[key], sample, time_ns, NumberOf(batch.functions(labels.Of(sample.stack()))));
  };
  std::vector<const v1::Sample*> of_tasks;
  for (const v1::Sample& sample : batch.samples()) {
    add(sample, 0);
    if (sample.track_id() != 0) of_tasks.push_back(&sample);
  }
  for (const v1::Sample& suspension : batch.suspensions()) {
    if (suspension.track_id() != 0) of_tasks.push_back(&suspension);
  }
  std::ranges::stable_sort(of_tasks, {}, &v1::Sample::offset_ns);
  for (const v1::Sample* sample : of_tasks) add(*sample, sample->track_id());
}

void TimelineBuilder::AddSample(Track& track, const v1::Sample& sample, int64_t time_ns,
                                uint32_t function) const {
  // Waits have exact times. Samples on the CPU share what lies between.
  const bool is_wait = sample.has_wait();
  const int64_t start_ns = is_wait ? time_ns : time_ns - sample.cpu_ns();
  Paint(track, track.painted_ns,
        std::min(track.running_until_ns, is_wait ? time_ns : time_ns - sample.cpu_ns() / 2),
        track.running);
  if (!is_wait) {
    if (time_ns >= from_ns_ && time_ns < to_ns_)
      track.cpu_ns = SaturatingSum(track.cpu_ns, sample.cpu_ns());
    track.running = {sample.reason() == v1::REASON_UNSPECIFIED ? v1::REASON_CPU : sample.reason(),
                     function, 0};
    track.running_until_ns = time_ns + sample.cpu_ns();
    Paint(track, start_ns, time_ns, track.running);
    return;
  }
  const v1::Wait& wait = sample.wait();
  const int64_t ready_ns = time_ns + wait.blocked_ns();
  Paint(track, time_ns, ready_ns,
        {sample.reason() == v1::REASON_UNSPECIFIED ? v1::REASON_OTHER_WAIT : sample.reason(),
         function, wait.for_gil() ? wait.gil_holder_tid() : wait.waker_tid()});
  Paint(track, ready_ns, ready_ns + wait.run_queue_ns(),
        {sample.throttled() ? v1::REASON_THROTTLED : v1::REASON_RUN_QUEUE, function, 0});
}

void TimelineBuilder::Finish(v1::Timeline* timeline) {
  std::vector<decltype(tracks_)::value_type*> shown;
  for (auto& entry : tracks_) {
    Track& track = entry.second;
    Paint(track, track.painted_ns, track.running_until_ns, track.running);
    CloseColumn(track);
    if (!track.spans.empty()) shown.push_back(&entry);
  }
  timeline->set_from_unix_ns(from_ns_);
  timeline->set_to_unix_ns(to_ns_);
  timeline->set_column_ns(column_ns_);
  std::ranges::stable_sort(shown, std::greater(), [&](const auto* entry) {
    const TrackKey& key = entry->first.second;
    return std::tuple(key == wanted_, key.tid == wanted_.tid, entry->second.cpu_ns,
                      entry->second.spans.size());
  });
  size_t threads = 0;
  size_t tasks = 0;
  std::erase_if(shown, [&](const auto* entry) {
    return entry->first.second.track == 0 ? ++threads > kMaxShown : ++tasks > kMaxShownTasks;
  });
  timeline->set_thread_count(threads);
  std::ranges::sort(shown, {}, [](const auto* entry) { return entry->first; });
  absl::flat_hash_map<uint32_t, uint32_t> listed;
  size_t bytes = 0;
  for (const auto* entry : shown) {
    v1::Timeline::Track& track = *timeline->add_tracks();
    track.set_pid(entry->first.first);
    track.set_tid(entry->first.second.tid);
    track.set_track_id(entry->first.second.track);
    track.set_cpu_ns(entry->second.cpu_ns);
    for (const Span& span : entry->second.spans) {
      const auto& [reason, function, waker] = span.doing;
      if (!listed.contains(function) && bytes < kMaxFunctionBytes) {
        listed[function] = timeline->functions_size();
        bytes += (*timeline->add_functions() = functions_[function]).ByteSizeLong();
      }
      v1::Timeline::Span& out = *track.add_spans();
      out.set_column(span.first);
      out.set_length(span.end - span.first);
      out.set_reason(reason);
      if (listed.contains(function)) out.set_function(listed[function]);
      out.set_waker_tid(waker);
    }
  }
}

}  // namespace stepscope
