#ifndef STEPSCOPE_COLLECTOR_REASONS_CPU_LIMITS_H_
#define STEPSCOPE_COLLECTOR_REASONS_CPU_LIMITS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "collector/process/launcher.h"
#include "collector/process/tree_observer.h"
#include "collector/reasons/cpu_quota.h"
#include "collector/symbols/raw_events.h"

namespace stepscope {

// Reports the affinity, quota and rank of threads that run, and tells which of their waits for a
// CPU the quota caused. Threads that sleep cost nothing.
class CpuLimits final : public TreeObserver {
 public:
  explicit CpuLimits(RawEvents* output) : output_(output) {}

  // Sets the sample's `throttled`.
  void OnSample(Sample& sample);
  // Call each time that the rings have been drained.
  void OnIdle(int64_t now_ns);
  // Throttling is then read at each OnIdle, which must come often.
  bool has_quota() const;

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override;
  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override;
  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override;
  void OnCodeChange(const TargetProcess& /*process*/, CodeChange /*change*/, int64_t /*time_ns*/,
                    std::span<const ModulePtr> /*expected*/) override {}

 private:
  // The threads whose /proc/TID/cgroup reads the same.
  struct Group {
    struct Reading {
      int64_t time_ns;
      int64_t throttled_ns;
    };

    void Read();
    // Whether it was throttled for much of a wait that ended at `end_ns`.
    bool Throttled(int64_t end_ns, int64_t length_ns);

    std::optional<CpuQuota> quota;
    int64_t found_ns = 0;
    int64_t used_ns = 0;
    std::deque<Reading> readings;
  };

  struct Thread {
    ThreadFacts facts;
    std::shared_ptr<Group> group;
    int64_t start_ns = 0;
    int64_t next_look_ns = 0;
  };

  struct Process {
    JobMembership membership;
    bool is_launcher = false;
  };

  void Look(Thread& thread, int64_t now_ns);
  const Process& ProcessOf(int32_t pid);
  void FindLaunchersOf(int32_t pid, const JobMembership& own);
  void FindFirstRank(int32_t pid, const JobMembership& own);

  RawEvents* output_;
  absl::flat_hash_map<int32_t, Thread> threads_;
  std::map<int32_t, Process> processes_;
  std::map<std::string, std::shared_ptr<Group>> groups_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_REASONS_CPU_LIMITS_H_
