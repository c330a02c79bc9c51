#ifndef STEPSCOPE_ORCHESTRATOR_STORE_RUN_ROW_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_RUN_ROW_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "orchestrator/sql/database.h"
#include "orchestrator/store/listings.h"
#include "orchestrator/store/stored_message.h"
#include "proto/query.pb.h"
#include "proto/stored.pb.h"

namespace stepscope {

absl::Status NoSuchRun();
absl::Status NoSuchJob();

// A row of the table `runs`.
struct RunRow {
  // Calls `visit` for each run that "SELECT ... FROM runs `rest`" finds.
  // One that was read without its digest must not be saved.
  enum class Digest : uint8_t { kRead, kSkipped };
  static absl::Status Visit(Sql& sql, const std::string& rest, const Sql::Values& values,
                            absl::FunctionRef<void(RunRow&)> visit, Digest digest = Digest::kRead);
  static absl::StatusOr<RunRow> Find(Sql& sql, const std::string& id);
  static absl::StatusOr<RunRow> Find(Sql& sql, int64_t key);
  // It stays locked until the commit. Runs must be locked in the order of their ids.
  static absl::StatusOr<RunRow> Lock(Sql& sql, const std::string& id);
  static absl::StatusOr<RunRow> LockOrCreate(Sql& sql, const v1::Run& info);

  // Returns by how many bytes it has grown. `has_news` sets its time of update.
  absl::StatusOr<int64_t> Save(Sql& sql, bool has_news);
  v1::StoredRun ToStored(absl::string_view main_series) const;
  Listing listing() const { return Listing::Of(info, state, updated_ns); }
  // Those that it has launched, or else its own.
  std::vector<v1::RunState::RankProcess> Ranks() const;

  // Keeps what lists and attempts need of the run's latest analysis.
  void NoteAnalysis(const v1::Analysis& analysis);

  // Notes that a batch has been stored. False, with no change, if it had been.
  bool Receive(const v1::Batch& batch);
  std::vector<v1::Gap> MissingBatches() const;
  // The place of the step's lane in state.lane_counts, which it makes if needed.
  int LaneOrdinal(const v1::Step& step);

  int64_t key = 0;
  int64_t updated_ns = 0;
  int64_t read_ns = 0;
  int64_t bytes = 0;  // As last saved, with its rollups and its analysis.
  v1::Run info;
  bool info_has_grown = false;
  v1::RunState state;
  v1::Digest digest;
  Listing saved_listing;
};

// An error that lists the names, unless `name` is empty or among them.
absl::Status CheckSeriesName(const std::string& name, const v1::Summary& summary);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_RUN_ROW_H_
