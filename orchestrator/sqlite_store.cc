#include <zstd.h>

#include <algorithm>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "orchestrator/sqlite.h"
#include "orchestrator/store.h"
#include "proto/batch.h"
#include "proto/summary.h"

namespace stepscope {
namespace {

constexpr int64_t kApplicationId = 0x53545053;  // "STPS"
// A reply stops short of its limit once its steps pass this.
constexpr size_t kMaxPageBytes = 32 << 20;

// Entry N takes a database from version N to N+1. A released entry is never edited.
constexpr const char* kMigrations[] = {R"sql(
  CREATE TABLE runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    start_unix_ns INTEGER NOT NULL,
    run BLOB NOT NULL  -- StoredRun
  );
  CREATE INDEX runs_by_start ON runs (start_unix_ns);
  CREATE TABLE batches (
    run INTEGER NOT NULL REFERENCES runs,
    sequence INTEGER NOT NULL,
    functions BLOB NOT NULL,  -- A Batch with only the functions, which steps refer to
    rest BLOB NOT NULL,       -- zstd of a Batch with all but its run, functions and steps
    UNIQUE (run, sequence)
  );
  CREATE TABLE steps (
    run INTEGER NOT NULL REFERENCES runs,
    start_unix_ns INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    sequence INTEGER NOT NULL,  -- Of its batch
    position INTEGER NOT NULL,  -- In its batch
    step BLOB NOT NULL
  );
  CREATE INDEX steps_by_start ON steps (run, start_unix_ns, depth, sequence, position);
)sql"};

absl::Status Migrate(Sqlite& database) {
  ASSIGN_OR_RETURN(const int64_t application, database.Integer("PRAGMA application_id"));
  ASSIGN_OR_RETURN(const int64_t tables, database.Integer("SELECT count(*) FROM sqlite_master"));
  ASSIGN_OR_RETURN(int64_t version, database.Integer("PRAGMA user_version"));
  if (application != kApplicationId && (tables != 0 || version != 0)) {
    return absl::FailedPreconditionError("it belongs to another program");
  }
  if (version < 0 || version > std::ssize(kMigrations)) {
    return absl::FailedPreconditionError(
        absl::StrCat("it has version ", version, ", from a newer stepscope"));
  }
  // A batch is acknowledged after its commit, so the commit has to survive a power cut.
  RETURN_IF_ERROR(database.RunScript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"));
  for (; version < std::ssize(kMigrations); ++version) {
    RETURN_IF_ERROR(database.InTransaction([&] {
      return database.RunScript(absl::StrCat(kMigrations[version],
                                             "PRAGMA application_id = ", kApplicationId,
                                             "; PRAGMA user_version = ", version + 1));
    }));
  }
  return absl::OkStatus();
}

std::string Compressed(const std::string& plain) {
  std::string packed(ZSTD_compressBound(plain.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1));
  return packed;
}

bool Parse(absl::string_view bytes, google::protobuf::Message* message) {
  return message->ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

absl::Status Damaged() {
  return absl::DataLossError("the database holds an unreadable row; restore it from a backup");
}

// Returns the offset from the start.
int64_t Paginate(const Page& page, int64_t total, v1::Pagination* out) {
  const int64_t offset = page.offset >= 0 ? page.offset : std::max<int64_t>(total + page.offset, 0);
  out->set_offset(offset);
  out->set_limit(page.limit);
  out->set_total(total);
  return offset;
}

class SqliteStore final : public Store {
 public:
  explicit SqliteStore(std::unique_ptr<Sqlite> database) : database_(std::move(database)) {}

  absl::StatusOr<bool> Add(const v1::Batch& batch) override {
    RETURN_IF_ERROR(ValidateBatch(batch));
    v1::Batch rest = batch;
    v1::Batch functions;
    functions.mutable_functions()->Swap(rest.mutable_functions());
    rest.clear_steps();
    rest.clear_run();
    const std::string packed_rest = Compressed(rest.SerializeAsString());

    const std::lock_guard lock(mutex_);
    bool added = false;
    RETURN_IF_ERROR(database_->InTransaction([&]() -> absl::Status {
      ASSIGN_OR_RETURN(KeyedRun run, FindOrCreateRun(batch.run()));
      const auto sequence = static_cast<int64_t>(batch.sequence());
      ASSIGN_OR_RETURN(
          added, database_->Integer("INSERT OR IGNORE INTO batches VALUES (?, ?, ?, ?) RETURNING 1",
                                    {run.key, sequence, Sqlite::Blob{functions.SerializeAsString()},
                                     Sqlite::Blob{packed_rest}}));
      if (!added) return absl::OkStatus();
      int64_t position = 0;
      for (const v1::Step& step : batch.steps()) {
        RETURN_IF_ERROR(
            database_->Run("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?)",
                           {run.key, step.start_unix_ns(), int64_t{step.depth()}, sequence,
                            position++, Sqlite::Blob{step.SerializeAsString()}}));
      }
      AddToSummary(batch, run.stored.mutable_summary());
      if (batch.has_end()) *run.stored.mutable_end() = batch.end();
      return database_->Run("UPDATE runs SET run = ? WHERE key = ?",
                            {Sqlite::Blob{run.stored.SerializeAsString()}, run.key});
    }));
    return added;
  }

  absl::StatusOr<v1::ListRunsResponse> ListRuns(const Page& page) override {
    const std::lock_guard lock(mutex_);
    v1::ListRunsResponse response;
    ASSIGN_OR_RETURN(const int64_t total, database_->Integer("SELECT count(*) FROM runs"));
    bool readable = true;
    RETURN_IF_ERROR(database_->Run(
        "SELECT run FROM runs ORDER BY start_unix_ns DESC, key DESC LIMIT ? OFFSET ?",
        {int64_t{page.limit}, Paginate(page, total, response.mutable_pagination())},
        [&](const Sqlite::Row& row) { readable &= Parse(row.Bytes(0), response.add_runs()); }));
    if (!readable) return Damaged();
    return response;
  }

  absl::StatusOr<v1::GetRunResponse> GetRun(const std::string& id) override {
    const std::lock_guard lock(mutex_);
    ASSIGN_OR_RETURN(KeyedRun run, FindRun(id));
    v1::GetRunResponse response;
    *response.mutable_run() = std::move(run.stored);
    return response;
  }

  absl::StatusOr<v1::ListStepsResponse> ListSteps(const std::string& id,
                                                  const Page& page) override {
    const std::lock_guard lock(mutex_);
    ASSIGN_OR_RETURN(const KeyedRun run, FindRun(id));
    v1::ListStepsResponse response;
    const auto total = static_cast<int64_t>(run.stored.summary().step_count());
    absl::flat_hash_map<int64_t, v1::Batch> tables;
    absl::Status status;
    size_t bytes = 0;
    // The inner query skips rows in the index alone.
    RETURN_IF_ERROR(database_->Run(
        "SELECT sequence, step FROM steps WHERE rowid IN (SELECT rowid FROM steps WHERE run = ? "
        "ORDER BY start_unix_ns, depth, sequence, position LIMIT ? OFFSET ?) "
        "ORDER BY start_unix_ns, depth, sequence, position",
        {run.key, int64_t{page.limit}, Paginate(page, total, response.mutable_pagination())},
        [&](const Sqlite::Row& row) {
          if (bytes > kMaxPageBytes) return;
          const auto [table, is_new] = tables.try_emplace(row.Integer(0));
          if (is_new) status.Update(ReadFunctions(run.key, row.Integer(0), &table->second));
          v1::Step* step = response.add_steps();
          if (!Parse(row.Bytes(1), step)) status.Update(Damaged());
          ExpandStep(table->second.functions(), step);
          bytes += step->ByteSizeLong();
        }));
    RETURN_IF_ERROR(status);
    return response;
  }

  absl::Status Check() override {
    const std::lock_guard lock(mutex_);
    return database_->Run("SELECT 1 FROM runs LIMIT 1");
  }

 private:
  struct KeyedRun {
    int64_t key = 0;
    v1::StoredRun stored;
  };

  absl::StatusOr<KeyedRun> FindRun(const std::string& id) {
    KeyedRun run;
    bool readable = true;
    RETURN_IF_ERROR(
        database_->Run("SELECT key, run FROM runs WHERE id = ?", {id}, [&](const Sqlite::Row& row) {
          run.key = row.Integer(0);
          readable = Parse(row.Bytes(1), &run.stored);
        }));
    if (!readable) return Damaged();
    if (run.key == 0)
      return absl::NotFoundError("there is no run with that id; /api/v1/runs lists them");
    return run;
  }

  absl::StatusOr<KeyedRun> FindOrCreateRun(const v1::Run& info) {
    absl::StatusOr<KeyedRun> known = FindRun(info.id());
    if (known.ok() && known->stored.info().SerializeAsString() != info.SerializeAsString()) {
      return absl::InvalidArgumentError(
          "the batch describes its run differently from the run's first batch");
    }
    if (!absl::IsNotFound(known.status())) return known;
    KeyedRun run;
    run.stored.set_id(info.id());
    *run.stored.mutable_info() = info;
    ASSIGN_OR_RETURN(run.key,
                     database_->Integer("INSERT INTO runs VALUES (NULL, ?, ?, x'') RETURNING key",
                                        {info.id(), info.start_unix_ns()}));
    return run;
  }

  absl::Status ReadFunctions(int64_t run, int64_t sequence, v1::Batch* out) {
    bool readable = false;
    RETURN_IF_ERROR(database_->Run(
        "SELECT functions FROM batches WHERE run = ? AND sequence = ?", {run, sequence},
        [&](const Sqlite::Row& row) { readable = Parse(row.Bytes(0), out); }));
    return readable ? absl::OkStatus() : Damaged();
  }

  std::mutex mutex_;  // Guards the connection.
  std::unique_ptr<Sqlite> database_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::string& path) {
  absl::StatusOr<std::unique_ptr<Sqlite>> database = Sqlite::Open(path);
  const absl::Status status = database.ok() ? Migrate(**database) : database.status();
  if (!status.ok()) {
    return absl::Status(
        status.code(), absl::StrCat("cannot use the database ", path, ": ", status.message(),
                                    "; give --db another file, in a folder that you may write to"));
  }
  return std::make_unique<SqliteStore>(*std::move(database));
}

}  // namespace stepscope
