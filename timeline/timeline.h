#ifndef STEPSCOPE_TIMELINE_TIMELINE_H_
#define STEPSCOPE_TIMELINE_TIMELINE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "model/event.h"
#include "model/step.h"
#include "timeline/unwatched_time.h"
#include "timeline/window_holder.h"

namespace stepscope {

class WindowCutter;
struct OpenStep;

// Cuts a stream of events into steps. The same events always give the same steps.
class Timeline {
 public:
  // A call that was under way at attach is dropped if it ends sooner than this: its times would be
  // those of a fragment. One that lasts is the stuck step that the user came for.
  static constexpr int64_t kShortestFragmentNs = 1'000'000'000;

  // `first_indexes` are for a run that is resumed, by series.
  Timeline(const std::optional<TimeWindows>& windows, TimelineSink* sink,
           std::vector<uint64_t> first_indexes = {});
  ~Timeline();

  // Events of a thread that has not started, or has ended, are ignored.
  void Add(const Event& event);

  // The steps other than windows that began before `time_ns` and have not ended, oldest first.
  std::vector<const Step*> OpenSince(int64_t time_ns) const;
  // Tells the sink where those of these steps stand whose tracks are suspended.
  void TellSuspensions(std::span<const Step* const> open_steps, int64_t now_ns) const;

 private:
  struct Thread;

  void On(const ThreadStart& start);
  void On(const ThreadRename& rename);
  void On(const ThreadFacts& facts);
  void On(const ThreadEnd& end);
  void On(const Sample& sample);
  void On(const ClockReading& reading);
  void On(const StepMark& mark);
  void On(const TrackSwitch& change);
  void On(const WaitingTasks& tasks) { sink_->OnWaitingTasks(tasks); }
  void On(const MemorySample& sample) { sink_->OnMemorySample(sample); }
  void On(const MemoryReading& reading) { sink_->OnMemoryReading(reading); }
  void On(const GpuReading& reading) { sink_->OnGpuReading(reading); }
  void On(const ItemCount& items) { sink_->OnItems(items); }
  void On(const SeriesFound& series);
  void On(const LateMarks& /*for_hold_back*/) {}
  void On(const Release& /*for_hold_back*/) {}
  void On(const Gap& gap);
  void On(const WatchPause& pause) { unwatched_.Add(pause); }
  void On(const Notice& notice) { sink_->OnNotice(notice); }
  void On(const TraceChunk& chunk) { sink_->OnTrace(chunk); }

  Thread* Find(const ThreadId& id);
  bool IsWindow(const Step& step) const {
    return windows_.length_ns != 0 && step.id.series == windows_.series;
  }
  void Charge(Thread& thread, Sample sample);
  void LeaveOutIdleWait(Thread& thread, const Sample& wait);
  void Apply(Thread& thread, StepMark mark);
  void NoteIfOutsideSteps(Thread& thread);
  // These take a mark that is on its track's clock.
  void Begin(Thread& thread, const StepMark& mark);
  void End(Thread& thread, const StepMark& mark);
  void Discard(Thread& thread, const StepMark& mark);
  void AddPast(Thread& thread, const StepMark& mark);
  void KeepSamplesOf(Thread& thread);
  void Close(Thread& thread, OpenStep open, const StepMark& mark);
  void StartWindows(Thread& thread, const Moment& at);
  void NextWindow(Thread& thread, const Moment& edge);
  void CutWindowsUpTo(Thread& thread, const Moment& now);

  TimeWindows windows_;
  WindowHolder window_holder_;
  TimelineSink* sink_;
  absl::flat_hash_map<int32_t, std::unique_ptr<Thread>> threads_;
  absl::flat_hash_set<Thread*> threads_in_steps_;
  std::vector<uint64_t> next_index_;  // For each series.
  std::unique_ptr<WindowCutter> cutter_;
  UnwatchedTime unwatched_;
  uint32_t serving_loops_ = 0;  // One bit for each series.
  int64_t lossy_until_ns_ = -1;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TIMELINE_TIMELINE_H_
