#include "steps/tracks/task_census.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/hash/hash.h"
#include "base/clock.h"

namespace stepscope {
namespace {

// About two milliseconds' work, so that the rings are not kept waiting.
constexpr size_t kTasksAtOnce = 256;
// A census takes at most half a percent of a core.
constexpr int64_t kRestOfACensus = 200;
constexpr int64_t kCensusIntervalNs = kSecond;
constexpr size_t kMaxTaskGroups = 32;
constexpr size_t kMostAwaiters = 8;

}  // namespace

std::optional<WaitingTasks> TaskCensus::Continue(const PythonProcess& python, int64_t now_ns,
                                                 bool is_last) {
  if (unread_.empty() && now_ns < next_round_ns_ && !is_last) return std::nullopt;
  const int64_t cpu_before_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  CachedMemory memory(python.memory.get());
  ObjectReader objects(&memory, *python.interpreter);
  TaskReader reader(&objects);
  if (unread_.empty()) unread_ = list_.Read(reader, python.target->space, python.runtime());
  for (size_t count = 0; !unread_.empty() && (count < kTasksAtOnce || is_last); ++count) {
    Count(reader, unread_.back(), now_ns);
    unread_.pop_back();
  }
  std::optional<WaitingTasks> result;
  if (unread_.empty()) result = EndRound(python, objects, now_ns);
  round_cost_ns_ += ReadClock(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
  if (!result) return result;
  next_round_ns_ =
      now_ns + std::max(kCensusIntervalNs, kRestOfACensus * std::exchange(round_cost_ns_, 0));
  uint64_t places = 0;
  int64_t longest_ns = 0;
  for (const WaitingTasks::Group& group : result->groups) {
    places += absl::HashOf(group.chain.back().get());
    longest_ns = std::max(longest_ns, group.waiting_ns);
  }
  // A process that has ended shows no tasks, and its last census is the one to keep.
  if (!is_last ? places == told_places_ && longest_ns <= 2 * told_waiting_ns_ : places == 0)
    return std::nullopt;
  told_places_ = places;
  told_waiting_ns_ = longest_ns;
  return result;
}

void TaskCensus::OnRan(uint64_t frame) {
  if (ran_.size() >= TaskReader::kMaxTasks) ran_.clear();
  ran_.insert(frame);
}

void TaskCensus::Count(TaskReader& reader, uint64_t task, int64_t now_ns) {
  const std::optional<TaskReader::Task> read = reader.Read(task);
  if (!read || read->future == 0) return;
  Wait wait{0, now_ns, absl::HashOf(read->name, read->future)};
  for (const python_frame& frame : read->chain)
    wait.place = absl::HashOf(wait.place, frame.code, frame.instruction);
  const auto earlier = earlier_waits_.find(task);
  if (ran_.erase(read->chain[0].address) == 0 && earlier != earlier_waits_.end() &&
      earlier->second.place == wait.place && earlier->second.objects == wait.objects)
    wait = earlier->second;
  waits_[task] = wait;
  Group& group = groups_[wait.place];
  ++group.task_count;
  if (now_ns - wait.since_ns > group.waiting_ns) {
    group.waiting_ns = now_ns - wait.since_ns;
    group.task = task;
  }
}

WaitingTasks TaskCensus::EndRound(const PythonProcess& python, ObjectReader& objects,
                                  int64_t now_ns) {
  WaitingTasks result{python.target->pid, now_ns, static_cast<uint32_t>(waits_.size())};
  earlier_waits_ = std::exchange(waits_, {});
  std::vector<Group> groups;
  for (const auto& [place, group] : std::exchange(groups_, {})) {
    if (group.waiting_ns > 0) groups.push_back(group);
  }
  std::ranges::stable_sort(groups, std::greater(), &Group::waiting_ns);
  groups.resize(std::min(groups.size(), kMaxTaskGroups));
  TaskReader reader(&objects);
  std::vector<std::pair<uint64_t, WaitingTasks::Group>> named;
  absl::flat_hash_set<uint64_t> awaiters;
  for (const Group& group : groups) {
    std::optional<TaskReader::Task> task = reader.Read(group.task);
    if (!task || task->future == 0) continue;
    uint64_t awaiter = reader.AwaiterOf(group.task);
    for (size_t count = 0; awaiter != 0 && count < kMostAwaiters; ++count) {
      const std::optional<TaskReader::Task> outer = reader.Read(awaiter);
      if (!outer || outer->future == 0) break;
      task->chain.insert(task->chain.begin(), outer->chain.begin(), outer->chain.end());
      awaiters.insert(awaiter);
      awaiter = reader.AwaiterOf(awaiter);
    }
    named.emplace_back(
        group.task, WaitingTasks::Group{group.task_count, reader.NameOf(*task),
                                        stacks_->NameChain(python, task->chain), group.waiting_ns});
  }
  for (auto& [task, group] : named) {
    // A task that awaits another is shown as the head of that one's chain.
    if (!awaiters.contains(task) && !group.chain.empty()) result.groups.push_back(std::move(group));
  }
  return result;
}

}  // namespace stepscope
