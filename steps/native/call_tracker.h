#ifndef STEPSCOPE_STEPS_NATIVE_CALL_TRACKER_H_
#define STEPSCOPE_STEPS_NATIVE_CALL_TRACKER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "collector/observer.h"
#include "model/event.h"
#include "steps/native/step_function.h"

namespace stepscope {

// A span in which a process's probes were not set, or their hits were lost.
struct BlindSpan {
  int64_t from_ns = 0;
  int64_t until_ns = 0;
  bool at_attach = false;
};

// Turns one thread's probe hits and stacks into step marks, without ever touching its return
// addresses. A call is known by its slot: the place on the stack that holds its return address.
//
//   slot of outer -> | return address |    At a return instruction, sp is the slot.
//                    | outer's locals |    Back in the caller, after a tail call, sp is slot + 8.
//   slot of inner -> | return address |    A catch, a hit or a sample above the slot shows that the
//                    | inner's locals |    call was left without returning.
//
// Pure: it has no clock, file or system call.
class CallTracker {
 public:
  // Deeper calls are followed, but are part of the step around them.
  static constexpr size_t kMaxStepDepth = 256;

  struct Context {
    BlindSpan blind;
    // Since when a return address has had a probe; INT64_MAX if it has none.
    std::function<int64_t(uint64_t return_address)> probed_since;
    // `function` is null for an end.
    std::function<void(StepMark mark, const StepFunction* function)> emit;
  };

  // A probe was hit. One address can play several parts.
  struct Hit {
    Moment at;
    uint64_t pc = 0;
    uint64_t sp = 0;
    uint64_t stack_word = 0;
    std::span<const StepFunctionPtr> enters;
    std::span<const StepFunctionPtr> returns_from;
    bool catches = false;
  };

  explicit CallTracker(const Moment& start) : last_(start), checked_ns_(start.time_ns) {}
  // For a forked child, which is inside its parent's calls. They are not steps of its own.
  CallTracker Forked(const Moment& start) const;

  void OnHit(const Hit& hit, const Context& context);
  // `functions` are the process's; they are looked for in the stack after a blind span.
  void OnStack(const StackObservation& seen, std::span<const StepFunctionPtr> functions,
               const Context& context);
  void OnExec(const Moment& at, const Context& context);
  // The probes of some series have gone, one bit each. Their open steps are left unfinished.
  void Abandon(uint32_t series_mask, const Context& context);
  // The thread has exited normally. Calls that it is still in are left for the timeline to end.
  void OnCleanExit(const Moment& at, const Context& context);
  std::optional<uint64_t> innermost_slot() const {
    return calls_.empty() ? std::nullopt : std::optional(calls_.back().slot);
  }

  // The return addresses that need probes, of calls that were found under way since the last call.
  std::vector<uint64_t> TakeAdoptedCallers() { return std::exchange(adopted_callers_, {}); }

 private:
  struct Call {
    StepFunctionPtr function;
    uint64_t slot = 0;
    uint64_t return_address = 0;
    bool is_step = true;
  };

  void Enter(const StepFunctionPtr& function, const Hit& hit, const Context& context);
  void Return(const Hit& hit, const Context& context);
  // From when a probe would have shown the call's return.
  static int64_t WatchedSince(const Call& call, const Context& context);
  // These end the innermost call.
  void Close(StepMark mark, const Context& context);
  void CloseUnseen(const Moment& noticed, const Context& context);
  // Begins a step for a call whose entry was not seen.
  void Adopt(Call call, const Moment& noticed, const Context& context);
  bool MayHaveMissedEntries(const Context& context) const {
    return checked_ns_ < context.blind.until_ns;
  }

  std::vector<Call> calls_;  // Outermost first.
  std::vector<uint64_t> adopted_callers_;
  Moment last_;         // The latest moment at which all of them were known to be open.
  int64_t checked_ns_;  // When the stack was last searched for calls.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_CALL_TRACKER_H_
