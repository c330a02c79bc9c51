#ifndef STEPSCOPE_STEPS_ITEM_COUNTERS_H_
#define STEPSCOPE_STEPS_ITEM_COUNTERS_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "collector/observer_context.h"
#include "steps/boundary_source.h"

namespace stepscope {

// A place that each item of a stage passes once.
struct ItemCounter {
  std::string name;
  StepSpec place;  // As for a loop.
  bool is_python = true;
};

// Counts arrivals at places, and makes no steps of them. That takes one debug register for a Python
// function, where its calls would take two.
class ItemCounters final : public BoundarySource {
 public:
  explicit ItemCounters(const ObserverContext& context) : context_(context) {}

  // Also in the processes that are being recorded already.
  void Add(ItemCounter wanted);

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override;
  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override;
  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override;
  void OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                    std::span<const ModulePtr> expected) override;
  uint32_t OnProbe(const TargetProcess& process, const probe_record& record) override;
  uint32_t OnWatch(const TargetProcess& process, std::span<const uint8_t> record) override;
  void OnStack(const TargetProcess& process, int32_t tid, const StackObservation& seen) override;
  int64_t OnIdle(int64_t now_ns) override;
  bool HasTrapAt(const TargetProcess& process, uint64_t address) const override;
  void Finish() override;

 private:
  struct Counter {
    ItemCounter about;
    RawEvents marks;
    std::unique_ptr<BoundarySource> source;
    std::map<int32_t, ItemCount> by_thread;  // Since the last report.
    uint64_t recent = 0;                     // Likewise.
    std::optional<ItemCount> latest;         // A count of none, to say that counting has stopped.
    bool is_paused = false;                  // A process has given up the watchpoint.
    uint64_t hits = 0;
    uint64_t misses = 0;  // Items that only a sample has shown, since the first hit.

    bool misses_items() const;
  };

  static void TakeMarks(Counter& counter);
  void Report(Counter& counter, bool stopped);

  const ObserverContext context_;
  std::map<int32_t, const TargetProcess*> processes_;
  std::list<Counter> counters_;

  int64_t reported_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_ITEM_COUNTERS_H_
