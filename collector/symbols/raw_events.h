#ifndef STEPSCOPE_COLLECTOR_SYMBOLS_RAW_EVENTS_H_
#define STEPSCOPE_COLLECTOR_SYMBOLS_RAW_EVENTS_H_

#include <cstdint>
#include <utility>
#include <vector>

#include <memory>
#include "absl/container/flat_hash_map.h"
#include "collector/elf/module.h"
#include "model/event.h"

namespace stepscope {

// A place in code that means the same in every process.
struct Location {
  static constexpr uint64_t kKernel = 0;
  static constexpr uint64_t kGeneratedCode = 1;
  static constexpr uint64_t kUnknownCode = 2;
  static constexpr uint64_t kNamed = 3;  // The address is that of a Frame.
  static constexpr uint64_t kCut = 4;    // Where a native stack ends, if frames follow it.

  uint64_t module = 0;  // A Module's id, or one of the above.
  uint64_t address = 0;

  bool operator==(const Location&) const = default;
};

// A stack whose native and kernel frames have no names yet.
struct RawStack {
  std::vector<Location> locations;  // Leaf first, kernel frames included.
  std::vector<ModulePtr> modules;   // Those that the locations refer to.
  std::vector<FramePtr> named;      // Likewise.
  StackEnd end = StackEnd::kNotTaken;
  StackDoubts doubts;

  // `module` may be null, for generated code.
  void Add(const ModulePtr& module, uint64_t address);
  void Add(const FramePtr& frame);
  void Clear();
};

// Events on their way from the thread that drains the rings to the one that names frames, which can
// take a second for a large library. A stack's locations travel only the first time that it is
// seen.
class RawEvents {
 public:
  void Add(Event event) { events_.push_back(std::move(event)); }
  // For a Sample, a MemorySample or a TrackSwitch, its stack. For a StepMark, its scope.
  void Add(Event event, const RawStack& stack);

  // Leaves no events, but it remembers their stacks. All that is taken must go to one Symbolizer.
  RawEvents Take();
  // For events that have no stacks.
  std::vector<Event> TakePlain() { return std::exchange(*this, {}).events_; }

  bool empty() const { return events_.empty(); }
  size_t bytes() const {
    return events_.size() * sizeof(Event) + locations_.size() * sizeof(Location);
  }

 private:
  friend class Symbolizer;

  struct StackOfEvent {
    std::shared_ptr<StackPtr> named;  // Only the Symbolizer looks inside.
    uint32_t event = 0;
    // Set for a new stack.
    uint32_t first_location = 0;
    uint32_t location_count = 0;
    StackEnd end = StackEnd::kRoot;
    StackDoubts doubts;
  };

  std::vector<Event> events_;
  std::vector<StackOfEvent> stacks_;
  std::vector<Location> locations_;
  absl::flat_hash_map<uint64_t, ModulePtr> modules_;
  absl::flat_hash_map<uint64_t, FramePtr> named_;
  // By a salted hash. Each holds its frames, so that their addresses cannot come to mean others.
  absl::flat_hash_map<uint64_t, std::shared_ptr<StackPtr>> seen_;
  size_t seen_frames_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_SYMBOLS_RAW_EVENTS_H_
