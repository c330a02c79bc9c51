#include "analysis/stages/worker_groups.h"

#include <algorithm>
#include <ranges>

#include "base/file.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

constexpr size_t kDeepestDispatch = 3;
constexpr double kCommonShare = 0.8;
constexpr double kSharedShare = 0.05;
constexpr uint64_t kFewestSamples = 5;
constexpr double kUnderused = 0.5;

// What one thread calls, some levels below the anchor.
struct Calls {
  std::map<FunctionId, double> callees;
  std::map<uint32_t, double> lines;
  StageTally::Amount total;

  FunctionId main() const { return Heaviest(callees).first; }
  double ShareOf(FunctionId callee) const {
    return callees.contains(callee) ? callees.at(callee) / total.ns : 0;
  }
};

Calls CallsOf(const StageSampleList& samples, FunctionId anchor, size_t level) {
  Calls calls;
  for (const StageSample* sample : samples) {
    const std::vector<CodeSite>& own = sample->meaning->own;
    const size_t depth = sample->DepthOf(anchor) + level;
    if (sample->at_queue() || depth >= own.size()) continue;
    calls.callees[own[depth].function] += sample->amount.ns;
    calls.lines[own[depth - 1].line] += sample->amount.ns;
    calls.total.Add(sample->amount);
  }
  return calls;
}

// The callee that sets each thread apart. Empty if they are all alike.
std::map<int32_t, FunctionId> Specialities(const Workers& workers, FunctionId anchor,
                                           size_t level) {
  std::map<int32_t, Calls> calls;
  for (const auto& [tid, samples] : workers) {
    if (Calls of_thread = CallsOf(samples, anchor, level); of_thread.total.ns > 0)
      calls[tid] = std::move(of_thread);
  }
  if (calls.size() < 2) return {};
  const Calls& busiest = std::ranges::max_element(calls, {}, [](const auto& entry) {
                           return entry.second.total.ns;
                         })->second;
  std::map<int32_t, FunctionId> specialities;
  std::set<FunctionId> distinct;
  for (const auto& [tid, own] : calls) {
    // A few samples tell something only if they come from the line that picks the work.
    if (own.total.count < kFewestSamples &&
        Heaviest(own.lines).first != Heaviest(busiest.lines).first)
      continue;
    const auto alike = std::ranges::find_if(specialities, [&, &own = own](const auto& other) {
      return own.ShareOf(other.second) >= kSharedShare ||
             calls[other.first].ShareOf(own.main()) >= kSharedShare;
    });
    distinct.insert(specialities[tid] = alike == specialities.end() ? own.main() : alike->second);
  }
  if (distinct.size() >= 2) return specialities;
  if (level == kDeepestDispatch || busiest.ShareOf(busiest.main()) < kCommonShare) return {};
  return Specialities(workers, anchor, level + 1);
}

Role MainRole(const StageSampleList& samples, double* busy) {
  std::map<Role, double> by_role;
  double total = 0;
  for (const StageSample* sample : samples) {
    const bool waits = sample->is_idle() || (sample->role == Role::kLock && sample->key.waker != 0);
    by_role[waits ? sample->role : Role::kWork] += sample->amount.ns;
    total += sample->amount.ns;
  }
  *busy = total > 0 ? by_role[Role::kWork] / total : 0;
  return *busy >= kSaturated                           ? Role::kWork
         : by_role[Role::kGive] > by_role[Role::kTake] ? Role::kGive
                                                       : Role::kTake;
}

void AddByBehaviour(const StageGroup& blank, const Workers& workers, const CodePaths& paths,
                    std::vector<StageGroup>* groups) {
  std::map<Role, std::vector<int64_t>> kinds;
  double most_of_rest = 0;
  for (const auto& [tid, samples] : workers) {
    double busy = 0;
    const Role role = MainRole(samples, &busy);
    kinds[role].push_back(tid);
    if (role != Role::kWork) most_of_rest = std::max(most_of_rest, busy);
  }
  const bool splits = kinds.size() > 1 && kinds.contains(Role::kWork) && most_of_rest <= kUnderused;
  if (!splits) groups->push_back(blank);
  for (const auto& [role, tids] : kinds) {
    if (splits) groups->push_back(blank);
    StageGroup& group = groups->back();
    for (const int64_t tid : tids) {
      for (const StageSample* sample : workers.at(static_cast<int32_t>(tid))) group.Add(sample);
    }
    if (!splits) continue;
    const Calls calls = CallsOf(group.samples, group.function, 1);
    if (role == Role::kWork && calls.ShareOf(calls.main()) >= kCommonShare)
      group.name = StageName(group.function = calls.main(), paths);
    group.name += " (" + Numbered("thread", "threads", tids) + ")";
  }
}

}  // namespace

std::string StageName(FunctionId function, const CodePaths& paths) {
  const v1::Place& place = paths.function(function).place;
  return place.function() == "<module>" ? std::string(BaseName(place.file())) : place.function();
}

std::vector<StageGroup> GroupWorkers(FunctionId anchor, const Workers& workers,
                                     const CodePaths& paths) {
  const std::map<int32_t, FunctionId> specialities = Specialities(workers, anchor, 1);
  std::map<FunctionId, Workers> by_function;
  for (const auto& [tid, samples] : workers)
    by_function[specialities.contains(tid) ? specialities.at(tid) : anchor][tid] = samples;
  std::vector<StageGroup> groups;
  for (const auto& [function, some] : by_function) {
    AddByBehaviour({.name = StageName(function, paths), .function = function, .anchor = anchor},
                   some, paths, &groups);
  }
  return groups;
}

}  // namespace stepscope
