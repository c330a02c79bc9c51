#include "tests/live/orchestrator_test.h"

#include <csignal>
#include <filesystem>
#include <regex>

#include "orchestrator/sql/database.h"
#include "proto/batch.h"
#include "proto/ingest.grpc.pb.h"
#include "proto/packing.h"

namespace stepscope {

Orchestrator::Orchestrator(const std::string& database, const Words& options)
    : process_(Words{Built("orchestrator/stepscope-orchestrator"), "--db", database, "--grpc",
                     "127.0.0.1:0", "--http", "127.0.0.1:0"} +
               options) {
  EXPECT_TRUE(process_.Says("\n"));
  const std::string line = process_.err();
  std::smatch match;
  EXPECT_TRUE(std::regex_search(line, match, std::regex("gRPC at (\\S+), HTTP at (\\S+)"))) << line;
  grpc_ = match.empty() ? "127.0.0.1:0" : match.str(1);
  http_ = match.str(2);
  client_ = *Client::Create({grpc_});
}

absl::Status Orchestrator::Ingest(const std::vector<v1::Batch>& batches, uint32_t* duplicates) {
  v1::IngestRequest request;
  for (const v1::Batch& batch : batches) request.add_packed_batches(Pack(batch));
  v1::IngestResponse response;
  Client::Call call(client_.get(), 0);
  absl::Status status =
      call.Finish(call.Stub<v1::IngestService>()->Ingest(call.context(), request, &response));
  if (duplicates != nullptr) *duplicates = response.duplicate_count();
  return status;
}

std::string Orchestrator::Get(const std::string& route, const std::string& expected_code,
                              const Words& options) {
  Process curl(Words{"curl", "-s", "--noproxy", "*", "-w", "%{stderr}%{http_code}", http_ + route} +
               options);
  curl.Wait();
  if (!expected_code.empty()) {
    EXPECT_EQ(curl.err(), expected_code) << route << ": " << curl.out().substr(0, 300);
  }
  return curl.out();
}

Postgres& Postgres::Shared() {
  static Postgres shared([] {
    std::string folder = "/tmp/stepscope-postgres.XXXXXX";
    EXPECT_NE(mkdtemp(folder.data()), nullptr);
    return folder;
  }());
  return shared;
}

Postgres::Postgres(std::string folder) : folder_(std::move(folder)) { Start(); }

Postgres::~Postgres() {
  Stop();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void Postgres::Start() {
  server_ = std::make_unique<Process>(Words{Built("tools/dev/postgres.sh"), folder_});
  EXPECT_TRUE(server_->Says("ready to accept connections")) << server_->err();
}

void Postgres::Stop() {
  server_->Signal(SIGQUIT);
  server_->Wait();
}

std::string Postgres::UrlOf(const std::string& name) const {
  return "postgresql://stepscope@/" + name + "?host=" + folder_;
}

std::string Postgres::NewDatabase() {
  const std::string name = "test" + std::to_string(++databases_);
  Process psql({"psql", UrlOf("postgres"), "-c", "CREATE DATABASE " + name});
  EXPECT_EQ(psql.Wait(), 0) << psql.err();
  return UrlOf(name);
}

const std::string& BothDatabasesTest::DatabaseUrl() {
  if (url_.empty()) url_ = GetParam() ? Postgres::Shared().NewDatabase() : Path("runs.db");
  return url_;
}

std::vector<v1::Step> StepsOf(const v1::Batch& batch) {
  std::vector<v1::Step> steps(batch.steps().begin(), batch.steps().end());
  for (v1::Step& step : steps) ExpandStep(batch.functions(), &step);
  return steps;
}

}  // namespace stepscope
