#include "orchestrator/store/attempts.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <span>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "proto/batch.h"

namespace stepscope {
namespace {

constexpr int64_t kMaxRunsOfAttempts = 4096;

int64_t BirthOf(const RunRow& run) { return run.listing().born_ns; }

// By its host's clock.
int64_t LastSeen(const RunRow& run) {
  const auto& received = run.state.received();
  return received.empty() ? BirthOf(run) : received.rbegin()->last_sealed_unix_ns();
}

// How many of the runs, which are in the order of their births, belong to the first attempt.
size_t LengthOfFirstAttempt(std::span<const RunRow> runs) {
  struct Holder {
    size_t index = 0;
    int32_t pid = 0;
  };
  std::map<int32_t, Holder> holders;
  int64_t last_seen_ns = 0;
  int64_t last_stored_ns = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    const RunRow& run = runs[i];
    // A host's clock can be off, so the database's must not show them to have run together.
    const int64_t first_stored_ns = run.state.first_stored_ns();
    if (i > 0 && BirthOf(run) > last_seen_ns &&
        (first_stored_ns == 0 || first_stored_ns >= last_stored_ns))
      return i;
    for (const v1::RunState::RankProcess& process : run.Ranks()) {
      const Holder& holder =
          holders.try_emplace(process.rank(), Holder{i, process.pid()}).first->second;
      // A rank's helpers, such as a data loader's workers, inherit its number.
      if (runs[holder.index].info.host() == run.info.host() &&
          (holder.pid == process.pid() ||
           std::ranges::count(run.info.ancestor_pids(), holder.pid) > 0))
        continue;
      // The new attempt may have begun with a rank that the old one lacked.
      std::pair<int64_t, size_t> longest_pause{0, 0};
      for (size_t at = holder.index + 1; at <= i; ++at)
        longest_pause = std::max(longest_pause, {BirthOf(runs[at]) - BirthOf(runs[at - 1]), at});
      if (longest_pause.first > 0) return longest_pause.second;
    }
    // One that is still live may only be late with its batches.
    const bool is_live =
        !run.state.has_end() && run.listing().StateAt(run.read_ns) != v1::StoredRun::STATE_SILENT;
    last_seen_ns = std::max(last_seen_ns, is_live ? INT64_MAX : LastSeen(run));
    last_stored_ns = std::max(last_stored_ns, run.updated_ns);
  }
  return runs.size();
}

void SortAndNumber(std::vector<JobAttempt>& attempts) {
  std::ranges::stable_sort(attempts, {},
                           [](const JobAttempt& attempt) { return BirthOf(attempt.runs.front()); });
  for (int32_t number = 0; JobAttempt & attempt : attempts) attempt.number = ++number;
}

std::vector<std::pair<std::string, int32_t>> ProcessesOf(const RunRow& run, bool with_ancestors) {
  std::vector processes{std::pair(run.info.host(), run.info.pid())};
  for (const v1::RunState::RankProcess& process : run.Ranks())
    processes.emplace_back(run.info.host(), process.pid());
  for (int i = 0; with_ancestors && i < run.info.ancestor_pids_size(); ++i)
    processes.emplace_back(run.info.host(), run.info.ancestor_pids(i));
  return processes;
}

// Whoever is on call attaches as root to the processes that a user records already.
void JoinRootsRunsToUsers(std::vector<JobAttempt>& attempts) {
  std::map<std::pair<std::string, int32_t>, JobAttempt*> of_users;
  for (JobAttempt& attempt : attempts) {
    for (const RunRow& run : attempt.runs) {
      if (run.info.owner_uid() == 0) break;
      for (auto& process : ProcessesOf(run, /*with_ancestors=*/false))
        of_users[std::move(process)] = &attempt;
    }
  }
  if (of_users.empty()) return;
  const auto users_twin = [&](const JobAttempt& attempt) -> JobAttempt* {
    for (const RunRow& run : attempt.runs) {
      if (run.info.owner_uid() != 0) break;
      for (const auto& process : ProcessesOf(run, /*with_ancestors=*/true)) {
        if (const auto found = of_users.find(process); found != of_users.end())
          return found->second;
      }
    }
    return nullptr;
  };
  std::vector<std::pair<JobAttempt*, JobAttempt*>> joins;
  for (JobAttempt& attempt : attempts) {
    if (JobAttempt* twin = users_twin(attempt)) joins.emplace_back(&attempt, twin);
  }
  for (const auto& [roots, users] : joins) {
    std::ranges::move(roots->runs, std::back_inserter(users->runs));
    roots->runs.clear();
    std::ranges::stable_sort(users->runs, {}, BirthOf);
  }
  std::erase_if(attempts, [](const JobAttempt& attempt) { return attempt.runs.empty(); });
  SortAndNumber(attempts);
}

}  // namespace

