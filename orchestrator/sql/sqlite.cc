#include <fcntl.h>
#include <sqlite3.h>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/file.h"
#include "base/status.h"
#include "orchestrator/sql/database.h"

namespace stepscope {
namespace {

constexpr int64_t kApplicationId = 0x53545053;  // "STPS"
constexpr int kBusyTimeoutMs = 10'000;
constexpr int64_t kStepRowBytes = 125;
// Within one statement SQLite keeps its place in each index, and need not search for the end.
constexpr size_t kRowsAtOnce = 64;

std::string Translate(const std::string& sql) {
  return absl::StrReplaceAll(
      sql, {{"$NOW", "(CAST(round((julianday('now') - 2440587.5) * 864e5) AS INTEGER) * 1000000)"},
            {"$FOR_UPDATE", ""},
            {"$STORED ", "main."},
            {"$FIND", "find_bytes"},
            {"$KEY", "INTEGER PRIMARY KEY AUTOINCREMENT"},
            {"$ID", "INTEGER PRIMARY KEY"},
            {"$BLOB", "BLOB"},
            {"$FILTER", "+ 0"},
            {"$CLUSTERED", "WITHOUT ROWID"}});
}

// SQLite's own instr takes twice as long, since it counts characters.
void FindBytes(sqlite3_context* context, int /*count*/, sqlite3_value** values) {
  const auto text = [=](int i) {
    const auto* bytes = static_cast<const char*>(sqlite3_value_blob(values[i]));
    return std::string_view(bytes, static_cast<size_t>(sqlite3_value_bytes(values[i])));
  };
  sqlite3_result_int(context, text(0).find(text(1)) == std::string_view::npos ? 0 : 1);
}

class SqliteRow final : public Sql::Row {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}
  int64_t Integer(int column) const override { return sqlite3_column_int64(statement_, column); }
  absl::string_view Bytes(int column) const override {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  sqlite3_stmt* statement_;
};

void Bind(sqlite3_stmt* statement, int position, const Sql::Value& value) {
  // A null pointer would give NULL.
  const auto data = [](absl::string_view bytes) { return bytes.empty() ? "" : bytes.data(); };
  if (const auto* number = std::get_if<int64_t>(&value)) {
    sqlite3_bind_int64(statement, position, *number);
  } else if (const auto* text = std::get_if<absl::string_view>(&value)) {
    sqlite3_bind_text64(statement, position, data(*text), text->size(), SQLITE_STATIC, SQLITE_UTF8);
  } else {
    const absl::string_view bytes = std::get<Sql::Blob>(value).bytes;
    sqlite3_bind_blob64(statement, position, data(bytes), bytes.size(), SQLITE_STATIC);
  }
}

class Sqlite final : public Sql {
 public:
  static absl::StatusOr<std::unique_ptr<Sql>> Open(const std::string& path, Durability durability) {
    auto sql = std::make_unique<Sqlite>();
    sql->path_ = path;
    if (sqlite3_open_v2(path.c_str(), &sql->connection_,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr) != SQLITE_OK) {
      return sql->Error();
    }
    sqlite3_busy_timeout(sql->connection_, kBusyTimeoutMs);
    if (sqlite3_create_function(sql->connection_, "find_bytes", 2,
                                SQLITE_UTF8 | SQLITE_DETERMINISTIC, nullptr, FindBytes, nullptr,
                                nullptr) != SQLITE_OK)
      return sql->Error();
    // A batch is acknowledged after its commit, so the commit has to survive a power cut. Steps
    // touch index pages all over, and with fewer checkpoints each page is copied less often.
    RETURN_IF_ERROR(sql->RunScript(
        "PRAGMA synchronous = FULL; PRAGMA cache_size = -32000; PRAGMA temp_store = MEMORY; "
        "PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 64000000"));
    if (durability == Durability::kScratch)
      RETURN_IF_ERROR(sql->RunScript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF"));
    return sql;
  }

  ~Sqlite() override {
    for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
    sqlite3_close(connection_);
  }

  absl::Status Query(const std::string& sql, const Values& values, Visitor visit) override {
    ASSIGN_OR_RETURN(sqlite3_stmt * statement, Prepared(sql));
    return Execute(statement, values, visit);
  }

  absl::Status Insert(const std::string& table, int width, const Values& values) override {
    const std::string row =
        absl::StrCat("(", absl::StrJoin(std::vector<std::string>(width, "?"), ","), ")");
    std::span left(values);
    for (const size_t rows : {kRowsAtOnce, size_t{1}}) {
      const size_t count = rows * width;
      if (left.size() < count) continue;
      // OR FAIL spares a journal of the statement. The whole transaction is rolled back anyway.
      ASSIGN_OR_RETURN(
          sqlite3_stmt * statement,
          Prepared(absl::StrCat("INSERT OR FAIL INTO ", table, " VALUES ",
                                absl::StrJoin(std::vector<std::string>(rows, row), ","))));
      for (; left.size() >= count; left = left.subspan(count))
        RETURN_IF_ERROR(Execute(statement, left.first(count), [](const Row&) {}));
    }
    return absl::OkStatus();
  }

  absl::Status RunScript(const std::string& sql) override {
    const int result = sqlite3_exec(connection_, Translate(sql).c_str(), nullptr, nullptr, nullptr);
    return result == SQLITE_OK ? absl::OkStatus() : Error();
  }

  absl::StatusOr<bool> HasTable(const std::string& name) override {
    return Integer("SELECT 1 FROM sqlite_master WHERE name = ?", {name});
  }
  // A writing transaction is the only one.
  absl::Status LockOutOthers(int64_t /*lock*/) override { return absl::OkStatus(); }
  absl::Status Begin(bool writes) override { return Run(writes ? "BEGIN IMMEDIATE" : "BEGIN"); }
  bool IsBroken() const override { return false; }

 private:
  absl::Status Error() const {
    const int code = sqlite3_errcode(connection_);
    return absl::UnavailableError(absl::StrCat(
        "the database ", path_, " failed (", sqlite3_errmsg(connection_), "); ",
        code == SQLITE_FULL || code == SQLITE_IOERR
            ? "make room on its disk, and then lower --max-size"
        : code == SQLITE_BUSY    ? "end the program that holds it"
        : code == SQLITE_CORRUPT ? "restore it from a backup"
                                 : "give --db a file of stepscope's, in a folder of its own"));
  }

  absl::StatusOr<sqlite3_stmt*> Prepared(const std::string& sql) {
    sqlite3_stmt*& statement = statements_[sql];
    if (statement == nullptr && sqlite3_prepare_v2(connection_, Translate(sql).c_str(), -1,
                                                   &statement, nullptr) != SQLITE_OK) {
      return Error();
    }
    return statement;
  }

  absl::Status Execute(sqlite3_stmt* statement, std::span<const Value> values, Visitor visit) {
    int position = 0;
    for (const Value& value : values) Bind(statement, ++position, value);
    int result = 0;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) visit(SqliteRow(statement));
    absl::Status status = result == SQLITE_DONE ? absl::OkStatus() : Error();
    sqlite3_reset(statement);
    return status;
  }

