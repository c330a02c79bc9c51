#ifndef STEPSCOPE_STEPS_NATIVE_PROBE_SET_H_
#define STEPSCOPE_STEPS_NATIVE_PROBE_SET_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "collector/feed/subscription.h"
#include "collector/process/target_process.h"
#include "steps/native/link_closer.h"
#include "steps/native/probe_plan.h"

namespace stepscope {

// The uprobes of one process. They belong to files, not addresses, so they can be set before a file
// is mapped and they last through an exec. A forked child has none until it gets its own.
class ProbeSet {
 public:
  ProbeSet(Subscription* subscription, LinkCloser* closer)
      : subscription_(subscription), closer_(closer) {}
  ProbeSet(const ProbeSet&) = delete;
  ProbeSet& operator=(const ProbeSet&) = delete;
  ~ProbeSet();

  // Returns NotFound if the process has ended. A plan that fails is kept, so as not to be retried.
  absl::Status Add(const TargetProcess& process, ModulePtr module,
                   std::shared_ptr<const ProbePlan> plan);
  // The kernel ties probes to one thread. When that one has gone, this moves them to another.
  absl::Status Rebind(const TargetProcess& process);

  // Removes the probes of some series, one bit each, and sets none for them again.
  absl::Status Remove(const TargetProcess& process, uint32_t series_mask);

  uint32_t removed_series() const { return removed_series_; }
  size_t size() const { return groups_.size(); }
  int32_t bound_tid() const { return bound_tid_; }
  // The site that a hit is from. Null if the probe is not this process's, or has been replaced.
  const ProbePlan::Site* SiteOf(uint64_t tag, int64_t time_ns) const;
  // Since when an address has had a probe; INT64_MAX if it has none.
  int64_t ProbedSince(uint64_t module_id, uint64_t address) const;
  bool CatchesAt(uint64_t module_id, uint64_t address) const;
  const ModulePtr& ModuleOf(uint64_t module_id) const;

 private:
  struct Group {
    ModulePtr module;
    std::shared_ptr<const ProbePlan> plan;
    std::vector<const ProbePlan::Site*> sites;  // In the order of their tags.
    std::vector<UniqueFd> links;
    uint32_t id = 0;
    uint32_t replaced_id = 0;
    int64_t armed_ns = INT64_MAX;
  };

  absl::Status Arm(const TargetProcess& process, Group& group);
  bool IsWanted(const ProbePlan::Site& site) const;

  Subscription* subscription_;
  LinkCloser* closer_;
  std::vector<Group> groups_;
  int32_t bound_tid_ = 0;
  uint32_t removed_series_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_PROBE_SET_H_
