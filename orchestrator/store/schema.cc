#include "orchestrator/store/schema.h"

#include <map>
#include <vector>

#include "base/status.h"
#include "orchestrator/store/run_row.h"
#include "orchestrator/store/stored_message.h"
#include "proto/events.pb.h"

namespace stepscope {
namespace {

// Binary columns hold messages of proto/stored.proto; "packed" ones in a zstd frame, and the others
// as stored_message.h says.
constexpr const char* kMigrations[] = {R"sql(
  CREATE TABLE stepscope (
    version BIGINT NOT NULL,
    last_event BIGINT NOT NULL,
    expired_event BIGINT NOT NULL,
    detail_bytes BIGINT NOT NULL,
    summary_bytes BIGINT NOT NULL
  );
  INSERT INTO stepscope VALUES (0, 0, 0, 0, 0);

  CREATE TABLE runs (
    run $KEY,
    id TEXT NOT NULL UNIQUE,
    job TEXT NOT NULL,
    job_rank BIGINT NOT NULL,    -- -1 for none
    host TEXT NOT NULL,
    start_ns BIGINT NOT NULL,
    updated_ns BIGINT NOT NULL,
    emptied_ns BIGINT NOT NULL,  -- 0 while it has batches; else the time that its age counts from
    info $BLOB NOT NULL,         -- Run
    state $BLOB NOT NULL,        -- RunState
    digest $BLOB NOT NULL        -- Packed Digest
  );
  CREATE INDEX runs_by_start ON runs (start_ns, run);
  CREATE INDEX runs_by_job ON runs (job, start_ns, run);
  CREATE INDEX runs_by_host ON runs (host, start_ns, run);
  CREATE INDEX emptied_runs ON runs (emptied_ns) WHERE emptied_ns > 0;

  -- One for each batch, in the order of their commits.
  CREATE TABLE arrivals (
    last_event $ID,
    first_event BIGINT NOT NULL,
    run BIGINT NOT NULL,
    batch BIGINT NOT NULL,       -- Its sequence number
    first_position BIGINT NOT NULL,
    step_count BIGINT NOT NULL,
    min_start_ns BIGINT NOT NULL,
    stored_ns BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    remarks $BLOB NOT NULL       -- Remarks
  );
  CREATE INDEX arrivals_by_run ON arrivals (run, last_event);

  CREATE TABLE batches (
    run BIGINT NOT NULL,
    batch BIGINT NOT NULL,
    first_position BIGINT NOT NULL,
    step_count BIGINT NOT NULL,
    first_sample_ns BIGINT NOT NULL,
    last_sample_ns BIGINT NOT NULL,
    rest $BLOB NOT NULL,         -- Packed Batch, without its run and its steps
    PRIMARY KEY (run, batch)
  );
  CREATE INDEX batches_by_time ON batches (run, last_sample_ns, batch);

  CREATE TABLE blocks (
    run BIGINT NOT NULL,
    first_position BIGINT NOT NULL,
    block $BLOB NOT NULL,        -- Packed StepBlock
    PRIMARY KEY (run, first_position)
  );

  -- Only what finds and orders steps. They themselves are in blocks. See step_keys.h.
  CREATE TABLE steps (
    lane BIGINT NOT NULL,
    start_ns BIGINT NOT NULL,
    slot BIGINT NOT NULL,
    step_index BIGINT NOT NULL,
    wall_ns BIGINT NOT NULL,
    PRIMARY KEY (lane, start_ns, slot)
  ) $CLUSTERED;
  CREATE INDEX steps_by_index ON steps (lane, step_index, slot, start_ns);
  CREATE INDEX steps_by_wall ON steps (lane, wall_ns, slot, start_ns, step_index);

  CREATE TABLE strips (
    run BIGINT NOT NULL,
    batch BIGINT NOT NULL,
    series BIGINT NOT NULL,      -- Its place in RunState.names
    first_index BIGINT NOT NULL,
    last_index BIGINT NOT NULL,
    strip $BLOB NOT NULL,        -- Strip
    PRIMARY KEY (run, batch, series)
  ) $CLUSTERED;

  -- A thread's rows stay until the batch that has its end is removed.
  CREATE TABLE threads (
    run BIGINT NOT NULL,
    tid BIGINT NOT NULL,
    start_ns BIGINT NOT NULL,
    batch BIGINT NOT NULL,
    end_ns BIGINT NOT NULL,
    name $BLOB NOT NULL,
    PRIMARY KEY (run, tid, start_ns, batch)
  ) $CLUSTERED;
  CREATE INDEX threads_by_batch ON threads (run, batch);

  -- How far each live export has got.
  CREATE TABLE followers (
    name TEXT NOT NULL PRIMARY KEY,
    last_event BIGINT NOT NULL
  );

  CREATE TABLE gaps (
    run BIGINT NOT NULL,
    batch BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    gap $BLOB NOT NULL,          -- Gap
    PRIMARY KEY (run, batch, ordinal)
  ) $CLUSTERED;

  CREATE TABLE rollups (
    run BIGINT NOT NULL,
    start_ns BIGINT NOT NULL,
    digest $BLOB NOT NULL,       -- Packed Digest
    PRIMARY KEY (run, start_ns)
  );

  -- The latest of each run. Both columns hold a packed Analysis.
  CREATE TABLE analyses (
    run $ID,
    findings $BLOB NOT NULL,
    paces $BLOB NOT NULL
  );
  CREATE TABLE job_news (
    job TEXT NOT NULL PRIMARY KEY,
    due_ns BIGINT NOT NULL,      -- Its ranks are not compared again before this
    told $BLOB NOT NULL          -- Analysis, with the findings that subscribers have had as raised
  );

  -- The orchestrators that hold control streams, and when each last showed that it lives.
  CREATE TABLE holders (
    holder $ID,
    seen_ns BIGINT NOT NULL
  );
  CREATE TABLE nodes (
    name TEXT NOT NULL,
    instance TEXT NOT NULL,
    holder BIGINT NOT NULL,      -- 0 once it has left
    stream BIGINT NOT NULL,      -- Random, for each control stream
    updated_ns BIGINT NOT NULL,
    status $BLOB NOT NULL,       -- NodeStatus
    PRIMARY KEY (name, instance)
  );
  CREATE TABLE commands (
    command $KEY,
    holder BIGINT NOT NULL,      -- 0 once it has taken the command
    stream BIGINT NOT NULL,
    deadline_ns BIGINT NOT NULL,
    request $BLOB NOT NULL,      -- NodeCommand
    result $BLOB NOT NULL        -- CommandResult, or empty
  );
)sql",
                                       R"sql(
  ALTER TABLE runs ADD COLUMN owner_uid BIGINT NOT NULL DEFAULT 0;
  CREATE INDEX runs_by_owner ON runs (owner_uid, start_ns, run);
)sql",
                                       R"sql(
  -- What runs are searched and ordered by. Its rows are small, and seldom change. See listings.h.
  CREATE TABLE listings (
    run $ID,
    owner_uid BIGINT NOT NULL,
    job_rank BIGINT NOT NULL,
    start_ns BIGINT NOT NULL,
    born_ns BIGINT NOT NULL,
    seen_ns BIGINT NOT NULL,
    state BIGINT NOT NULL,       -- StoredRun.State, but never that it is silent
    findings BIGINT NOT NULL,    -- RunState.finding_kinds
    job TEXT NOT NULL,
    host TEXT NOT NULL,
    node TEXT NOT NULL,
    labels TEXT NOT NULL,        -- These two are what a search looks at, in lower case
    command TEXT NOT NULL
  );
  CREATE INDEX listings_by_start ON listings (start_ns, run);
  CREATE INDEX listings_by_job ON listings (job, start_ns, run);
  CREATE INDEX listings_by_news ON listings (seen_ns) WHERE state NOT IN (4, 7);
  DROP INDEX runs_by_start;
  DROP INDEX runs_by_host;

