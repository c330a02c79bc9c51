#ifndef STEPSCOPE_ORCHESTRATOR_STORE_SCHEMA_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_SCHEMA_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "orchestrator/sql/database.h"

namespace stepscope {

// For Sql::LockOutOthers.
inline constexpr int64_t kMigrationLock = 1;
inline constexpr int64_t kRetentionLock = 2;
inline constexpr int64_t kHolderLock = 3;

// Entry N takes a database from version N to N+1. A released entry is never edited.
std::span<const char* const> Migrations();

// Takes the database to the last version, or changes nothing. Several orchestrators may call it at
// once. It refuses a database of a later version.
absl::Status Migrate(Database& database, std::span<const char* const> migrations = Migrations());

// The one row of the table `stepscope`.
struct Ledger {
  static absl::StatusOr<Ledger> Read(Sql& sql);
  // Adds this one's numbers to the row, and returns the sums. The row stays locked until the
  // commit, so event ids are committed in rising order, and this must be the last lock that is
  // taken. It fails if a newer orchestrator has migrated the database meanwhile.
  absl::StatusOr<Ledger> Add(Sql& sql) const;

  int64_t last_event = 0;
  int64_t expired_event = 0;  // Retention has removed those up to it, or is about to.
  int64_t detail_bytes = 0;   // Of steps, samples and gaps.
  int64_t summary_bytes = 0;  // Of runs and rollups.
  int64_t now_ns = 0;         // The database's clock.
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_SCHEMA_H_
