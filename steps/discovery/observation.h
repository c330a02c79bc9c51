#ifndef STEPSCOPE_STEPS_DISCOVERY_OBSERVATION_H_
#define STEPSCOPE_STEPS_DISCOVERY_OBSERVATION_H_

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "model/event.h"
#include "model/pass_count.h"

namespace stepscope {

// All that discovery learns of the target, as plain values. One thread's come in time order.

// A loop, or a function. The same in every process of a run.
using SiteId = uint64_t;
// A place that a debug register or a uprobe can report. Zero is none.
using ProbeId = uint64_t;

// One entry of a path: a function, or a loop of the function before it.
struct Place {
  enum class Kind : uint8_t {
    kFunction,
    kLoop,
    kHidden,  // Code that may have loops which cannot be seen.
  };
  enum Trait : uint8_t {
    kManaged = 1,
    kResumable = 2,
    kRuntimes = 4,  // Of a standard library, whose loops are never steps.
    kNameless = 8,  // No option could name it.
    kTestsFirst = 16,
    kFetching = 32,  // The thread is at the loop's head, getting an item or about to test.
  };

  bool Has(Trait trait) const { return (traits & trait) != 0; }
  bool is_own() const { return owner == 0; }

  SiteId id = 0;
  uint32_t order = 0;  // How far the thread is in the function. See CodeShape::OrderOf.
  uint32_t owner = 0;  // Stands for its package or library. Zero for the job's own code.
  Kind kind = Kind::kFunction;
  uint8_t traits = 0;
};
using Path = std::vector<Place>;  // Outermost first.

// A thread was on one path from one moment to another.
struct Observation {
  enum class Kind : uint8_t {
    kRunning,      // Or ready to.
    kWaitForWork,  // Another thread's, a disk's or the kernel's.
    kWaitForTime,  // Or for anything else that is not recorded.
    kHit,
  };

  const PassCount* CountOf(SiteId loop, uint32_t counter) const {
    for (const auto& [site, count] : counts) {
      if (site == loop && count.counter == counter) return &count;
    }
    return nullptr;
  }

  ThreadId thread;
  Moment from;
  Moment to;
  int64_t delay_ns = 0;  // The path and the counts may have been read this much later.
  Kind kind = Kind::kRunning;
  bool ongoing = false;  // The wait goes on in the next one.
  int32_t waker_tid = 0;
  bool has_path = true;             // Some hits have none.
  bool is_cut = false;              // What lies beyond the path's end is not known.
  bool in_virtual_machine = false;  // Generated code calls other code.
  Path path;
  std::vector<std::pair<SiteId, PassCount>> counts;
  ProbeId callee = 0;  // The native function that managed code has called, as a landmark.

  // For a hit:
  ProbeId probe = 0;
  SiteId arrival = 0;   // The site whose head the probe is known to be at.
  bool enters = false;  // It is known to come there from outside the loop.
};

struct ThreadBegan {
  ThreadId thread;
  Moment at;
  int32_t parent_pid = 0;
  bool found_at_attach = false;
  bool is_forked = false;  // It begins inside its parent's loops.
};

struct ProgramBegan {
  ThreadId thread;
  Moment at;
};

// Follows the beginning of a process or a program, unless that ends too soon.
struct CommandRead {
  int32_t pid = 0;
  std::string command;
  bool has_rank = false;
  bool is_new_rank = false;  // Its parent has another rank, or none.
};

// While a probe is armed, each of its hits is observed.
struct ProbeChange {
  int32_t tid = 0;
  ProbeId probe = 0;
  int64_t time_ns = 0;
  bool armed = false;  // Otherwise it has been removed, or was refused.
};

// The thread's code has marked a step of its own.
struct StepNamed {
  int32_t tid = 0;
  int64_t time_ns = 0;
};

struct HitsLost {
  int64_t until_ns = 0;
};

// Discovery's only clock. All up to about this time has been told.
struct Tick {
  int64_t now_ns = 0;
  bool is_last = false;
};

using TargetEvent = std::variant<Observation, ThreadBegan, ProgramBegan, CommandRead, ThreadEnd,
                                 ProbeChange, StepNamed, HitsLost, Tick>;

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_OBSERVATION_H_