  -- The runs that have a rank which their job's other ranks wait for.
  CREATE TABLE stragglers (
    run $ID,
    job TEXT NOT NULL,
    finding $BLOB NOT NULL       -- Finding
  );
  CREATE INDEX stragglers_by_job ON stragglers (job);

  -- Until FillInListings has read a run, it counts as ended. A damaged one stays so.
  INSERT INTO listings SELECT run, owner_uid, job_rank, start_ns, start_ns, updated_ns, 7, 0, job,
    host, host, id, '' FROM runs;
  UPDATE stepscope SET summary_bytes = summary_bytes + 300 * (SELECT count(*) FROM runs);
)sql"};

// The part of the migration to version 2 that SQL cannot do. A damaged run is left as root's.
absl::Status FillInOwners(Sql& sql) {
  int64_t count = 0;
  for (int64_t after = 0, before = -1; after != before;) {
    before = after;
    std::map<int64_t, v1::Run> runs;
    RETURN_IF_ERROR(sql.Query("SELECT run, info FROM runs WHERE run > ? ORDER BY run LIMIT 1000",
                              {before}, [&](const Sql::Row& row) {
                                after = row.Integer(0);
                                if (!ParseStored(row.Bytes(1), &runs[after]).ok())
                                  runs.erase(after);
                              }));
    for (const auto& [key, run] : runs) {
      RETURN_IF_ERROR(sql.Run("UPDATE runs SET owner_uid = ?, info = ? WHERE run = ?",
                              {int64_t{run.owner_uid()}, Sql::Blob{WithChecksum(run)}, key}));
    }
    count += std::ssize(runs);
  }
  return sql.Run("UPDATE stepscope SET summary_bytes = summary_bytes + ?",
                 {count * int64_t{kChecksumBytes}});
}

