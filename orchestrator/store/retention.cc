// Retention first moves the ledger's mark of expired events, and then clears away the batches up to
// it, run by run. The further it falls behind, the more of a run's batches go at once.
#include "orchestrator/store/retention.h"

#include <algorithm>
#include <random>
#include <set>

#include "base/clock.h"
#include "base/status.h"
#include "orchestrator/store/job_findings.h"
#include "orchestrator/store/roll_up.h"
#include "orchestrator/store/run_row.h"
#include "orchestrator/store/schema.h"

namespace stepscope {
namespace {

constexpr int64_t kArrivalsDeletedAtOnce = 2000;
constexpr int64_t kMostArrivalsMarked = 500'000;
constexpr int64_t kRunsDeletedAtOnce = 32;
constexpr int64_t kStepsAtOnce = 10'000;
// Going a little further than is due lets each run's batches go many at a time.
constexpr int64_t kLongestGraceNs = 600 * kSecond;
constexpr int64_t kSizeSlackPercent = 2;

// One transaction's worth of retention.
class Sweep {
 public:
  Sweep(Sql* sql, const RetentionLimits& limits) : sql_(*sql), limits_(limits) {}

  // With `only_ask`, it changes nothing.
  absl::StatusOr<bool> Run(bool only_ask) {
    ASSIGN_OR_RETURN(ledger_, Ledger::Read(sql_));
    ASSIGN_OR_RETURN(const std::set<std::string> marked, RunsWithExpiredBatches());
    ASSIGN_OR_RETURN(const std::set<std::string> old, OldRuns());
    ASSIGN_OR_RETURN(const bool mark_is_due, MarkIsDue());
    if (marked.empty() && old.empty() && !mark_is_due) return false;
    if (only_ask) return true;
    RETURN_IF_ERROR(!marked.empty() ? RollUp(marked) : !old.empty() ? Remove(old) : MoveMark());
    RETURN_IF_ERROR(change_.Add(sql_).status());
    return true;
  }

 private:
  bool IsOlder(int64_t time_ns, int64_t limit_ns) const {
    return limit_ns != 0 && time_ns < ledger_.now_ns - limit_ns;
  }
  bool IsLarger(int64_t limit) const {
    return limits_.bytes != 0 &&
           ledger_.summary_bytes + ledger_.detail_bytes + change_.detail_bytes > limit;
  }

  // They are taken from a random place, so that orchestrators share the work.
  absl::StatusOr<std::set<std::string>> RunsWithExpiredBatches() {
    std::set<std::string> ids;
    ASSIGN_OR_RETURN(const int64_t first, sql_.Integer("SELECT min(last_event) FROM arrivals"));
    if (first == 0 || first > ledger_.expired_event) return ids;
    std::random_device random;
    for (const int64_t from :
         {std::uniform_int_distribution(first, ledger_.expired_event)(random), first}) {
      if (!ids.empty()) break;
      RETURN_IF_ERROR(sql_.Query(
          "SELECT (SELECT id FROM runs WHERE run = a.run) FROM arrivals a WHERE last_event "
          "BETWEEN ? AND ? ORDER BY last_event LIMIT ?",
          {from, ledger_.expired_event, kRunsDeletedAtOnce},
          [&](const Sql::Row& row) { ids.insert(row.Text(0)); }));
    }
    return ids;
  }

  absl::StatusOr<std::set<std::string>> OldRuns() {
    const bool too_many = limits_.bytes != 0 && ledger_.summary_bytes > limits_.bytes / 2;
    std::set<std::string> ids;
    RETURN_IF_ERROR(
        sql_.Query("SELECT id, emptied_ns FROM runs WHERE emptied_ns > 0 AND emptied_ns <= ? ORDER "
                   "BY emptied_ns LIMIT ?",
                   {ledger_.now_ns, kRunsDeletedAtOnce}, [&](const Sql::Row& row) {
                     if (IsOlder(row.Integer(1), limits_.runs_ns) || (too_many && ids.empty()))
                       ids.insert(row.Text(0));
                   }));
    return ids;
  }

  absl::StatusOr<bool> MarkIsDue() {
    ASSIGN_OR_RETURN(
        const int64_t stored_ns,
        sql_.Integer(
            "SELECT stored_ns FROM arrivals WHERE last_event > ? ORDER BY last_event LIMIT 1",
            {ledger_.expired_event}));
    const int64_t grace_ns = std::min(limits_.steps_ns / 20, kLongestGraceNs);
    return stored_ns != 0 &&
           (IsLarger(limits_.bytes) || IsOlder(stored_ns + grace_ns, limits_.steps_ns));
  }

