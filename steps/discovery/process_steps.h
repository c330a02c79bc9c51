#ifndef STEPSCOPE_STEPS_DISCOVERY_PROCESS_STEPS_H_
#define STEPSCOPE_STEPS_DISCOVERY_PROCESS_STEPS_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "model/event.h"
#include "steps/discovery/observation.h"

namespace stepscope {

// Knows the tree of processes, and tells a build or a pipeline by its idle parent of other
// programs. From then on each child process is a step.
class ProcessSteps {
 public:
  ProcessSteps(int32_t root, std::function<void(Event)> output)
      : root_(root), output_(std::move(output)) {}

  void On(const ThreadBegan& began);
  void On(const ProgramBegan& began);
  void On(const CommandRead& read);
  void On(const ThreadEnd& end);
  // The process has steps of its own, so those that it starts from now on are none.
  void OnLoopChosen(int32_t pid);
  // The thread has used this much CPU since it was last observed.
  void OnObserved(const Observation& seen, int64_t cpu_ns);

  bool LooksLikeABuild(int64_t now_ns, bool is_last_look) const;
  // The marks for the children so far, of which none may be before `from_ns`.
  LateMarks StartCutting(uint32_t series, int64_t from_ns);
  // The start of the first child that may yet become a step.
  int64_t HoldFrom(int64_t now_ns) const;

  struct Traits {
    // From the target. A launcher of ranks comes after all others, since its loop only serves
    // theirs.
    int generation = 0;
    // When it began, if it is a program that has been started beside others and is no rank of a
    // job.
    std::optional<int64_t> tools_start_ns;
    // It is such a program, of which several are at work or have been started.
    bool is_one_of_many_tools = false;
    bool is_virtual_machine =
        false;  // It runs generated code that calls other code, as a JVM does.
  };
  // Nothing once it has ended.
  std::optional<Traits> TraitsOf(int32_t pid) const;
  // How many programs a process's children have begun since then, up to 64.
  size_t LaunchesSince(int32_t pid, int64_t time_ns) const;

 private:
  struct Process {
    int32_t parent = 0;
    int generation = 0;
    Moment start;
    Moment last;
    int64_t cpu_ns = 0;
    int generated_stacks = 0;
    bool found_at_attach = false;
    bool is_program = false;  // It runs another than its parent's.
    bool has_rank = false;
    bool launches_ranks = false;
    bool is_step = false;
    bool serves_loop = false;
    std::string command;
    std::deque<int64_t> launches;
  };

  static StepMark BeginOf(int32_t pid, const Process& process);

  const int32_t root_;
  const std::function<void(Event)> output_;
  std::map<int32_t, Process> processes_;
  std::optional<uint32_t> series_;
  std::deque<StepMark> ended_;  // A beginning and an end for each, until it is cutting.
  int64_t start_ns_ = 0;
  int64_t root_cpu_ns_ = 0;
  std::deque<int64_t> programs_;      // When the latest few began.
  std::deque<std::string> launched_;  // And what they were.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_PROCESS_STEPS_H_