absl::Status FillInListing(Sql& sql, const std::string& id, int64_t* growth) {
  ASSIGN_OR_RETURN(RunRow run, RunRow::Find(sql, id));
  v1::Analysis analysis;
  absl::Status parsed;
  RETURN_IF_ERROR(sql.Query("SELECT findings, paces FROM analyses WHERE run = ?", {run.key},
                            [&](const Sql::Row& row) {
                              v1::Analysis paces;
                              parsed.Update(UnpackStored(row.Bytes(0), &analysis));
                              parsed.Update(UnpackStored(row.Bytes(1), &paces));
                              analysis.MergeFrom(paces);
                            }));
  if (parsed.ok()) run.NoteAnalysis(analysis);
  run.info_has_grown = true;
  ASSIGN_OR_RETURN(const int64_t bytes, run.Save(sql, /*has_news=*/false));
  *growth += bytes;
  return absl::OkStatus();
}

// The part of the migration to version 3 that SQL cannot do.
absl::Status FillInListings(Sql& sql) {
  std::vector<std::string> ids;
  RETURN_IF_ERROR(sql.Query("SELECT id FROM runs", {},
                            [&](const Sql::Row& row) { ids.push_back(row.Text(0)); }));
  int64_t growth = 0;
  for (const std::string& id : ids) {
    if (absl::Status status = FillInListing(sql, id, &growth);
        !status.ok() && !absl::IsDataLoss(status))
      return status;
  }
  return sql.Run("UPDATE stepscope SET summary_bytes = summary_bytes + ?", {growth});
}

absl::Status TooNew() {
  return absl::FailedPreconditionError(
      "the database has been migrated by a newer stepscope; upgrade this orchestrator");
}

absl::StatusOr<Ledger> LedgerFrom(Sql& sql, const std::string& statement,
                                  const Sql::Values& values) {
  absl::StatusOr<Ledger> ledger = TooNew();
  RETURN_IF_ERROR(sql.Query(
      statement + " version, last_event, expired_event, detail_bytes, summary_bytes, $NOW" +
          (values.empty() ? " FROM stepscope" : ""),
      values, [&](const Sql::Row& row) {
        if (row.Integer(0) != std::ssize(kMigrations)) return;
        ledger =
            Ledger{row.Integer(1), row.Integer(2), row.Integer(3), row.Integer(4), row.Integer(5)};
      }));
  return ledger;
}

}  // namespace

std::span<const char* const> Migrations() { return kMigrations; }

absl::Status Migrate(Database& database, std::span<const char* const> migrations) {
  return database.Write([&](Sql& sql) -> absl::Status {
    RETURN_IF_ERROR(sql.LockOutOthers(kMigrationLock));
    ASSIGN_OR_RETURN(const bool exists, sql.HasTable("stepscope"));
    ASSIGN_OR_RETURN(int64_t version, exists ? sql.Integer("SELECT version FROM stepscope") : 0);
    if (version > std::ssize(migrations)) return TooNew();
    if (version < 0) return absl::DataLossError("the database's version is damaged; restore it");
    for (; version < std::ssize(migrations); ++version) {
      RETURN_IF_ERROR(sql.RunScript(migrations[version]));
      if (version == 1) RETURN_IF_ERROR(FillInOwners(sql));
      if (version == 2) RETURN_IF_ERROR(FillInListings(sql));
      RETURN_IF_ERROR(sql.Run("UPDATE stepscope SET version = ?", {version + 1}));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Ledger> Ledger::Read(Sql& sql) { return LedgerFrom(sql, "SELECT", {}); }

absl::StatusOr<Ledger> Ledger::Add(Sql& sql) const {
  return LedgerFrom(
      sql,
      "UPDATE stepscope SET last_event = last_event + ?, expired_event = expired_event + ?, "
      "detail_bytes = detail_bytes + ?, summary_bytes = summary_bytes + ? RETURNING",
      {last_event, expired_event, detail_bytes, summary_bytes});
}

}  // namespace stepscope
