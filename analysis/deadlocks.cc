#include "analysis/deadlocks.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

using Positions = std::map<int32_t, ThreadPosition>;
using DeadlockCause = std::optional<std::string>;

std::string Subject(const ThreadPosition& position) {
  return Capitalized(Who(*position.thread, nullptr));
}

bool Holds(const ThreadPosition& position, int32_t id) {
  return std::ranges::count(position.wait.holders(), id) > 0;
}

bool WaitsForEver(const ThreadPosition& position) {
  return position.wait.ongoing() && !position.wait.timed();
}

DeadlockCause CycleOfMutexes(const Positions& positions, const CodePaths& paths) {
  for (const auto& [first, start] : positions) {
    std::vector<std::string> links;
    for (const ThreadPosition* at = &start; links.size() < 8;) {
      if (at->reason != v1::REASON_LOCK || at->wait.holders_size() != 1) break;
      const int32_t owner = at->wait.holders(0);
      links.push_back(absl::StrCat("thread ", at->thread->tid(), " waits", InOwnCode(*at, paths),
                                   " for a mutex that thread ", owner, " holds"));
      if (owner == first) return absl::StrCat("It is a deadlock: ", Listed(links), ".");
      const auto next = positions.find(owner);
      if (next == positions.end()) break;
      at = &next->second;
    }
  }
  return std::nullopt;
}

DeadlockCause FullPipe(const Positions& positions, const CodePaths& paths) {
  for (const ThreadPosition& writer : positions | std::views::values) {
    if (writer.reason != v1::REASON_PIPE || !writer.wait.writing()) continue;
    const auto parent = positions.find(writer.thread->parent_pid());
    if (parent == positions.end() || !Holds(writer, parent->first)) continue;
    const ThreadPosition& reader = parent->second;
    // With a time limit, a join polls a pipe that closes at the child's end.
    const bool joins = reader.reason == v1::REASON_CHILD ||
                       (reader.reason == v1::REASON_PIPE && Holds(reader, writer.thread->pid()));
    return absl::StrCat(
        "Process ", writer.thread->pid(), " waits for room in a full pipe, which its parent ",
        parent->first, " does not read", joins ? ": it waits" : ", being", InOwnCode(reader, paths),
        joins ? " for the child to end. Read the pipe before joining the child." : ".");
  }
  return std::nullopt;
}

DeadlockCause OrphanedLock(const Positions& positions, const CodePaths& paths) {
  std::map<int32_t, int> thread_counts;
  for (const ThreadPosition& position : positions | std::views::values)
    ++thread_counts[position.thread->pid()];
  for (const ThreadPosition& position : positions | std::views::values) {
    if (position.reason != v1::REASON_LOCK || !position.wait.private_lock() ||
        !WaitsForEver(position) || thread_counts[position.thread->pid()] > 1) {
      continue;
    }
    const bool was_forked = thread_counts.contains(position.thread->parent_pid());
    return absl::StrCat(Subject(position), " waits", InOwnCode(position, paths),
                        " for a lock that nothing can release, since it has no other thread. ",
                        was_forked
                            ? "A fork copies a lock that another thread holds, but not that thread."
                            : "It holds the lock itself, or a thread that is gone did.");
  }
  return std::nullopt;
}

DeadlockCause DeadProcess(const ProgressWatch& watch, const CodePaths& paths) {
  for (const v1::Thread& dead : watch.deaths() | std::views::reverse) {
    const auto parent = watch.positions().find(dead.parent_pid());
    // A parent that has moved on since does not wait for it.
    if (parent == watch.positions().end() || parent->second.reason == v1::REASON_SLEEP ||
        parent->second.last_step_end_ns > dead.end_unix_ns()) {
      continue;
    }
    return absl::StrCat("Process ", dead.pid(), " died (",
                        dead.has_exit_signal()
                            ? absl::StrCat("killed by signal ", dead.exit_signal())
                            : absl::StrCat("exit status ", dead.exit_status()),
                        "), and its parent ", parent->first, " still waits",
                        InOwnCode(parent->second, paths), ", probably for its result.");
  }
  return std::nullopt;
}

DeadlockCause IdleWorkers(const Positions& positions, const CodePaths& paths) {
  for (const ThreadPosition& parent : positions | std::views::values) {
    if (!parent.is_main() || parent.reason != v1::REASON_LOCK || !parent.wait.private_lock())
      continue;
    size_t readers = 0;
    size_t others = 0;
    for (const ThreadPosition& child : positions | std::views::values) {
      if (!child.is_main() || child.thread->parent_pid() != parent.thread->pid()) continue;
      const bool reads = child.reason == v1::REASON_PIPE && !child.wait.writing() &&
                         Holds(child, parent.thread->pid());
      // One worker reads the queue of tasks, and the rest wait for their turn.
      const bool queues = child.reason == v1::REASON_LOCK && !child.wait.private_lock();
      readers += reads ? 1 : 0;
      others += reads || queues ? 0 : 1;
    }
    if (readers == 0 || others > 0) continue;
    return absl::StrCat(Subject(parent), " waits", InOwnCode(parent, paths),
                        " while all its workers wait for a task from it. If it waits for a result, "
                        "the worker that had that task has died.");
  }
  return std::nullopt;
}

}  // namespace

std::string InOwnCode(const ThreadPosition& position, const CodePaths& paths) {
  const std::vector<CodeSite> sites = paths.InnermostOwn(position.path, 1);
  return sites.empty() ? "" : absl::StrCat(" in ", Where(paths.PlaceOf(sites[0])));
}

std::optional<std::string> ExplainDeadlock(const ProgressWatch& watch, const CodePaths& paths) {
  const Positions& positions = watch.positions();
  for (const auto explain : {CycleOfMutexes, FullPipe, OrphanedLock}) {
    if (DeadlockCause text = explain(positions, paths)) return text;
  }
  if (DeadlockCause text = DeadProcess(watch, paths)) return text;
  return IdleWorkers(positions, paths);
}

}  // namespace stepscope
