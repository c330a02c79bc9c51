#include "analysis/stuck.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/deadlocks.h"
#include "analysis/phrases.h"
#include "analysis/reasons.h"
#include "base/clock.h"
#include "base/text.h"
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

std::string DoingOf(const Stand& stand, const CodePaths& paths) {
  const bool writes = stand.wait.writing() && stand.reason == v1::REASON_PIPE;
  std::string text(writes ? "waiting for room in a pipe" : VerbOf(stand.reason));
  const std::vector<CodeSite> sites = paths.InnermostOwn(stand.path, 2);
  if (!sites.empty()) absl::StrAppend(&text, " in ", Where(paths.PlaceOf(sites.back())));
  if (sites.size() > 1 && paths.function(sites[0].function).place.function() != "<module>")
    absl::StrAppend(&text, ", called from ", Where(paths.PlaceOf(sites[0])));
  return text;
}

v1::ThreadGroup::Member MemberOf(const Stand& stand, int64_t now_ns) {
  v1::ThreadGroup::Member member;
  member.set_pid(stand.thread->pid());
  member.set_tid(stand.thread->tid());
  member.set_name(stand.thread->name());
  if (stand.thread->has_rank()) member.set_rank(stand.thread->rank());
  if (stand.step_count > 0) {
    member.set_last_step_index(stand.last_step.index());
    *member.mutable_last_step() = stand.last_step;
    member.set_step_count(stand.step_count);
    member.set_open_step_ns(now_ns - stand.last_step_end_ns);
  }
  return member;
}

std::vector<Gathered> Gather(const Standstill& standstill, const CodePaths& paths, int64_t now_ns) {
  std::set<int32_t> parents;
  for (const Stand& stand : standstill.stands() | std::views::values)
    parents.insert(stand.thread->parent_pid());
  std::map<std::tuple<bool, PathId, v1::Reason>, Gathered> alike;
  for (const Stand& stand : standstill.stands() | std::views::values) {
    const auto [entry, added] = alike.try_emplace({stand.is_main(), stand.path, stand.reason});
    Gathered& gathered = entry->second;
    if (added) {
      gathered.group = GroupOf(stand, paths, now_ns);
    } else {
      gathered.group.set_thread_count(gathered.group.thread_count() + 1);
      if (gathered.group.threads_size() < kMaxMembers)
        *gathered.group.add_threads() = MemberOf(stand, now_ns);
    }
    const bool is_parent =
        stand.is_main() && parents.contains(stand.thread->pid()) && !stand.thread->has_rank();
    const bool still_ticks = stand.step_count > 0 && now_ns - stand.last_step_end_ns < kTickNs;
    if (stand.is_main() || (paths.HasOwnCode(stand.path) && !still_ticks))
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
int64_t RanksWaitSince(const Standstill& standstill) {
  std::set<int32_t> ranks;
  std::map<PathId, std::map<int32_t, int64_t>> waiting;
  for (const Stand& stand : standstill.stands() | std::views::values) {
    if (!stand.is_main() || !stand.thread->has_rank()) continue;
    ranks.insert(stand.thread->rank());
    // A rank's loader has its rank too, and is idle whenever the rank is busy.
    const auto parent = standstill.stands().find(stand.thread->parent_pid());
    const bool is_helper = parent != standstill.stands().end() &&
                           parent->second.thread->has_rank() &&
                           parent->second.thread->rank() == stand.thread->rank() &&
                           parent->second.reason != v1::REASON_CHILD;
    if (!is_helper && IsWaitForOthers(stand.reason) && stand.reason != v1::REASON_CHILD)
      waiting[stand.path][stand.thread->rank()] = stand.since_ns;
  }
  for (const auto& [path, since] : waiting) {
    if (ranks.size() >= 2 && 2 * since.size() >= ranks.size())
      return std::ranges::max(since | std::views::values);
  }
  return INT64_MAX;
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

v1::ThreadGroup GroupOf(const Stand& stand, const CodePaths& paths, int64_t now_ns) {
  v1::ThreadGroup group;
  group.set_thread_count(1);
  group.set_text(DoingOf(stand, paths));
  group.set_reason(stand.reason);
  *group.add_threads() = MemberOf(stand, now_ns);
  if (stand.stack != nullptr) {
    group.mutable_stack()->Add(stand.stack->begin(), stand.stack->end());
    return group;
  }
  const std::vector<CodeSite> sites = paths.Sites(stand.path);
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

bool IsStuck(const Standstill& standstill, int64_t now_ns, int64_t patience_ns) {
  return !standstill.stands().empty() &&
         std::min(standstill.since_ns(), RanksWaitSince(standstill)) <= now_ns - patience_ns;
}

std::optional<v1::Finding> FindStuck(const v1::Run& run, const Standstill& standstill,
                                     const CodePaths& paths, int64_t now_ns, int64_t patience_ns) {
  if (!IsStuck(standstill, now_ns, patience_ns)) return std::nullopt;
  const bool all_stand = now_ns - standstill.since_ns() >= patience_ns;
  const int64_t since_ns = all_stand ? standstill.since_ns() : RanksWaitSince(standstill);

  std::vector<Gathered> gathered = Gather(standstill, paths, now_ns);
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
  const std::optional<std::string> why =
      all_stand ? ExplainDeadlock(standstill, paths) : std::nullopt;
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
