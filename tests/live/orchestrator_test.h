#ifndef STEPSCOPE_TESTS_LIVE_ORCHESTRATOR_TEST_H_
#define STEPSCOPE_TESTS_LIVE_ORCHESTRATOR_TEST_H_

#include <memory>
#include <string>
#include <vector>

#include "exporter/client.h"
#include "proto/query.grpc.pb.h"
#include "tests/live/live_test.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {

// A running stepscope-orchestrator, and ways to call it.
class Orchestrator {
 public:
  // On free ports, unless `options` say otherwise.
  explicit Orchestrator(const std::string& database, const Words& options = {});

  Process& process() { return process_; }
  const std::string& grpc() const { return grpc_; }
  const std::string& http() const { return http_; }

  absl::Status Ingest(const std::vector<v1::Batch>& batches, uint32_t* duplicates = nullptr);
  // Fails the test unless it is stored.
  void Store(const v1::Batch& batch) { ASSERT_EQ(Ingest({batch}), absl::OkStatus()); }
  template <typename Request, typename Response>
  Response Ask(grpc::Status (v1::QueryService::Stub::*method)(grpc::ClientContext*, const Request&,
                                                              Response*),
               const Request& request) {
    Client::Call call(client_.get(), 0);
    Response response;
    EXPECT_EQ(
        call.Finish((*call.Stub<v1::QueryService>().*method)(call.context(), request, &response)),
        absl::OkStatus());
    return response;
  }
  Client* client() { return client_.get(); }

  // With curl.
  std::string Get(const std::string& route, const std::string& expected_code = "200",
                  const Words& options = {});
  template <typename Response>
  Response Read(const std::string& route) {
    return FromJson<Response>(Get("/api/v1/" + route));
  }
  v1::StoredRun Run(const std::string& id) { return Read<v1::GetRunResponse>("runs/" + id).run(); }

 private:
  Process process_;
  std::string grpc_;
  std::string http_;
  std::unique_ptr<Client> client_;
};

// A real PostgreSQL, started for the tests.
class Postgres {
 public:
  // The one that all tests share.
  static Postgres& Shared();
  explicit Postgres(std::string folder);
  ~Postgres();

  void Start();
  // As a crash would.
  void Stop();
  // The URL of a new, empty one.
  std::string NewDatabase();

 private:
  std::string UrlOf(const std::string& name) const;

  const std::string folder_;
  std::unique_ptr<Process> server_;
  int databases_ = 0;
};

// Runs each test on SQLite and on PostgreSQL.
class BothDatabasesTest : public LiveTest, public testing::WithParamInterface<bool> {
 protected:
  // The same one throughout the test.
  const std::string& DatabaseUrl();

 private:
  std::string url_;
};

#define ON_BOTH_DATABASES(suite)                       \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Bool(), \
                           [](const auto& run) { return run.param ? "PostgreSQL" : "SQLite"; })

// The batch's steps, with their functions' names.
std::vector<v1::Step> StepsOf(const v1::Batch& batch);

}  // namespace stepscope

#endif  // STEPSCOPE_TESTS_LIVE_ORCHESTRATOR_TEST_H_
