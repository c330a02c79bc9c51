#ifndef STEPSCOPE_STEPS_DISCOVERY_LOOP_SEARCH_H_
#define STEPSCOPE_STEPS_DISCOVERY_LOOP_SEARCH_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "steps/discovery/child_steps.h"
#include "steps/discovery/loop_choice.h"
#include "steps/discovery/loop_names.h"
#include "steps/discovery/loop_trials.h"
#include "steps/discovery/routines.h"
#include "steps/native/call_tracker.h"

namespace stepscope {

// Whose loop is likeliest to be the job's: the least comes first.
struct ThreadRank {
  auto operator<=>(const ThreadRank&) const = default;

  bool polls = false;
  int generation = 0;  // Of its process, from the target.
  bool is_helper = false;
};

struct Discovery {
  Site site;  // Valid until the next sight.
  StepSpec spec;
  SiteName name;
  ThreadId thread;
  ThreadRank rank;
  int64_t period_ns = 0;
  std::string why_no_probe;  // Empty if it can afford one.
  std::vector<std::string> runners_up;
};

// Keeps the trails of the threads that could have the job's loop, and looks for it in them.
class LoopSearch {
 public:
  struct Thread {
    const TargetProcess* process = nullptr;  // Null once it has ended.
    ThreadId id;
    Trail trail;
    size_t sight_count = 0;
    Moment program_start;  // Zero if it began in the middle of a program.
    bool has_ended = false;
    int64_t unexplained_ns = 0;  // Its latest sight outside all found loops.
    int64_t surveyed_ns = 0;
    int64_t hold_from_ns = INT64_MAX;
    std::deque<int64_t> wakes;  // When it has lately ended other threads' waits.
  };

  // What has been found so far.
  struct Standing {
    std::function<bool(const Site::Id&)> is_adopted;
    std::function<bool(int32_t tid)> runs_adopted;
    std::function<bool(int32_t tid)> names_steps;
    bool is_last_look = false;
    std::optional<ThreadRank> leader;  // Of the loops that are running.
  };

  LoopSearch(const PythonProcesses* pythons, const ChildSteps* children, bool may_measure)
      : pythons_(pythons), children_(children), trials_(may_measure) {}

  void OnProgramStart(const TargetProcess& process, int32_t tid, const Moment& at);
  // Null if the sighting says nothing. Also gives what has come round since the last.
  const Sight* Add(const TargetProcess& process, int32_t tid, const CallTracker::Sighting& sighting,
                   const PythonStack* python, Turn* turn);
  // For a kernel that gives a wait's stack as it begins. Nothing if the thread has no trail.
  std::optional<Turn> EndWait(int32_t tid, const Sample& wait);
  void NoteUnexplained(int32_t tid, int64_t time_ns);
  void OnThreadEnd(int32_t tid);

  std::optional<Discovery> Look(const Standing& standing, int64_t now_ns);

  // The earliest time that a loop which may yet be chosen was seen at.
  int64_t HoldFrom(int64_t now_ns) const;
  void StopHolding();
  // Why there is none.
  Notice Explain() const;
  // Whether the search has samples enough without this one.
  bool CanSkip(const Sample& sample) const;
  // All that the latest look saw come round was a loop that is too fast for steps.
  bool is_in_fast_loop() const { return is_in_fast_loop_; }

  const std::map<int32_t, Thread>& threads() const { return threads_; }
  LoopTrials& trials() { return trials_; }

  ThreadRank RankOf(const Thread& thread) const;

 private:
  struct Outcome {
    std::optional<Discovery> discovery;
    bool is_promising = false;
    bool is_in_fast_loop = false;
    bool has_slower_passes = false;
  };

  std::vector<Thread*> Eligible(const Standing& standing, int64_t now_ns);
  Outcome LookAt(Thread& thread, const Standing& standing, int64_t patience_ns, int64_t now_ns);
  // Returns whether there is one.
  bool NoteFastLoop(const Thread& thread, const LoopChoice& choice);
  void Measure(const Thread& thread, const LoopChoice& choice, int64_t now_ns);
  bool Polls(const Thread& thread, const Candidate& candidate) const;
  bool IsOthersWork(const Thread& thread, const Candidate& candidate, int64_t now_ns) const;
  Discovery Describe(const Thread& thread, const LoopChoice& choice, const Candidate& chosen);
  const std::optional<SiteAddress>& AddressOf(const Thread& thread, const Site& site);

  const PythonProcesses* pythons_;
  const ChildSteps* children_;
  Routines routines_;
  LoopTrials trials_;
  std::map<int32_t, Thread> threads_;
  std::map<std::pair<const Routine*, Site::Id>, std::optional<SiteAddress>> addresses_;
  // The outermost loop that was too fast, of the foremost thread that had one.
  struct FastLoop {
    ThreadRank rank;
    Site::Id id;
    std::string name;
    int64_t period_ns = 0;
  };
  std::optional<FastLoop> fast_;
  bool is_in_fast_loop_ = false;
  int64_t settled_until_ns_ = 0;
  size_t routines_at_look_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_LOOP_SEARCH_H_
