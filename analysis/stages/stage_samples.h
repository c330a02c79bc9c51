#ifndef STEPSCOPE_ANALYSIS_STAGES_STAGE_SAMPLES_H_
#define STEPSCOPE_ANALYSIS_STAGES_STAGE_SAMPLES_H_

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/stages/tally.h"

namespace stepscope {

// What a thread is about, as far as a pipeline goes.
enum class Role : uint8_t {
  kWork,
  kTake,  // At the queue that it gets items from.
  kGive,  // At the one that it puts them in.
  kLock,  // In any other wait for a lock or a condition. Its waker tells what that means.
  kAway,  // Importing, joining, or in an idle event loop.
};

// What a path's frames show.
struct PathMeaning {
  // The job's frames, outermost first; in a pool's or an event loop's task, from that task on.
  std::vector<CodeSite> own;
  Role role = Role::kWork;
  bool role_is_guessed = false;  // From a name such as "pop", outside the standard library.
  bool in_pool = false;
  bool on_event_loop = false;
  bool is_between_callbacks = false;  // Of an event loop.
  bool is_python = false;
  // A pool's task has none of the job's code, and `own` is the library's function that stands for
  // it.
  bool is_library_task = false;
};

// One cell of a tally, with its meaning.
struct StageSample {
  StageTally::Key key;
  StageTally::Amount amount;
  const PathMeaning* meaning = nullptr;
  Role role = Role::kWork;

  bool at_queue() const { return role == Role::kTake || role == Role::kGive; }
  // It is blocked until some other thread does its part.
  bool is_idle() const;
  // The place of a function in `meaning->own`, or -1.
  int DepthOf(FunctionId function) const;
};

class StageSamples {
 public:
  StageSamples(const StageTally& tally, const CodePaths& paths);
  StageSamples(const StageSamples&) = delete;

  const std::vector<StageSample>& all() const { return samples_; }

 private:
  std::map<PathId, PathMeaning> meanings_;
  std::vector<StageSample> samples_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STAGES_STAGE_SAMPLES_H_
