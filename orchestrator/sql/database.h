#ifndef STEPSCOPE_ORCHESTRATOR_SQL_DATABASE_H_
#define STEPSCOPE_ORCHESTRATOR_SQL_DATABASE_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace stepscope {

// A connection to SQLite or PostgreSQL, used by one thread at a time. Both take the same SQL, with
// question marks for values and these words for what differs:
//
//   $NOW         the database's clock, in Unix nanoseconds
//   $FOR_UPDATE  after a SELECT: its rows stay locked until the commit
//   $KEY         the type of a primary key that the database numbers, never twice the same
//   $ID          the type of a primary key that is a given number
//   $BLOB        the type of bytes
//   $CLUSTERED   after a CREATE TABLE whose small rows are read in the order of their key
//   $FILTER      after a column that is tested within the index that gives the query's order, and
//                must not lead to another. PostgreSQL keeps to the order anyway, and tests only
//                bare columns there.
//   $STORED      before a table's name, inside a WITH that takes that name
//   $FIND        the function that is above 0 if its first text has the second
class Sql {
 public:
  struct Blob {
    absl::string_view bytes;
  };
  // Text must be UTF-8 without a zero byte.
  using Value = std::variant<int64_t, absl::string_view, Blob>;
  using Values = std::vector<Value>;

  class Row {
   public:
    virtual ~Row() = default;
    // 0 for NULL.
    virtual int64_t Integer(int column) const = 0;
    // Valid until the next row.
    virtual absl::string_view Bytes(int column) const = 0;
    std::string Text(int column) const { return std::string(Bytes(column)); }
  };
  // It may not use the connection.
  using Visitor = absl::FunctionRef<void(const Row&)>;

  virtual ~Sql() = default;

  // Statements stay prepared, so their texts must be few.
  virtual absl::Status Query(const std::string& sql, const Values& values, Visitor visit) = 0;
  // `values` has whole rows, of all the table's `width` columns.
  virtual absl::Status Insert(const std::string& table, int width, const Values& values) = 0;
  virtual absl::Status RunScript(const std::string& sql) = 0;
  virtual absl::StatusOr<bool> HasTable(const std::string& name) = 0;
  // In a writing transaction: keeps all others that ask for this lock waiting until the commit.
  virtual absl::Status LockOutOthers(int64_t lock) = 0;
  virtual absl::Status Begin(bool writes) = 0;
  virtual bool IsBroken() const = 0;

  absl::Status Run(const std::string& sql, const Values& values = {}) {
    return Query(sql, values, [](const Row&) {});
  }
  // The first column of the last row; 0 if there is none.
  absl::StatusOr<int64_t> Integer(const std::string& sql, const Values& values = {});
};

// Transactions on a pool of connections, which it opens as needed and again after a fault. A
// reading one sees the database as it was at one moment. Thread-safe.
class Database {
 public:
  using Connect = std::function<absl::StatusOr<std::unique_ptr<Sql>>()>;
  using Body = absl::FunctionRef<absl::Status(Sql&)>;

  struct Traits {
    int writers = 1;
    // What a row of the steps table takes on disk, with its indexes.
    int64_t step_row_bytes = 0;
  };

  // Takes a SQLite file, which it creates if there is none, or a postgresql:// URL.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::string& where);
  static bool IsPostgres(absl::string_view where);
  Database(Connect connect, Traits traits);

  absl::Status Read(Body body) { return Transact(readers_, false, body); }
  // Commits if `body` succeeds, and else rolls back.
  absl::Status Write(Body body);
  // An error if the database failed the last write, and that was not long ago.
  absl::Status RecentWriteFailure();
  const Traits& traits() const { return traits_; }

 private:
  struct Pool {
    int free = 0;
    std::vector<std::unique_ptr<Sql>> idle;
    std::condition_variable returned;
  };

  absl::Status Transact(Pool& pool, bool writes, Body body);

  const Connect connect_;
  const Traits traits_;
  std::mutex mutex_;  // Guards all below.
  Pool readers_;      // There are two, so that no query holds up ingest.
  Pool writers_;
  absl::Status last_write_;
  int64_t last_write_ns_ = 0;
};

enum class Durability : uint8_t {
  kSynced,
  // A crash or a failed write may ruin it, and nothing may read it while it is written.
  kScratch,
};

absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(const std::string& path,
                                                     Durability durability = Durability::kSynced);
absl::StatusOr<std::unique_ptr<Database>> OpenPostgres(const std::string& url);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_SQL_DATABASE_H_
