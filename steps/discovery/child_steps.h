#ifndef STEPSCOPE_STEPS_DISCOVERY_CHILD_STEPS_H_
#define STEPSCOPE_STEPS_DISCOVERY_CHILD_STEPS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/process/tree_observer.h"
#include "collector/symbols/raw_events.h"

namespace stepscope {

// Knows the tree of processes, and tells a build or a pipeline by its idle parent of other
// programs. From then on each child process is a step.
class ChildSteps {
 public:
  ChildSteps(int32_t root, RawEvents* output) : root_(root), output_(output) {}

  void OnThreadStart(const TargetProcess& process, const TreeObserver::NewThread& thread);
  void OnExec(int32_t pid, const Moment& at);
  void OnSample(const Sample& sample);
  void OnThreadEnd(const ThreadEnd& end);
  // Call each time that the rings have been drained.
  void OnIdle();

  bool is_cutting() const { return series_.has_value(); }
  bool LooksLikeABuild(int64_t now_ns, bool is_last_look) const;
  // The marks for the children so far, of which none may be before `from_ns`.
  LateMarks StartCutting(uint32_t series, int64_t from_ns);
  // The start of the first child that may yet become a step.
  int64_t HoldFrom(int64_t now_ns) const;

  int GenerationOf(int32_t pid) const;
  // How many programs a process's children have begun since then, up to 64.
  size_t LaunchesSince(int32_t pid, int64_t time_ns) const;
  // Whether there is no other process but its ancestors.
  bool IsAlone(int32_t pid) const { return std::ssize(processes_) <= GenerationOf(pid) + 1; }
  // Whether it is a program that a build has started, and no rank of a job.
  bool IsTool(int32_t pid) const;
  bool IsOneOfManyTools(int32_t pid) const;

 private:
  struct Process {
    int32_t parent = 0;
    int generation = 0;
    Moment start;
    Moment last;
    int64_t cpu_ns = 0;
    bool found_at_attach = false;
    bool is_program = false;  // It runs another than its parent's.
    bool has_rank = false;
    bool is_step = false;
    std::string command;
    std::deque<int64_t> launches;
  };

  void ReadCommand(int32_t pid, Process& process);
  static StepMark BeginOf(int32_t pid, const Process& process);

  const int32_t root_;
  RawEvents* output_;
  std::map<int32_t, Process> processes_;
  std::vector<int32_t> unread_;
  std::optional<uint32_t> series_;
  std::deque<StepMark> ended_;  // A beginning and an end for each, until it is cutting.
  int64_t start_ns_ = 0;
  int64_t root_cpu_ns_ = 0;
  std::deque<int64_t> programs_;  // When the latest few began.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_CHILD_STEPS_H_
