#include "orchestrator/sqlite.h"

#include <sqlite3.h>

#include "base/status.h"

namespace stepscope {
namespace {

constexpr int kBusyTimeoutMs = 5000;

void Bind(sqlite3_stmt* statement, int position, const Sqlite::Value& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    sqlite3_bind_int64(statement, position, *number);
  } else if (const auto* text = std::get_if<absl::string_view>(&value)) {
    sqlite3_bind_text64(statement, position, text->data(), text->size(), SQLITE_STATIC,
                        SQLITE_UTF8);
  } else {
    const absl::string_view bytes = std::get<Sqlite::Blob>(value).bytes;
    sqlite3_bind_blob64(statement, position, bytes.data(), bytes.size(), SQLITE_STATIC);
  }
}

}  // namespace

int64_t Sqlite::Row::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

absl::string_view Sqlite::Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

absl::StatusOr<std::unique_ptr<Sqlite>> Sqlite::Open(const std::string& path) {
  std::unique_ptr<Sqlite> database(new Sqlite());
  if (sqlite3_open_v2(path.c_str(), &database->connection_,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nullptr) != SQLITE_OK) {
    return database->Error();
  }
  sqlite3_busy_timeout(database->connection_, kBusyTimeoutMs);
  return database;
}

Sqlite::~Sqlite() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

absl::Status Sqlite::Error() const { return absl::UnavailableError(sqlite3_errmsg(connection_)); }

absl::Status Sqlite::Run(const char* sql, std::initializer_list<Value> values,
                         const std::function<void(const Row&)>& each_row) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr &&
      sqlite3_prepare_v2(connection_, sql, -1, &statement, nullptr) != SQLITE_OK) {
    return Error();
  }
  int position = 0;
  for (const Value& value : values) Bind(statement, ++position, value);
  int result = 0;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
    if (each_row) each_row(Row(statement));
  }
  absl::Status status = result == SQLITE_DONE ? absl::OkStatus() : Error();
  sqlite3_reset(statement);
  return status;
}

absl::StatusOr<int64_t> Sqlite::Integer(const char* sql, std::initializer_list<Value> values) {
  int64_t number = 0;
  RETURN_IF_ERROR(Run(sql, values, [&](const Row& row) { number = row.Integer(0); }));
  return number;
}

absl::Status Sqlite::RunScript(const std::string& sql) {
  return sqlite3_exec(connection_, sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK
             ? absl::OkStatus()
             : Error();
}

absl::Status Sqlite::InTransaction(const std::function<absl::Status()>& body) {
  RETURN_IF_ERROR(Run("BEGIN IMMEDIATE"));
  absl::Status status = body();
  if (status.ok()) status = Run("COMMIT");
  // After some errors SQLite has rolled back already.
  if (!status.ok()) Run("ROLLBACK").IgnoreError();
  return status;
}

}  // namespace stepscope