v1::Attempt JobAttempt::Describe() const {
  using Run = v1::StoredRun;
  constexpr Run::State kMostUrgentFirst[] = {
      Run::STATE_STUCK, Run::STATE_KILLED, Run::STATE_FAILED, Run::STATE_SILENT,
      Run::STATE_ERROR, Run::STATE_LIVE,   Run::STATE_ENDED,  Run::STATE_FINISHED};
  std::set<int32_t> ranks;
  std::set<std::string> nodes;
  std::set<Run::State> states;
  for (const RunRow& run : runs) {
    for (const v1::RunState::RankProcess& process : run.Ranks()) ranks.insert(process.rank());
    nodes.insert(NodeOf(run.info));
    states.insert(run.listing().StateAt(run.read_ns));
  }
  v1::Attempt attempt;
  attempt.set_number(number);
  attempt.set_run_count(runs.size());
  attempt.set_rank_count(ranks.size());
  attempt.set_host_count(nodes.size());
  attempt.set_start_unix_ns(BirthOf(runs.front()));
  attempt.set_state(*std::ranges::find_first_of(kMostUrgentFirst, states));
  return attempt;
}

int64_t JobAttempt::key() const { return std::ranges::min_element(runs, {}, &RunRow::key)->key; }

std::vector<JobAttempt> SortIntoAttempts(std::vector<RunRow> runs) {
  std::vector<std::tuple<int64_t, int64_t, RunRow*>> order;
  order.reserve(runs.size());
  for (RunRow& run : runs) order.emplace_back(BirthOf(run), run.key, &run);
  std::ranges::sort(order);
  std::map<uint32_t, std::vector<RunRow>> by_owner;
  for (const auto& [born_ns, key, run] : order)
    by_owner[run->info.owner_uid()].push_back(std::move(*run));
  std::vector<JobAttempt> attempts;
  for (std::vector<RunRow>& own : by_owner | std::views::values) {
    for (std::span left(own); !left.empty();) {
      const size_t length = LengthOfFirstAttempt(left);
      std::ranges::move(left.first(length), std::back_inserter(attempts.emplace_back().runs));
      left = left.subspan(length);
    }
  }
  SortAndNumber(attempts);
  return attempts;
}

absl::StatusOr<std::vector<JobAttempt>> ReadAttemptsByOwner(Sql& sql, const std::string& job) {
  std::vector<RunRow> runs;
  RETURN_IF_ERROR(RunRow::Visit(
      sql, "WHERE job = ? ORDER BY start_ns DESC, run DESC LIMIT ?", {job, kMaxRunsOfAttempts},
      [&](RunRow& run) { runs.push_back(std::move(run)); }, RunRow::Digest::kSkipped));
  if (runs.empty() || job.empty()) return NoSuchJob();
  return SortIntoAttempts(std::move(runs));
}

absl::StatusOr<std::vector<JobAttempt>> ReadAttempts(Sql& sql, const std::string& job) {
  ASSIGN_OR_RETURN(std::vector<JobAttempt> attempts, ReadAttemptsByOwner(sql, job));
  JoinRootsRunsToUsers(attempts);
  return attempts;
}

absl::StatusOr<const JobAttempt*> FindAttempt(const std::vector<JobAttempt>& attempts,
                                              int32_t number) {
  const int64_t count = std::ssize(attempts);
  const int64_t index = number > 0 ? number - 1 : count + std::min(number, -1);
  if (index >= 0 && index < count) return &attempts[index];
  return absl::NotFoundError(absl::StrCat(
      "the job has no attempt ", number, "; give one from 1 to ", count, ", or -1 for the latest"));
}

absl::StatusOr<JobAttempt> ReadAttempt(Sql& sql, const std::string& job, int32_t number) {
  ASSIGN_OR_RETURN(std::vector<JobAttempt> attempts, ReadAttempts(sql, job));
  ASSIGN_OR_RETURN(const JobAttempt* found, FindAttempt(attempts, number));
  return std::move(attempts[found->number - 1]);
}

}  // namespace stepscope
