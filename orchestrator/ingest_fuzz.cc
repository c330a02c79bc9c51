#include <sstream>

#include "orchestrator/parameters.h"
#include "orchestrator/store/chart_queries.h"
#include "orchestrator/store/intake.h"
#include "orchestrator/store/profile_queries.h"
#include "orchestrator/store/retention.h"
#include "orchestrator/store/schema.h"
#include "orchestrator/store/step_queries.h"
#include "orchestrator/store/view_queries.h"
#include "tests/support/disturbed_run.h"

namespace stepscope {
namespace {

Database& EmptyDatabase() {
  static Database* const database = [] {
    const char* folder = std::getenv("TMPDIR");
    Database* made = Database::Open(std::string(folder == nullptr ? "/tmp" : folder) + "/ingest-" +
                                    std::to_string(getpid()) + ".db")
                         ->release();
    Require(Migrate(*made).ok());
    return made;
  }();
  Require(database->Write([](Sql& sql) { return sql.Run("UPDATE runs SET updated_ns = 1"); }).ok());
  for (absl::StatusOr<bool> more = true; *more; Require(more.ok()))
    more = ExpireSome(*database, {.steps_ns = 1, .runs_ns = 1, .bytes = 1});
  return *database;
}

void Query(Database& database, const v1::Batch& batch, const Parameters& parameters) {
  const auto request = [&]<typename Request>(Request made) {
    SetFields({{"runId", batch.run().id()}}, &made).IgnoreError();
    SetFields(parameters, &made).IgnoreError();
    return made;
  };
  const auto never = [] { return false; };
  database
      .Read([&](Sql& sql) {
        v1::ListStepsResponse steps;
        v1::GetChartResponse chart;
        v1::GetProfileResponse typical;
        ListSteps(sql, request(v1::ListStepsRequest()), {.room = 1 << 20}, &steps).IgnoreError();
        GetChart(sql, request(v1::GetChartRequest()), &chart).IgnoreError();
        return GetTypical(sql, request(v1::GetRunRequest()), &typical);
      })
      .IgnoreError();
  v1::GetProfileResponse profile;
  GetProfile(RunReader(&database), request(v1::StepFilter()), never, &profile).IgnoreError();
  v1::GetTimelineRequest span;
  span.set_from_unix_ns(batch.run().start_unix_ns());
  span.set_to_unix_ns(batch.sealed_unix_ns());
  v1::GetTimelineResponse timeline;
  GetTimeline(RunReader(&database), request(span), never, &timeline).IgnoreError();
}

// A URL's parameter, and the changes to make to a run that a daemon sends.
void Fuzz(std::span<const uint8_t> bytes) {
  FuzzedDataProvider input(bytes.data(), std::min<size_t>(bytes.size(), 256));
  const char* name = input.PickValueInArray({"cursor", "limit", "offset", "firstIndex", "lastIndex",
                                             "columns", "from", "to", "name", "stacksOf"});
  const Parameters parameters = {{name, input.ConsumeRandomLengthString(40)}};
  Database& database = EmptyDatabase();
  const std::vector<v1::Batch> batches = DisturbedRun(input);
  for (const v1::Batch& batch : batches) {
    v1::IngestRequest request;
    *request.mutable_batch() = batch;
    const absl::StatusOr<std::unique_ptr<Delivery>> delivery = Delivery::Of(std::move(request));
    if (!delivery.ok()) continue;
    Delivery* const one = delivery->get();
    // A sender tries again for ever after any other error.
    const absl::Status stored = StoreDeliveries(database, {&one, 1})[0];
    Require(stored.ok() || absl::IsInvalidArgument(stored));
  }
  Query(database, batches.back(), parameters);
}

}  // namespace
}  // namespace stepscope

STEPSCOPE_FUZZ_WITH(stepscope::Fuzz)
