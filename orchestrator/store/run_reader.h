#ifndef STEPSCOPE_ORCHESTRATOR_STORE_RUN_READER_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_RUN_READER_H_

#include <cstdint>
#include <optional>
#include <string>

#include "orchestrator/sql/database.h"
#include "proto/events.pb.h"

namespace stepscope {

// A user of one host. The same number may be someone else on another.
struct RunOwner {
  static RunOwner OnThisHost(uint32_t uid);
  bool Owns(const v1::Run& run) const { return run.owner_uid() == uid && run.host() == host; }

  uint32_t uid = 0;
  std::string host;
};

// The database as one caller may read it. For an owner, the tables `runs` and `listings` have only
// their own rows in every query. All else is found through those, so no query needs a check of its
// own.
class RunReader {
 public:
  explicit RunReader(Database* database, std::optional<RunOwner> owner = std::nullopt)
      : database_(database), owner_(std::move(owner)) {}

  absl::Status Read(Database::Body body) const;
  const std::optional<RunOwner>& owner() const { return owner_; }

 private:
  Database* database_;
  std::optional<RunOwner> owner_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_RUN_READER_H_
