#include "steps/native/probe_set.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/clock.h"
#include "steps/native/probe_rights.h"

namespace stepscope {
namespace {

// A tag is a group's id above the number of a site in it.
constexpr int kSiteBits = 24;

// Unique in this process, so that a hit of a probe that is still being closed matches nothing.
uint32_t NextGroupId() {
  static std::atomic<uint32_t> next = 1;  // Orders nothing else.
  return next++;
}

}  // namespace

ProbeSet::~ProbeSet() {
  for (Group& group : groups_) closer_->Close(std::move(group.links));
}

absl::Status ProbeSet::Add(const TargetProcess& process, ModulePtr module,
                           std::shared_ptr<const ProbePlan> plan) {
  Group& group = groups_.emplace_back(Group{std::move(module), std::move(plan)});
  if (bound_tid_ == 0) bound_tid_ = process.LiveThread();
  return Arm(process, group);
}

absl::Status ProbeSet::Rebind(const TargetProcess& process) {
  bound_tid_ = process.LiveThread();
  absl::Status status;
  for (Group& group : groups_) status.Update(Arm(process, group));
  return status;
}

absl::Status ProbeSet::Remove(const TargetProcess& process, uint32_t series_mask) {
  removed_series_ |= series_mask;
  return Rebind(process);
}

bool ProbeSet::IsWanted(const ProbePlan::Site& site) const {
  const auto is_probed = [this](const StepFunctionPtr& function) {
    return (removed_series_ >> function->series & 1) == 0;
  };
  if (removed_series_ == 0 || std::ranges::any_of(site.enters, is_probed) ||
      std::ranges::any_of(site.returns_from, is_probed)) {
    return true;
  }
  if (!site.enters.empty() || !site.returns_from.empty()) return false;
  // A handler or a caller, which may serve any function.
  return std::ranges::any_of(groups_, [&](const Group& group) {
    return std::ranges::any_of(group.plan->functions, [&](const StepFunctionPtr& function) {
      return is_probed(function) && (site.catches || function->may_jump_out);
    });
  });
}

absl::Status ProbeSet::Arm(const TargetProcess& process, Group& group) {
  // The collector may lag so far that the number now belongs to a stranger.
  const auto is_alive = [&] {
    const auto thread = process.thread_slots.find(bound_tid_);
    return thread != process.thread_slots.end() &&
           subscription_->View(thread->second, bound_tid_).has_value();
  };
  if (!is_alive()) return absl::NotFoundError("the thread has ended");
  if (const std::string why = WhyNotProbe(process, *group.module->file(), *group.plan);
      !why.empty())
    return absl::AbortedError(why);

  const uint32_t id = NextGroupId();
  std::vector<Subscription::ProbeSite> sites;
  group.sites.clear();
  // Entries come last, so that no call is seen to begin whose end could be missed.
  for (const bool entries : {false, true}) {
    for (const auto& [address, site] : group.plan->sites) {
      const std::optional<uint64_t> offset = group.module->file()->OffsetOf(address);
      if (site.enters.empty() == entries || !offset) continue;
      // A site keeps its number either way, for the hits that are still in the ring.
      group.sites.push_back(&site);
      if (!IsWanted(site)) continue;
      sites.push_back(
          {.file_offset = *offset,
           .tag = uint64_t{id} << kSiteBits | (group.sites.size() - 1),
           .wake_on_new_caller = std::ranges::any_of(site.enters, &StepFunction::may_jump_out)});
    }
  }
  absl::StatusOr<std::vector<UniqueFd>> links = std::vector<UniqueFd>();
  if (!sites.empty()) {
    links = subscription_->Arm(group.module->file()->fd(), process.pid, bound_tid_, sites);
  }
  // A thread that execs gives up its number before any record tells of that.
  if (absl::IsNotFound(links.status()) || (!links.ok() && !is_alive()))
    return absl::NotFoundError("the thread has ended");
  if (!links.ok()) return absl::AbortedError(links.status().message());
  closer_->Close(std::exchange(group.links, *std::move(links)));
  group.replaced_id = std::exchange(group.id, id);
  group.armed_ns = MonotonicNow();
  return absl::OkStatus();
}

const ProbePlan::Site* ProbeSet::SiteOf(uint64_t tag, int64_t time_ns) const {
  const uint64_t id = tag >> kSiteBits;
  const size_t index = tag & ((1 << kSiteBits) - 1);
  for (const Group& group : groups_) {
    // Some kernels go on firing the old probes, so each time belongs to one generation.
    const bool current = group.replaced_id == 0 || time_ns >= group.armed_ns;
    if (id == (current ? group.id : group.replaced_id) && index < group.sites.size()) {
      return group.sites[index];
    }
  }
  return nullptr;
}

int64_t ProbeSet::ProbedSince(uint64_t module_id, uint64_t address) const {
  for (const Group& group : groups_) {
    if (group.module->id() == module_id &&
        (group.plan->sites.contains(address) || group.plan->callers.contains(address))) {
      return group.armed_ns;
    }
  }
  return INT64_MAX;
}

bool ProbeSet::CatchesAt(uint64_t module_id, uint64_t address) const {
  return std::ranges::any_of(groups_, [&](const Group& group) {
    if (group.module->id() != module_id) return false;
    const auto site = group.plan->sites.find(address);
    return site != group.plan->sites.end() && site->second.catches;
  });
}

const ModulePtr& ProbeSet::ModuleOf(uint64_t module_id) const {
  static const auto* const none = new ModulePtr();
  const auto found =
      std::ranges::find(groups_, module_id, [](const Group& group) { return group.module->id(); });
  return found == groups_.end() ? *none : found->module;
}

}  // namespace stepscope
