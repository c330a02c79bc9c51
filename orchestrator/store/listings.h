#ifndef STEPSCOPE_ORCHESTRATOR_STORE_LISTINGS_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_LISTINGS_H_

// A run's row in the table `listings`, by which lists find and order it.
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "base/clock.h"
#include "orchestrator/sql/database.h"
#include "proto/query.pb.h"
#include "proto/stored.pb.h"

namespace stepscope {

// A batch is due every second.
inline constexpr int64_t kRunSilenceNs = 60 * kSecond;

constexpr uint64_t BitOf(v1::Finding::Kind kind) {
  return kind >= 0 && kind < 63 ? uint64_t{1} << kind : 0;
}
inline constexpr uint64_t kStuckKinds =
    BitOf(v1::Finding::KIND_STUCK) | BitOf(v1::Finding::KIND_HANG);

// The part of the row that changes while the run's description stays.
struct Listing {
  static Listing Of(const v1::Run& info, const v1::RunState& state, int64_t updated_ns);
  absl::Status Save(Sql& sql, int64_t run, const v1::Run& info) const;

  v1::StoredRun::State StateAt(int64_t now_ns) const;
  bool operator==(const Listing&) const = default;

  // When the processes that it now records began, by their host's clock.
  int64_t born_ns = 0;
  // The time of its latest batch, rounded down so that a live run's row is seldom written.
  int64_t seen_ns = 0;
  v1::StoredRun::State state = v1::StoredRun::STATE_UNSPECIFIED;  // Never STATE_SILENT.
  uint64_t finding_kinds = 0;
};

// In the form that the columns `labels` and `command` have.
std::string Searchable(absl::string_view text);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_LISTINGS_H_
