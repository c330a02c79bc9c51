#ifndef STEPSCOPE_COLLECTOR_RUNTIME_RUNTIME_H_
#define STEPSCOPE_COLLECTOR_RUNTIME_RUNTIME_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collector/feed/subscription.h"
#include "collector/process/tree_observer.h"
#include "collector/runtime/code_shape.h"
#include "collector/symbols/raw_events.h"
#include "collector/unwind/unwinder.h"
#include "model/pass_count.h"

namespace stepscope {

// What a runtime knows of one of its functions. Immutable.
struct ManagedCode {
  uint64_t key = 0;  // The same in every process.
  std::string name;
  std::string file;
  std::string package;        // Empty for the job's own code.
  bool is_runtimes = false;   // Of its standard library.
  bool is_function = false;   // One that a user could name: no module, lambda or comprehension.
  bool is_resumable = false;  // A generator or coroutine, whose frame comes and goes.
  bool is_importer = false;   // It loads other code.
  CodeShape shape;
};

struct ManagedFrame {
  std::shared_ptr<const ManagedCode> code;  // Null if it could not be read.
  uint64_t address = 0;                     // Stays the same during a call.
  uint64_t position = 0;
};

// A loop in one call of a function.
struct ManagedLoop {
  bool operator==(const ManagedLoop&) const = default;

  uint64_t frame = 0;
  uint64_t head = 0;
};

// A thread's managed frames at one instant. Each runtime adds its own form of them.
struct ManagedStack {
  enum class End : uint8_t { kRoot, kTooDeep, kUnreadable };
  // For a hit: the innermost frame is about to begin a pass, or a call is beginning.
  struct Arrival {
    std::optional<uint64_t> head;  // Nothing for a call.
    bool enters = false;           // It is known to come from outside the loop.
  };

  End end = End::kRoot;
  bool may_lack_inner_frames = false;
  Activity activity;
  std::vector<std::pair<ManagedLoop, PassCount>> counts;
  std::optional<Arrival> arrival;
};

// A language's runtime, whose frames lie outside the native stack. Used by one thread.
class Runtime : public TreeObserver {
 public:
  // Adds a native frame to the stack that is being spliced.
  struct NativeSink {
    std::function<FramePtr(const NativeFrame&)> generated_frame;  // Null if it is from a file.
    std::function<void(const NativeFrame&, const FramePtr& generated)> add;
  };

  // Takes the bytes that the kernel sent with a stack or a hit, which may be none. Null if the
  // process does not run this runtime. Valid until the next call.
  virtual ManagedStack* Decode(int32_t pid, std::span<const uint8_t> record) = 0;
  // Adds both kinds of frame to `out`, in the order of the calls. Marks `managed` as unreadable if
  // it lacks frames that the native stack shows it has.
  virtual void Splice(int32_t pid, const NativeStack& native, ManagedStack& managed,
                      const NativeSink& sink, RawStack* out) = 0;
  // Equal for stacks that Splice treats alike.
  virtual uint64_t HashOf(const ManagedStack& managed) const = 0;
  // For one round of snapshots of waiting threads.
  virtual Subscription::SnapshotReader WaitingThreadReader() const = 0;

  // A stack's frames, outermost first. Unless `through_imports`, they end at the first importer.
  virtual void Outline(int32_t pid, const ManagedStack& stack, bool through_imports,
                       std::vector<ManagedFrame>* frames) = 0;
  // Whether a native frame is the runtime's way of running managed ones.
  virtual bool IsEvaluating(int32_t pid, const NativeFrame& frame) const = 0;
  // Whether a module came with the runtime or its packages.
  virtual bool Supplies(int32_t pid, const Module& module) const = 0;

  // Looks for the counters of the loops that a thread stays in. Its later stacks have their counts.
  virtual void FollowLoops(const ThreadId& thread, const ManagedStack& stack,
                           std::span<const ManagedFrame> frames, int64_t time_ns) = 0;
  // What a counter other than a loop's own is called in the source.
  virtual std::string NameOfCounter(uint32_t counter) const = 0;
  // Places that each pass may reach once, as it begins; the likeliest first. `head` is nothing for
  // the calls of a function that the thread has lately been seen in.
  virtual std::vector<Watchpoint> LandmarksOf(const ThreadId& thread, const ManagedCode& code,
                                              std::optional<uint64_t> head) = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_RUNTIME_RUNTIME_H_
