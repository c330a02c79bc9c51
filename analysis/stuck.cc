#include "analysis/stuck.h"

#include <sys/syscall.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/deadlocks.h"
#include "base/clock.h"
#include "base/text.h"
#include "render/phrases.h"
#include "render/reasons.h"
#include "render/step_names.h"

namespace stepscope {
namespace {

constexpr int kMaxMembers = 16;
constexpr size_t kMaxStuckGroups = 12;
constexpr size_t kGroupsInText = 3;
// A thread that has ended a step within this time is a heartbeat.
constexpr int64_t kTickNs = 1500 * kMillisecond;

// What a group is to the job, in the order in which a reader wants them.
enum class StuckRole : uint8_t { kWorker, kParent, kHelper };

struct Gathered {
  v1::ThreadGroup group;
  StuckRole role = StuckRole::kHelper;
};

std::string DoingOf(const ThreadPosition& position, const CodePaths& paths) {
  const bool writes = position.wait.writing() && position.reason == v1::REASON_PIPE;
  std::string text(writes ? "waiting for room in a pipe" : VerbOf(position.reason));
  const std::vector<CodeSite> sites = paths.InnermostOwn(position.path, 2);
  if (!sites.empty()) absl::StrAppend(&text, " in ", Where(paths.PlaceOf(sites.back())));
  if (sites.size() > 1 && paths.function(sites[0].function).place.function() != "<module>")
    absl::StrAppend(&text, ", called from ", Where(paths.PlaceOf(sites[0])));
  return text;
}

v1::ThreadGroup::Member MemberOf(const ThreadPosition& position, int64_t now_ns) {
  v1::ThreadGroup::Member member;
  member.set_pid(position.thread->pid());
  member.set_tid(position.thread->tid());
  member.set_name(position.thread->name());
  if (position.thread->has_rank()) member.set_rank(position.thread->rank());
  if (position.step_count > 0) {
    member.set_last_step_index(position.last_step.index());
    *member.mutable_last_step() = position.last_step;
    member.set_step_count(position.step_count);
    member.set_open_step_ns(now_ns - position.last_step_end_ns);
  }
  return member;
}

std::vector<Gathered> Gather(const ProgressWatch& watch, const CodePaths& paths, int64_t now_ns) {
  std::set<int32_t> parents;
  for (const ThreadPosition& position : watch.positions() | std::views::values)
    parents.insert(position.thread->parent_pid());
  std::map<std::tuple<bool, PathId, v1::Reason>, Gathered> alike;
  for (const ThreadPosition& position : watch.positions() | std::views::values) {
    const auto [entry, added] =
        alike.try_emplace({position.is_main(), position.path, position.reason});
    Gathered& gathered = entry->second;
    if (added) {
      gathered.group = GroupOf(position, paths, now_ns);
    } else {
      gathered.group.set_thread_count(gathered.group.thread_count() + 1);
      if (gathered.group.threads_size() < kMaxMembers)
        *gathered.group.add_threads() = MemberOf(position, now_ns);
    }
    const bool is_parent = position.is_main() && parents.contains(position.thread->pid()) &&
                           !position.thread->has_rank();
    const bool still_ticks =
        position.step_count > 0 && now_ns - position.last_step_end_ns < kTickNs;
    if (position.is_main() || (paths.HasOwnCode(position.path) && !still_ticks))
      gathered.role = std::min(gathered.role, is_parent ? StuckRole::kParent : StuckRole::kWorker);
  }
  std::vector<Gathered> groups;
  groups.reserve(alike.size());
  for (Gathered& gathered : alike | std::views::values) groups.push_back(std::move(gathered));
  std::ranges::stable_sort(groups, {}, [](const Gathered& gathered) {
    const v1::ThreadGroup& group = gathered.group;
    const bool is_side_thread = group.threads(0).tid() != group.threads(0).pid();
    return std::tuple(gathered.role == StuckRole::kHelper,
                      is_side_thread && group.threads(0).has_rank(), gathered.role, is_side_thread,
                      group.thread_count(), IsWaitForOthers(group.reason()));
  });
  return groups;
}

// The time since which most ranks have waited in one place, or INT64_MAX.
int64_t RanksWaitSince(const ProgressWatch& watch) {
  std::set<int32_t> ranks;
  std::map<PathId, std::map<int32_t, int64_t>> waiting;
  for (const ThreadPosition& position : watch.positions() | std::views::values) {
    if (!position.is_main() || !position.thread->has_rank()) continue;
    ranks.insert(position.thread->rank());
    // A rank's loader has its rank too, and is idle whenever the rank is busy.
    const auto parent = watch.positions().find(position.thread->parent_pid());
    const bool is_helper = parent != watch.positions().end() && parent->second.thread->has_rank() &&
                           parent->second.thread->rank() == position.thread->rank() &&
                           parent->second.reason != v1::REASON_CHILD;
    if (!is_helper && IsWaitForOthers(position.reason) && position.reason != v1::REASON_CHILD)
      waiting[position.path][position.thread->rank()] = position.since_ns;
  }
  for (const auto& [path, since] : waiting) {
    if (ranks.size() >= 2 && 2 * since.size() >= ranks.size())
      return std::ranges::max(since | std::views::values);
  }
  return INT64_MAX;
}

// A worker that is handed its connections has no listener, and shows it only by its system call.
bool AwaitsConnections(const ThreadPosition& position) {
  constexpr int kCalls[] = {SYS_accept,       SYS_accept4, SYS_epoll_wait, SYS_epoll_pwait,
                            SYS_epoll_pwait2, SYS_select,  SYS_pselect6};
  if (position.wait.for_clients()) return true;
  return position.reason != v1::REASON_SLEEP && position.wait.has_syscall() &&
         std::ranges::count(kCalls, position.wait.syscall()) > 0;
}

// A thread waits for connections, and no process is held up by anything else. A training job has
// such a thread too, but its main thread then stands in the job's own Python code, or is a rank's.
bool IsIdleServer(const ProgressWatch& watch, const CodePaths& paths) {
  std::set<int32_t> masters;
  bool has_listener = false;
  for (const ThreadPosition& position : watch.positions() | std::views::values) {
    has_listener |= AwaitsConnections(position);
    if (AwaitsConnections(position) && position.is_main())
      masters.insert(position.thread->parent_pid());
  }
  return has_listener &&
         std::ranges::none_of(
             watch.positions() | std::views::values, [&](const ThreadPosition& position) {
               const std::vector<CodeSite> own = paths.InnermostOwn(position.path, 1);
               const bool is_in_own_python = !own.empty() &&
                                             paths.function(own[0].function).is_own() &&
                                             paths.function(own[0].function).is_python;
               return position.is_main() &&
                      (position.thread->has_rank() || position.reason == v1::REASON_SPIN ||
                       (is_in_own_python && !AwaitsConnections(position) &&
                        !masters.contains(position.thread->pid())));
             });
}

std::string AfterSteps(const v1::ThreadGroup::Member& member) {
  if (member.last_step().has_job_index())
    return absl::StrCat(", after step ", StepNames().Of(member.last_step()));
  return member.step_count() == 0 ? "" : ", after " + Plural(member.step_count(), "step");
}

std::string Members(const v1::ThreadGroup& group) {
  const auto& threads = group.threads();
  const bool are_main =
      std::ranges::all_of(threads, [](const auto& thread) { return thread.tid() == thread.pid(); });
  const bool are_ranks =
      are_main && std::ranges::all_of(threads, &v1::ThreadGroup::Member::has_rank);
  std::vector<int64_t> numbers;
  for (const auto& thread : threads) numbers.push_back(are_ranks ? thread.rank() : thread.tid());
  std::ranges::sort(numbers);
  numbers.resize(std::max<size_t>(numbers.size(), std::min(group.thread_count(), 1U << 20)));
  return are_ranks  ? Numbered("Rank", "Ranks", numbers)
         : are_main ? Numbered("Process", "Processes", numbers)
                    : Numbered("Thread", "Threads", numbers);
}

}  // namespace

v1::ThreadGroup GroupOf(const ThreadPosition& position, const CodePaths& paths, int64_t now_ns) {
  v1::ThreadGroup group;
  group.set_thread_count(1);
  group.set_text(DoingOf(position, paths));
  group.set_reason(position.reason);
  *group.add_threads() = MemberOf(position, now_ns);
  if (position.stack != nullptr) {
    group.mutable_stack()->Add(position.stack->begin(), position.stack->end());
    return group;
  }
  const std::vector<CodeSite> sites = paths.Sites(position.path);
  for (const CodeSite& site : std::span(sites).last(std::min(sites.size(), kStackFrames)))
    *group.add_stack() = paths.PlaceOf(site);
  return group;
}

void AddMembers(const v1::ThreadGroup& from, v1::ThreadGroup* to) {
  to->set_thread_count(to->thread_count() + from.thread_count());
  for (const v1::ThreadGroup::Member& member : from.threads()) {
    if (to->threads_size() < kMaxMembers) *to->add_threads() = member;
  }
}

std::string DescribeGroups(std::span<const v1::ThreadGroup> groups) {
  std::vector<std::string> sentences;
  for (const v1::ThreadGroup& group : groups.first(std::min(groups.size(), kGroupsInText))) {
    if (group.threads().empty()) continue;
    sentences.push_back(absl::StrCat(Members(group), group.thread_count() == 1 ? " is " : " are ",
                                     group.text(), AfterSteps(group.threads(0)), "."));
  }
  return absl::StrJoin(sentences, " ");
}

bool IsStuck(const ProgressWatch& watch, const CodePaths& paths, int64_t now_ns,
             int64_t patience_ns) {
  return !watch.positions().empty() &&
         std::min(watch.since_ns(), RanksWaitSince(watch)) <= now_ns - patience_ns &&
         (!IsIdleServer(watch, paths) || ExplainDeadlock(watch, paths).has_value());
}

bool LooksDeadlocked(const ProgressWatch& watch, const CodePaths& paths) {
  const auto waits_for_ever = [](const ThreadPosition& position) {
    return position.is_main() && position.has_own_code && position.reason == v1::REASON_LOCK &&
           position.wait.ongoing() && !position.wait.timed();
  };
  return std::ranges::count_if(watch.positions() | std::views::values, waits_for_ever) >= 2 ||
         ExplainDeadlock(watch, paths).has_value();
}

std::optional<v1::Finding> FindStuck(const v1::Run& run, const ProgressWatch& watch,
                                     const CodePaths& paths, int64_t now_ns, int64_t patience_ns) {
  if (!IsStuck(watch, paths, now_ns, patience_ns)) return std::nullopt;
  const bool all_stand = now_ns - watch.since_ns() >= patience_ns;
  const int64_t since_ns = all_stand ? watch.since_ns() : RanksWaitSince(watch);

  std::vector<Gathered> gathered = Gather(watch, paths, now_ns);
  gathered.resize(std::min(gathered.size(), kMaxStuckGroups));
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_STUCK);
  finding.set_id("stuck");
  finding.set_total_ns(now_ns - since_ns);
  std::vector<v1::ThreadGroup> told;
  for (const auto& [group, role] : gathered) {
    *finding.add_groups() = group;
    if (role != StuckRole::kHelper || told.empty()) told.push_back(group);
  }
  finding.set_reason(told[0].reason());
  if (told[0].thread_count() == 1 && told[0].threads(0).has_rank() && told.size() > 1)
    finding.set_rank(told[0].threads(0).rank());
  const std::optional<std::string> why = all_stand ? ExplainDeadlock(watch, paths) : std::nullopt;
  finding.set_text(absl::StrCat(
      all_stand ? "No thread has made progress for " : "Ranks have waited in one place for ",
      FormatDuration(finding.total_ns()), ", since ", ClockTime(since_ns, run), " ",
      TimeZoneOf(run), ". ", why ? *why : DescribeGroups(told)));
  const bool awaits_outside = told.size() == 1 && (told[0].reason() == v1::REASON_SOCKET ||
                                                   told[0].reason() == v1::REASON_OTHER_WAIT);
  if (!why && awaits_outside) *finding.mutable_text() += " If it is a server, it may only be idle.";
  return finding;
}

}  // namespace stepscope
