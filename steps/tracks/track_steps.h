#ifndef STEPSCOPE_STEPS_TRACKS_TRACK_STEPS_H_
#define STEPSCOPE_STEPS_TRACKS_TRACK_STEPS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "steps/boundary_source.h"
#include "steps/python/track_source.h"
#include "steps/series_names.h"
#include "steps/tracks/process_tracks.h"

namespace stepscope {

// The steps of asyncio tasks and greenlets, and the requests of Python servers.
class TrackSteps final : public BoundarySource, public TrackSource {
 public:
  // `series` and `loops` must outlive it. `loops` may be null unless it `discovers`.
  TrackSteps(bool discovers, SeriesNames* series, LoopSearch* loops,
             const ObserverContext& context);

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override;
  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override;
  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override;
  void OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                    std::span<const ModulePtr> expected) override;
  uint32_t OnWatch(const TargetProcess& process, std::span<const uint8_t> bytes) override;
  void OnMark(const TargetProcess& process, const record_header& header,
              std::span<const uint8_t> mark) override;
  void OnStack(const TargetProcess& process, int32_t tid, const StackObservation& seen) override;
  void OnWaitEnd(int32_t tid, const Sample& wait) override;
  void OnLoss(const Gap& gap) override;
  int64_t OnIdle(int64_t now_ns) override;
  void UseSamplesFor(uint32_t series) override { run_.sampled_series |= 1U << series; }
  void Finish() override;

  void OnNamedCode(const TargetProcess& process, std::span<const StepCodePtr> codes) override;

 private:
  const PythonProcess* PythonOf(int32_t pid) const;
  ProcessTracks& TracksOf(const TargetProcess& process);
  Rival RivalOf(const ThreadId& thread) const;
  void Decide(int64_t now_ns, bool is_last);

  TrackRun run_;
  std::map<int32_t, ProcessTracks> processes_;
  absl::flat_hash_map<int32_t, int32_t> pid_of_thread_;
  int64_t decided_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_TRACK_STEPS_H_
