#ifndef STEPSCOPE_STEPS_DISCOVERY_TRAIL_H_
#define STEPSCOPE_STEPS_DISCOVERY_TRAIL_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "collector/python/python_stack.h"
#include "model/thread_clock.h"
#include "steps/discovery/code_shape.h"

namespace stepscope {

class Module;

// A function as discovery knows it.
struct Routine {
  // What all processes that run the function share.
  struct Study {
    bool done = false;
    std::optional<CodeShape> shape;  // Nothing if it could not be read.
  };

  const CodeShape* shape() const { return study->shape ? &*study->shape : nullptr; }

  uint64_t key = 0;  // The same in every process.
  std::shared_ptr<Study> study;
  bool is_python = false;
  bool is_resumable = false;  // A generator or coroutine, whose frame comes and goes.
  bool is_library = false;    // Python code that is not the job's own.
  bool is_importer = false;   // Part of Python's import machinery.
  bool is_runtime = false;    // Of the C library, whose loops are never steps.

  // Where it is: the first for Python, and else the rest.
  PythonCodePtr code;
  std::weak_ptr<const Module> module;
  uint64_t entry = 0;
  uint64_t end = 0;
};

struct RoutinePlace {
  bool operator==(const RoutinePlace& other) const {
    return IsIn(other) && position == other.position;
  }
  // Whether it is in the same function.
  bool IsIn(const RoutinePlace& other) const {
    return routine == other.routine ||
           (routine != nullptr && other.routine != nullptr && routine->key == other.routine->key);
  }

  const Routine* routine = nullptr;  // Null for code that may have loops which cannot be seen.
  uint64_t position = 0;
};

using Path = std::vector<RoutinePlace>;  // Outermost first.

// A place that steps could begin at: a loop's head, or a function's entry.
struct Site {
  static constexpr uint64_t kEntry = UINT64_MAX;
  using Id = std::pair<uint64_t, uint64_t>;

  bool is_call() const { return loop == nullptr; }
  Id id() const { return {routine->key, is_call() ? kEntry : loop->head}; }

  const Routine* routine = nullptr;
  const CodeLoop* loop = nullptr;
};

// Those that a path lies in, outermost first, of the functions that have been studied.
void SitesIn(const Path& path, std::vector<Site>* sites);

// A thread was on one path from one moment to another.
struct Sight {
  enum class Kind : uint8_t {
    kRunning,  // Or ready to.
    kWaitForThread,
    kWaitForTime,  // Or for anything else that is not recorded.
  };

  Moment from;
  Moment to;
  std::shared_ptr<const Path> path;
  Kind kind = Kind::kRunning;
  bool ongoing = false;
};

// What must have come round between two sights of a thread. It misses passes, but invents few.
struct Turn {
  bool Has(const Site::Id& id) const { return id == loop || id == call; }

  std::optional<Site::Id> loop;
  std::optional<Site::Id> call;
};
Turn TurnBetween(const Sight& before, const Sight& after);

// One thread's latest sights.
class Trail {
 public:
  // Drops the oldest to stay within `max_places`.
  void Add(Sight sight, size_t max_places);
  void ExtendLatest(const Moment& to, Sight::Kind kind) {
    sights_.back().to = to;
    sights_.back().kind = kind;
    sights_.back().ongoing = false;
  }
  const std::deque<Sight>& sights() const { return sights_; }

 private:
  std::deque<Sight> sights_;
  size_t places_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_TRAIL_H_