  std::string path_;
  sqlite3* connection_ = nullptr;
  absl::flat_hash_map<std::string, sqlite3_stmt*> statements_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(const std::string& path,
                                                     Durability durability) {
  // SQLite would let every user read it, whatever rights the API asks for. It is opened only if it
  // is new, since closing any descriptor of a file drops this process's locks on it.
  if (!UniqueFd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)).valid() &&
      errno != EEXIST) {
    return WithRemedy(ErrnoError("cannot create the database ", path),
                      "give --db a file in a folder that you may write to");
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Sql> sql, Sqlite::Open(path, durability));
  ASSIGN_OR_RETURN(const int64_t application, sql->Integer("PRAGMA application_id"));
  ASSIGN_OR_RETURN(const int64_t tables, sql->Integer("SELECT count(*) FROM sqlite_master"));
  if (application != kApplicationId && (application != 0 || tables != 0)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the database ", path, " belongs to another program; give --db another file"));
  }
  if (application == 0 && durability == Durability::kSynced) {
    RETURN_IF_ERROR(sql->RunScript(
        absl::StrCat("PRAGMA journal_mode = WAL; PRAGMA application_id = ", kApplicationId)));
  }
  return std::make_unique<Database>([=] { return Sqlite::Open(path, durability); },
                                    Database::Traits{1, kStepRowBytes});
}

}  // namespace stepscope
