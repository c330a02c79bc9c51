#ifndef STEPSCOPE_STEPS_DISCOVERY_DISCOVERY_H_
#define STEPSCOPE_STEPS_DISCOVERY_DISCOVERY_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "steps/discovery/loop_choice.h"
#include "steps/discovery/loop_series.h"
#include "steps/discovery/probe_planner.h"
#include "steps/discovery/process_steps.h"
#include "steps/discovery/target.h"
#include "steps/loop_search.h"
#include "steps/series_names.h"

namespace stepscope {

// Makes steps of a job's loops: those that the user has named, or else those that it finds, or the
// job's child processes. While it searches, it has events held back until it knows what to cut
// among them.
//
// It has no clock and no view of the target but those that it is given, so the same events always
// give the same steps.
class Discovery {
 public:
  struct Options {
    int32_t root_pid = 0;
    bool searches = true;  // Otherwise it only follows the loops that are pinned.
  };

  // `series` and `target` must outlive it.
  Discovery(const Options& options, SeriesNames* series, Target* target,
            std::function<void(Event)> output);

  void Add(TargetEvent event);
  // Makes steps of a loop that the user has named.
  void Pin(SiteId site, uint32_t series);

  // Whether to add a CPU sample of the thread at this time. Call it once for each sample.
  bool AcceptsSample(int32_t tid, int64_t time_ns);
  // Whether a breakpoint times a pinned loop on some thread.
  bool HasLandmark(SiteId site) const;
  Rival RivalOf(const ThreadId& id, absl::FunctionRef<bool(int32_t tid)> is_exempt) const;

 private:
  // Whose loop is likeliest to be the job's: the least comes first.
  struct Rank {
    auto operator<=>(const Rank&) const = default;

    int generation = 0;  // Of its process, from the target.
    bool is_helper = false;
  };
  struct Thread {
    ThreadLoops loops;
    ProbePlanner planner;
    ProcessSteps::Traits process;  // As of its latest survey, or its end.
    std::vector<SiteId> undecided;
    int64_t named_ns = 0;    // Its latest mark of a named step.
    int64_t sampled_ns = 0;  // Its latest CPU sample that was accepted.
    bool has_ended = false;
  };
  struct Series {
    LoopSeries loop;
    Rank rank;
    std::string name;
  };
  // A thread whose loops are looked at in this round.
  struct Surveyed {
    Thread* thread;
    Rank rank;
    double busy_share;
    LoopChoice choice;
  };

  void On(Observation seen);
  void On(const ThreadBegan& began);
  void On(const ProgramBegan& began);
  void On(const CommandRead& read) { processes_.On(read); }
  void On(const ThreadEnd& end);
  void On(const ProbeChange& change);
  void On(const StepNamed& named);
  void On(const HitsLost& lost);
  void On(const Tick& tick);

  void Track(const ThreadBegan& began);
  void Search(const Tick& tick);
  std::vector<Surveyed> Survey(const Tick& tick);
  bool Leads(const Thread& thread, int64_t now_ns) const;
  // These two say why a loop that its own thread would choose is not taken.
  bool IsOthersWork(const Surveyed& one, const LoopTally& loop,
                    std::span<const Surveyed> all) const;
  bool MustWait(const Surveyed& one, const LoopTally& loop, std::span<const Surveyed> all,
                const Tick& tick) const;
  void Adopt(const Surveyed& one, const LoopTally& loop);
  void EndRunaways();
  void PlanProbes(int64_t now_ns);
  void NoteWhyWindows(std::span<const Surveyed> all);
  void ReleaseEvents(const Tick& tick);
  void Finish();

  void UpdateTraits(Thread& thread) const;
  static Rank RankOf(const Thread& thread);
  bool IsAdopted(SiteId site) const;

  const Options options_;
  SeriesNames& names_;
  Target& target_;
  const std::function<void(Event)> output_;
  ProcessSteps processes_;
  std::map<int32_t, Thread> threads_;
  std::list<Series> series_;
  std::vector<SiteId> pinned_;
  std::map<SiteId, int64_t> ended_ns_;  // Of series that were ended, or refused for good.
  Notice why_windows_{.code = Notice::Code::kNoLoop};
  SiteId unfit_loop_ = 0;
  bool has_made_steps_ = false;
  int64_t released_ns_ = 0;
  int64_t searched_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_DISCOVERY_H_
