#ifndef STEPSCOPE_STEPS_DISCOVERY_THREAD_LOOPS_H_
#define STEPSCOPE_STEPS_DISCOVERY_THREAD_LOOPS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "steps/discovery/history.h"
#include "steps/discovery/loop_tally.h"

namespace stepscope {

// One thread's history, and a tally for each site that it has lately been in.
class ThreadLoops {
 public:
  // `start` is nothing if the thread began in the middle of a program.
  ThreadLoops(const ThreadId& id, const std::optional<Moment>& start) : id_(id), start_(start) {}

  // `pinned` are sites that get a tally whoever's they are. The result is valid until the next
  // call.
  const HistoryEntry& Add(Observation seen, const std::vector<SiteId>& pinned, size_t max_places);
  void OnWake();
  void Forget(int64_t now_ns);

  const ThreadId& id() const { return id_; }
  ObservationHistory& history() { return history_; }
  const ObservationHistory& history() const { return history_; }
  // When it began, if its history goes back that far.
  std::optional<Moment> start() const { return history_.has_dropped() ? std::nullopt : start_; }
  std::map<SiteId, LoopTally>& tallies() { return tallies_; }
  const std::map<SiteId, LoopTally>& tallies() const { return tallies_; }
  // Null if there is none.
  const LoopTally* Find(SiteId site) const;

  // Of a CPU, over the last second or two.
  double BusyShare(int64_t now_ns) const;

 private:
  void AddTallies(const HistoryEntry& entry, const std::vector<SiteId>& pinned);

  ThreadId id_;
  std::optional<Moment> start_;
  ObservationHistory history_;
  std::map<SiteId, LoopTally> tallies_;
  std::vector<SiteId> open_;  // Those that it is in, or has just arrived at.
  Moment older_;
  Moment newer_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_THREAD_LOOPS_H_