  absl::Status MoveMark() {
    RETURN_IF_ERROR(sql_.LockOutOthers(kRetentionLock));
    ASSIGN_OR_RETURN(ledger_, Ledger::Read(sql_));
    const int64_t goal =
        IsLarger(limits_.bytes) ? limits_.bytes / 100 * (100 - kSizeSlackPercent) : INT64_MAX;
    int64_t marked = 0;
    for (int64_t asked = 0; marked == asked && asked < kMostArrivalsMarked;
         asked += kArrivalsDeletedAtOnce) {
      bool is_due = true;
      RETURN_IF_ERROR(
          sql_.Query("SELECT last_event, stored_ns, bytes FROM arrivals WHERE last_event > ? "
                     "ORDER BY last_event LIMIT ?",
                     {ledger_.expired_event + change_.expired_event, kArrivalsDeletedAtOnce},
                     [&](const Sql::Row& row) {
                       is_due &= IsLarger(goal) || IsOlder(row.Integer(1), limits_.steps_ns);
                       if (!is_due) return;
                       change_.expired_event = row.Integer(0) - ledger_.expired_event;
                       change_.detail_bytes -= row.Integer(2);
                       ++marked;
                     }));
    }
    return absl::OkStatus();
  }

  absl::Status RollUp(const std::set<std::string>& ids) {
    int64_t steps = 0;
    for (auto id = ids.begin(); id != ids.end() && steps < kStepsAtOnce; ++id) {
      absl::StatusOr<RunRow> run = RunRow::Lock(sql_, *id);
      if (absl::IsNotFound(run.status())) continue;  // Another orchestrator was quicker.
      RETURN_IF_ERROR(run.status());
      ASSIGN_OR_RETURN(const int64_t rolled,
                       RollUpOldest(sql_, ledger_.expired_event, kStepsAtOnce, *run));
      ASSIGN_OR_RETURN(const int64_t growth, run->Save(sql_, /*has_news=*/false));
      steps += rolled;
      change_.summary_bytes += growth;
    }
    return absl::OkStatus();
  }

  absl::Status Remove(const std::set<std::string>& ids) {
    std::set<std::string> jobs;
    for (const std::string& id : ids) {
      const absl::StatusOr<RunRow> run = RunRow::Lock(sql_, id);
      if (absl::IsNotFound(run.status()) || (run.ok() && run->state.batch_count() > 0)) continue;
      RETURN_IF_ERROR(run.status());
      change_.summary_bytes -= run->bytes;
      RETURN_IF_ERROR(sql_.Run("DELETE FROM rollups WHERE run = ?", {run->key}));
      RETURN_IF_ERROR(sql_.Run("DELETE FROM threads WHERE run = ?", {run->key}));
      RETURN_IF_ERROR(sql_.Run("DELETE FROM analyses WHERE run = ?", {run->key}));
      RETURN_IF_ERROR(sql_.Run("DELETE FROM listings WHERE run = ?", {run->key}));
      RETURN_IF_ERROR(sql_.Run("DELETE FROM runs WHERE run = ?", {run->key}));
      jobs.insert(run->info.job());
    }
    for (const std::string& job : jobs) {
      RETURN_IF_ERROR(LockJobNews(sql_, job));
      RETURN_IF_ERROR(
          sql_.Run("DELETE FROM stragglers WHERE job = ? AND NOT EXISTS (SELECT 1 FROM runs WHERE "
                   "runs.run = stragglers.run)",
                   {job}));
      RETURN_IF_ERROR(sql_.Run(
          "DELETE FROM job_news WHERE job = ? AND NOT EXISTS (SELECT 1 FROM runs WHERE job = ?)",
          {job, job}));
    }
    return absl::OkStatus();
  }

  Sql& sql_;
  const RetentionLimits& limits_;
  Ledger ledger_;
  Ledger change_;
};

}  // namespace

absl::StatusOr<bool> ExpireSome(Database& database, const RetentionLimits& limits) {
  absl::StatusOr<bool> due;
  RETURN_IF_ERROR(
      database.Read([&](Sql& sql) { return (due = Sweep(&sql, limits).Run(true)).status(); }));
  if (!*due) return false;
  RETURN_IF_ERROR(
      database.Write([&](Sql& sql) { return Sweep(&sql, limits).Run(false).status(); }));
  return true;
}

}  // namespace stepscope
