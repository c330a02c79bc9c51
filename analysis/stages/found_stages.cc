#include "analysis/stages/found_stages.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "analysis/stages/worker_groups.h"
#include "base/clock.h"
#include "base/file.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

using Amount = StageTally::Amount;

constexpr double kAnchorShare = 0.2;
constexpr double kWholeShare = 0.9;
constexpr uint64_t kFewestHandovers = 3;
constexpr double kSpreadShare = 0.25;
// What a thread must do to count as a stage although it is not seen at any queue.
constexpr double kActiveShare = 0.3;
constexpr double kFewestWaitsInASecond = 5;

double WorkIn(const StageSampleList& samples, FunctionId function) {
  double ns = 0;
  for (const StageSample* sample : samples) {
    if (!sample->at_queue() && (function == 0 || sample->DepthOf(function) >= 0))
      ns += sample->amount.ns;
  }
  return ns;
}

const StageSample* HeaviestSample(const StageSampleList& samples, bool at_queue) {
  const StageSample* best = nullptr;
  for (const StageSample* sample : samples) {
    if (sample->at_queue() == at_queue && (best == nullptr || sample->amount.ns > best->amount.ns))
      best = sample;
  }
  return best;
}

// The innermost function that has both the thread's queue and a fair part of its work.
FunctionId AnchorByQueue(const StageSampleList& samples) {
  const StageSample* queue = HeaviestSample(samples, /*at_queue=*/true);
  const double work_ns = WorkIn(samples, 0);
  if (queue == nullptr || work_ns == 0) return 0;
  // A pool's task may wait for a result now and then, and is a task all the same.
  if (queue->meaning->in_pool && (queue->meaning->on_event_loop || !queue->is_idle())) return 0;
  for (const CodeSite& site : queue->meaning->own | std::views::reverse) {
    if (WorkIn(samples, site.function) >= kAnchorShare * work_ns) return site.function;
  }
  return 0;
}

// For a thread that is never seen at a queue, or never at work.
FunctionId AnchorByOthers(const StageSampleList& samples, const std::set<FunctionId>& known,
                          const CodePaths& paths) {
  const StageSample* work = HeaviestSample(samples, /*at_queue=*/false);
  const PathMeaning& meaning = *(work != nullptr ? work : HeaviestSample(samples, true))->meaning;
  for (const CodeSite& site : meaning.own | std::views::reverse) {
    if (known.contains(site.function)) return site.function;
  }
  if (work == nullptr) return meaning.own.back().function;
  if (meaning.in_pool) return 0;
  size_t depth = 0;
  for (; depth + 1 < meaning.own.size(); ++depth) {
    const std::string& name = paths.function(meaning.own[depth].function).place.function();
    if ((name != "<module>" && name != "main") ||
        WorkIn(samples, meaning.own[depth + 1].function) < kWholeShare * WorkIn(samples, 0)) {
      break;
    }
  }
  return meaning.own[depth].function;
}

// A lambda and native code have no name to count their calls by.
void NameLibraryTask(const CodePaths& paths, StageGroup* group) {
  const CodePaths::Function& function = paths.function(group->function);
  const std::string& file = function.place.file();
  if (!function.has_name) {
    absl::StrAppend(&group->name, " in ", BaseName(file));
  } else if (absl::StrContains(file, "/concurrent/futures/") ||
             absl::StrContains(file, "/multiprocessing/")) {
    group->name = "(native task of a pool)";
  } else {
    return;
  }
  group->anchor = 0;
}

// A wrapper that all tasks run in is passed over.
void AddTasks(const StageSampleList& samples, size_t depth, const CodePaths& paths,
              std::vector<StageGroup>* groups) {
  std::map<FunctionId, StageGroup> tasks;
  std::map<uint32_t, std::set<FunctionId>> callees_by_line;
  std::map<uint32_t, double> lines;
  for (const StageSample* sample : samples) {
    const std::vector<CodeSite>& own = sample->meaning->own;
    if (own.size() <= depth) continue;
    tasks[own[depth].function].Add(sample);
    lines[own[depth].line] += sample->amount.ns;
    if (own.size() > depth + 1) callees_by_line[own[depth].line].insert(own[depth + 1].function);
  }
  if (tasks.size() == 1 && callees_by_line[Heaviest(lines).first].size() > 1)
    return AddTasks(samples, depth + 1, paths, groups);
  for (auto& [function, group] : tasks) {
    group.name = StageName(function, paths);
    group.function = group.anchor = function;
    group.shares_threads = true;
    if (group.samples[0]->meaning->is_library_task) NameLibraryTask(paths, &group);
    groups->push_back(std::move(group));
  }
}

