#ifndef STEPSCOPE_ORCHESTRATOR_SQLITE_H_
#define STEPSCOPE_ORCHESTRATOR_SQLITE_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <variant>

#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"

struct sqlite3;
struct sqlite3_stmt;

namespace stepscope {

// A SQLite connection that keeps its prepared statements. Used by one thread at a time.
class Sqlite {
 public:
  struct Blob {
    absl::string_view bytes;
  };
  using Value = std::variant<int64_t, absl::string_view, Blob>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Integer(int column) const;
    // Valid until the next row.
    absl::string_view Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  static absl::StatusOr<std::unique_ptr<Sqlite>> Open(const std::string& path);
  ~Sqlite();

  // Runs one statement, with `values` for its question marks.
  absl::Status Run(const char* sql, std::initializer_list<Value> values = {},
                   const std::function<void(const Row&)>& each_row = nullptr);
  // The first column of the first row; 0 if there is none.
  absl::StatusOr<int64_t> Integer(const char* sql, std::initializer_list<Value> values = {});
  absl::Status RunScript(const std::string& sql);
  // Commits if `body` succeeds, and else rolls back.
  absl::Status InTransaction(const std::function<absl::Status()>& body);

 private:
  Sqlite() = default;
  absl::Status Error() const;

  sqlite3* connection_ = nullptr;
  // A row's callback may add a statement while another is in use, so entries must not move.
  absl::node_hash_map<std::string, sqlite3_stmt*> statements_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_SQLITE_H_
