#ifndef STEPSCOPE_STEPS_PYTHON_STEP_CODE_H_
#define STEPSCOPE_STEPS_PYTHON_STEP_CODE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/feed/watchpoint.h"
#include "collector/python/bytecode.h"
#include "collector/python/python_stack.h"

namespace stepscope {

// A Python code object that is a step or holds a loop's line, and the memory that the interpreter
// touches at its boundaries:
//
//                 3.9 and 3.10            3.11                         3.12 and later
//   entry         reads co_code           reads the first instruction  likewise
//   line          reads its instruction   likewise                     likewise
//   exit          reads the only return, or else writes the            writes the reference count
//                 reference count
//   exception     reads the line table    reads the table of handlers  is pending at the exit
//
// Up to 3.11 the count drops when the frame is freed, which a traceback delays. A coroutine's drops
// when its object is freed, so its only return is watched in any version. From 3.11 its entry is
// the first instruction that it runs once it is awaited.
struct StepCode {
  static constexpr int32_t kEntry = -1;
  enum class Exit : uint8_t { kReturn, kRelease };

  // `site` is a line's instruction, or kEntry.
  StepCode(PythonCodePtr code, const Interpreter& interpreter, Bytecode bytecode, uint32_t series,
           bool is_loop, int32_t site);

  // The most that a function's unit can be before it has run anything.
  int32_t unstarted_unit() const { return minor >= 13 ? 0 : -1; }
  bool is_coroutine() const { return (code->head().flags & CodeHead::kCoroutine) != 0; }
  // Whether a frame at this unit has yet to run anything of its body.
  bool IsUnstartedAt(int32_t unit) const { return unit < first_unit; }
  // Whether a hit of `arrival` is one, if the code's frame is the innermost and is at this unit.
  bool ArrivesFrom(int32_t unit) const;
  // Whatever takes its place would set off its watchpoints.
  bool IsFreed(ObjectReader& reader) const;
  bool IsCodeOf(const PythonFrame& frame) const {
    return frame.code != nullptr && frame.code->head().address == code->head().address &&
           frame.code->head().fingerprint == code->head().fingerprint;
  }

  PythonCodePtr code;
  Bytecode bytecode;
  int minor;
  uint32_t series;
  bool is_loop;
  int32_t site;
  int32_t first_unit = 0;

  // The line's first place stands for its copies in samples, which cannot tell the way taken.
  bool is_copy = false;
  std::optional<uint64_t> loop_head;  // Of the innermost loop around a line.
  bool is_header = false;             // Of a loop, whose passes PinnedLoops cuts.
  bool is_on_tracks = false;          // A TrackSource makes its steps.
  bool watchable = true;
  Watchpoint arrival;
  Exit exit_kind = Exit::kRelease;
  std::optional<Watchpoint> exit;
  int32_t return_unit = 0;
  std::optional<Watchpoint> raise;  // Without it, only failed calls have a sampled end.

  int64_t watched_since_ns = INT64_MAX;
  int64_t first_run_ns = INT64_MAX;  // When it was first seen on a stack, if only the parent's.
  bool runs_here = false;            // It has been seen on a stack of this process.
};
using StepCodePtr = std::shared_ptr<StepCode>;

// A process's, by the address of their code object.
using StepCodes = absl::flat_hash_map<uint64_t, std::vector<StepCodePtr>>;

// Adds the frame that a hit of the code's entry has found in a register.
void AddNewFrame(const python_record& hit, const StepCode& code, PythonStack& stack);

// Whether no other of the same name is likelier: one that has run, or else one of the job's own.
bool IsLikelyMeant(const StepCode& code, std::span<const StepCodePtr> all);

struct WatchPlan {
  std::vector<Watchpoint> watchpoints;
  std::vector<StepCode*> watched;
};

// Shares out a thread's debug registers. They go to one function of each name, in the order in
// which the names were given; then to others of those names that have been seen running; then to
// exceptions; then to the rest. `codes` are in the order in which they were found.
WatchPlan PlanWatchpoints(std::span<const StepCodePtr> codes, size_t registers);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_STEP_CODE_H_