// Programs without symbols of their own, by their names.
void AddPrograms(const StageEvidence& evidence, const std::set<int32_t>& taken_pids,
                 std::vector<StageGroup>* groups) {
  std::map<std::string, StageGroup> programs;
  for (const StageSample& sample : evidence.samples.all()) {
    const ThreadInfo& thread = evidence.tally.threads.at(sample.key.tid);
    if (thread == nullptr || taken_pids.contains(thread->pid()) ||
        sample.key.reason == v1::REASON_CHILD)
      continue;
    programs[thread->name()].Add(&sample);
  }
  for (auto& [name, group] : programs) {
    group.name = name;
    groups->push_back(std::move(group));
  }
}

// Sets whether it is linked, and returns whether it is a stage at all.
bool Qualifies(StageGroup& group, const std::map<int32_t, Amount>& wake_ups) {
  if (group.shares_threads) return true;
  const Amount all = group.Sum([](const StageSample&) { return true; });
  const auto is_spread = [&](const Amount& amount) {
    return amount.count >= kFewestHandovers && amount.span_ns() >= kSpreadShare * all.span_ns();
  };
  Amount handovers = group.Sum([](const StageSample& sample) { return sample.at_queue(); });
  for (const int32_t tid : group.tids) {
    if (wake_ups.contains(tid)) handovers.Add(wake_ups.at(tid));
  }
  // Putting alone does not do: a main thread does that once, to stop the others.
  group.is_linked =
      is_spread(handovers) ||
      group.Sum([](const StageSample& sample) { return sample.role == Role::kTake; }).ns > 0 ||
      group.Sum(std::mem_fn(&StageSample::is_idle)).ns >= kSpreadShare * all.ns;
  const Amount cpu = group.Sum([](const StageSample& sample) {
    return IsWork(sample.key.reason) || IsQueueing(sample.key.reason);
  });
  const Amount io = group.Sum([](const StageSample& sample) {
    return sample.key.reason == v1::REASON_DISK || sample.key.reason == v1::REASON_SOCKET;
  });
  return group.is_linked || cpu.ns >= kActiveShare * all.span_ns() ||
         (io.ns >= kActiveShare * all.ns &&
          static_cast<double>(io.count) * kSecond >= kFewestWaitsInASecond * io.ns);
}

std::vector<StageGroup> WithoutBystanders(std::vector<StageGroup> groups,
                                          const StageSamples& samples) {
  std::map<int32_t, Amount> wake_ups;
  for (const StageSample& sample : samples.all()) {
    // A wait in none of the job's code is a queue's own helper's, or an idle pool's.
    const bool wants_item = sample.is_idle() || sample.role == Role::kLock;
    if (wants_item && sample.key.waker > 0) wake_ups[sample.key.waker].Add(sample.amount);
  }
  std::vector<bool> qualifies;
  std::set<FunctionId> linked_anchors;
  for (StageGroup& group : groups) {
    qualifies.push_back(Qualifies(group, wake_ups));
    if (group.is_linked && group.anchor != 0) linked_anchors.insert(group.anchor);
  }
  std::vector<StageGroup> kept;
  for (size_t i = 0; i < groups.size(); ++i) {
    groups[i].is_linked |= linked_anchors.contains(groups[i].anchor);
    if (qualifies[i] || groups[i].is_linked) kept.push_back(std::move(groups[i]));
  }
  return kept;
}

}  // namespace

std::vector<StageGroup> FindStages(const StageEvidence& evidence) {
  Workers threads;
  std::set<int32_t> taken_pids;
  for (const StageSample& sample : evidence.samples.all()) {
    const ThreadInfo& thread = evidence.tally.threads.at(sample.key.tid);
    if (thread != nullptr && (sample.meaning->is_python || !sample.meaning->own.empty()))
      taken_pids.insert(thread->pid());
    if (sample.role != Role::kAway && !sample.meaning->own.empty())
      threads[sample.key.tid].push_back(&sample);
  }
  std::map<int32_t, FunctionId> anchors;
  std::set<FunctionId> known;
  for (const auto& [tid, samples] : threads) known.insert(anchors[tid] = AnchorByQueue(samples));

  std::map<FunctionId, Workers> by_anchor;
  StageSampleList tasks;
  StageSampleList callbacks;
  for (const auto& [tid, samples] : threads) {
    const FunctionId anchor =
        anchors[tid] != 0 ? anchors[tid] : AnchorByOthers(samples, known, evidence.paths);
    for (const StageSample* sample : samples) {
      if (sample->DepthOf(anchor) >= 0) {
        by_anchor[anchor][tid].push_back(sample);
      } else if (sample->meaning->in_pool) {
        (sample->meaning->on_event_loop ? callbacks : tasks).push_back(sample);
      }
    }
  }
  std::vector<StageGroup> groups;
  for (const auto& [anchor, workers] : by_anchor)
    std::ranges::move(GroupWorkers(anchor, workers, evidence.paths), std::back_inserter(groups));
  AddTasks(tasks, 0, evidence.paths, &groups);
  AddTasks(callbacks, 0, evidence.paths, &groups);
  AddPrograms(evidence, taken_pids, &groups);
  return WithoutBystanders(std::move(groups), evidence.samples);
}

}  // namespace stepscope
