#ifndef STEPSCOPE_STEPS_LIVE_LIVE_LOOPS_H_
#define STEPSCOPE_STEPS_LIVE_LIVE_LOOPS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/redaction.h"
#include "collector/observer_context.h"
#include "collector/perf/perf_open.h"
#include "steps/boundary_source.h"
#include "steps/discovery/discovery.h"
#include "steps/discovery/trace_writer.h"
#include "steps/live/loop_exits.h"
#include "steps/live/loop_probes.h"
#include "steps/live/path_builder.h"
#include "steps/loop_search.h"
#include "steps/pinned_loops.h"

namespace stepscope {

// Runs a Discovery on the recorded processes: it turns what the collector shows into plain events,
// and answers discovery's requests.
class LiveLoops final : public BoundarySource,
                        public PinnedLoops,
                        public LoopSearch,
                        private Target {
 public:
  struct Options {
    Discovery::Options discovery;
    bool traces = false;
    bool reads_native_code = false;
    Redaction redaction;
  };

  // `series` must outlive it.
  LiveLoops(const Options& options, SeriesNames* series, const ObserverContext& context);

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override;
  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override;
  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override;
  void OnCodeChange(const TargetProcess& /*process*/, CodeChange /*change*/, int64_t /*time_ns*/,
                    std::span<const ModulePtr> /*expected*/) override {}
  uint32_t OnProbe(const TargetProcess& process, const probe_record& record) override;
  uint32_t OnWatch(const TargetProcess& process, std::span<const uint8_t> bytes) override;
  void OnMark(const TargetProcess& process, const record_header& header,
              std::span<const uint8_t> mark) override;
  void OnStack(const TargetProcess& process, int32_t tid, const StackObservation& stack) override;
  void OnWaitEnd(int32_t tid, const Sample& wait) override;
  void OnLoss(const Gap& gap) override;
  int64_t OnIdle(int64_t now_ns) override;
  bool HasTrapAt(const TargetProcess& process, uint64_t address) const override {
    return probes_.HasTrapAt(process, address);
  }
  void Finish() override;

  void Pin(uint64_t code_key, uint64_t head, uint32_t series) override;
  void OnWatched(const TargetProcess& process, uint64_t code_key, uint64_t head,
                 int64_t since_ns) override;
  bool HasLandmark(uint64_t code_key, uint64_t head) const override;
  void OnManagedArrival(const StepMark& mark, uint64_t code_key,
                        std::optional<uint64_t> head) override;
  void OnNativeArrival(const StepMark& mark, const ModulePtr& module, uint64_t address) override;

  void Hide(const ThreadId& thread, bool is_hidden) override;
  void OnOtherStep(int32_t tid, int64_t time_ns) override { Tell(StepNamed{tid, time_ns}); }
  Rival RivalOf(const ThreadId& thread,
                absl::FunctionRef<bool(int32_t tid)> is_exempt) const override {
    return discovery_.RivalOf(thread, is_exempt);
  }
  void HoldFrom(int64_t time_ns) override { hold_from_ns_ = time_ns; }

 private:
  SiteName NameOf(SiteId site) override;
  std::string NameOfCounter(uint32_t counter) override;
  std::vector<ProbeId> LandmarksOf(const ThreadId& thread, SiteId site) override;
  void SetProbes(const ThreadId& thread, std::span<const ProbeRequest> probes) override;

  void Tell(TargetEvent event);
  void Output(Event event);
  void ForgetThread(int32_t tid);
  void ForgetProgram(int32_t pid);
  // Returns false if the command cannot be read yet.
  bool TellCommand(int32_t pid);

  const ObserverContext context_;
  const bool searches_;
  const Redaction redaction_;
  // The host's first per-thread perf event takes tens of milliseconds, which would lose passes.
  UniqueFd prepared_ = OpenIdleEvent();
  PathBuilder paths_;
  LoopProbes probes_;
  LoopExits exits_{[this](StepMark mark) { context_.output->Add(std::move(mark)); }};
  std::optional<TraceWriter> trace_;
  int64_t hold_from_ns_ = INT64_MAX;
  absl::flat_hash_set<int32_t> hidden_;
  absl::flat_hash_set<SiteId> serving_sites_;
  Discovery discovery_;
  std::map<int32_t, const TargetProcess*> processes_;
  std::vector<int32_t> unread_commands_;
  std::map<int32_t, Observation> begun_waits_;                      // By thread.
  std::map<std::pair<int32_t, SiteId>, int64_t> watched_since_ns_;  // Pinned loops, by process.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_LIVE_LIVE_LOOPS_H_
