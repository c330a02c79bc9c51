#ifndef STEPSCOPE_STEPS_PYTHON_PYTHON_CALLS_H_
#define STEPSCOPE_STEPS_PYTHON_PYTHON_CALLS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "steps/python/python_look.h"

namespace stepscope {

// Follows one thread's calls of Python step functions. A call is known by its frame's address. A
// hit that the stack confirms is an exact boundary; a frame that comes or goes without one gives a
// sampled boundary. Pure.
class PythonCalls {
 public:
  // For a forked child, which is inside its parent's calls. They are not steps of its own.
  PythonCalls Forked(const StepCodes& codes) const;

  // `entered` is the code whose entry the look's hit is, if any.
  void OnLook(const PythonLook& look, const PythonCode* entered);
  // No more looks will come. A call that an exception has left is ended.
  void Settle(const PythonLook& last);
  void EndAll(const Moment& at, const PythonLook& last);

 private:
  struct Call {
    StepCodePtr code;
    FramePosition position;
    FramePosition caller;
    bool is_step = true;
    bool is_direct = false;  // No native code, such as a cache, stands between it and its caller.
    std::optional<CallerPass> caller_pass;
    // Where an exception may have left it. The next look must confirm that.
    std::optional<Moment> raised_at;
    std::string raised_type;
    bool raised_in_block = false;
    // In 3.11, the latest exception that had a handler.
    int32_t handled_unit = StepCode::kEntry;
    uint64_t handled_object = 0;
  };

  // The latest call that has ended, if a loop with a counter has made it.
  struct LoopCall {
    StepCodePtr code;
    FramePosition caller;
    CallerPass pass;
    bool is_direct = false;
    int streak = 0;  // The passes just before it that are known to have made one too.
  };

  static std::optional<size_t> IndexOf(const Call& call, const PythonLook& look);
  static bool HasEnded(const Call& call, const PythonLook& look, const PythonCode* entered);
  static bool IsRelease(const Call& call, const PythonLook& look);

  // How many passes of its caller's loop lie between an unwatched call and the one that the look
  // shows in its place.
  static int64_t PassesBetween(const Call& call, const PythonLook& look);

  // Ends the innermost call, and makes steps of those that no look has fallen in.
  void CloseWithUnseenCalls(const PythonLook& look, int64_t passes);
  // Makes steps of the calls that a loop has made since its latest one ended, with no look in them.
  void AddCallsBetweenLooks(const PythonLook& look, double from_share);
  void RememberLoopCall(const Call& call);
  void CloseEnded(const PythonLook& look, const PythonCode* entered);
  void OpenNew(const PythonLook& look, const PythonCode* entered);
  void CloseOnHit(const PythonLook& look);
  // These end the innermost call.
  void CloseUnseen(const PythonLook& look);
  void Close(StepMark mark, const PythonLook& look);

  std::vector<Call> calls_;  // Outermost first.
  std::optional<LoopCall> latest_;
  // A frame stays linked for a moment after its return or its last exception.
  uint64_t leaving_frame_ = 0;
  const PythonCode* leaving_code_ = nullptr;  // The next call, of any code, may get the same frame.
  // The address of the look before, if that was a hit that ended no call. A new frame first writes
  // its code's reference count, which is then the better time for its entry.
  uint64_t referenced_at_ = 0;
  double begin_share_ = 0.5;  // Where between two looks a sampled call is taken to begin.
  bool has_hits_ = false;     // A thread that began as the watchpoints were set may lack them.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_PYTHON_CALLS_H_
