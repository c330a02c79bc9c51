// What users of the orchestrator's own host get from it without tokens.
#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/host.h"
#include "proto/json.h"
#include "tests/live/orchestrator_test.h"
#include "tests/live/service_test.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// The body, and then the status.
std::string CurlAs(int uid, const std::string& url, const Words& options = {}) {
  Process curl(As(uid, Words{"curl", "-s", "--noproxy", "*", "-w", "%{http_code}", url} + options));
  curl.Wait();
  return curl.out();
}

class LocalUsersTest : public BothDatabasesTest {
 protected:
  void SetUp() override {
    LiveTest::SetUp();
    if (IsSkipped()) return;
    std::filesystem::permissions(Path(""), std::filesystem::perms::all);
    server_ =
        std::make_unique<Orchestrator>(DatabaseUrl(), Words{"--reader", absl::StrCat(kReader)});
    Store("mine", "shared", kUser, HostName());
    Store("hidden-root", "shared", 0, HostName());
    Store("hidden-other", "hidden-job", kOtherUser, HostName());
    Store("hidden-remote", "shared", kUser, "hidden-host");
  }

  void Store(const std::string& id, const std::string& job, int uid, const std::string& host) {
    v1::Batch batch = SyntheticRun(id, {.job = job, .rank = uid % 10}).Next(30);
    batch.mutable_run()->set_owner_uid(uid);
    batch.mutable_run()->set_host(host);
    server_->Store(batch);
  }
  std::string Get(int uid, const std::string& route, const Words& options = {}) {
    return CurlAs(uid, server_->http() + route, options);
  }
  // A command of stepscope's that speaks gRPC.
  std::string Call(int uid, const Words& arguments, int expected_exit) {
    std::filesystem::copy_file(Cli(), Path("cli"), std::filesystem::copy_options::skip_existing);
    Process cli(As(uid, Words{Path("cli")} + arguments + Words{"--orchestrator", server_->grpc()}));
    EXPECT_EQ(cli.Wait(), expected_exit) << cli.err();
    return cli.out() + cli.err();
  }

  static constexpr int kReader = 61003;
  std::unique_ptr<Orchestrator> server_;
};
ON_BOTH_DATABASES(LocalUsersTest);

TEST_P(LocalUsersTest, EveryRouteOfARunIsForItsOwnerAndRootAlone) {
  const std::string times = absl::StrCat("fromUnixNs=", SyntheticRun::kStartNs,
                                         "&toUnixNs=", SyntheticRun::kStartNs + 50'000'000);
  for (const std::string& route :
       Words{"", "/steps", "/steps/3", "/profile", "/findings", "/gaps", "/rollups", "/chart",
             "/typical", "/timeline?" + times, "/export?format=folded"}) {
    SCOPED_TRACE(route);
    EXPECT_EQ(Get(kUser, "/api/v1/runs/mine" + route),
              server_->Get("/api/v1/runs/mine" + route) + "200");
    for (const char* run : {"hidden-root", "hidden-other", "hidden-remote"})
      EXPECT_THAT(Get(kUser, absl::StrCat("/api/v1/runs/", run, route)), testing::EndsWith("404"));
  }
  EXPECT_THAT(Get(kUser, "/api/v1/compare?before=mine&after=hidden-root"),
              testing::EndsWith("404"));
  const std::string cursor = server_->Read<v1::ListStepsResponse>("runs/hidden-root/steps?limit=1")
                                 .pagination()
                                 .next_cursor();
  for (const char* route : {"runs/mine", "runs/hidden-root", "jobs/shared"}) {
    const std::string page = Get(kUser, absl::StrCat("/api/v1/", route, "/steps?cursor=", cursor));
    EXPECT_THAT(page, Not(HasSubstr("wallNs"))) << route;
  }
}

TEST_P(LocalUsersTest, ListsJobsEventsAndMetricsHaveOnlyTheUsersOwn) {
  for (const char* route :
       {"/api/v1/runs", "/api/v1/jobs", "/api/v1/jobs/shared",
        "/api/v1/jobs/shared/steps?limit=999", "/api/v1/jobs/shared/chart",
        "/api/v1/jobs/shared/findings", "/api/v1/events?limit=999", "/api/v1/nodes", "/metrics"}) {
    EXPECT_THAT(Get(kUser, route), AllOf(testing::EndsWith("200"), Not(HasSubstr("hidden"))))
        << route;
  }
  EXPECT_THAT(Get(kUser, "/api/v1/events"), HasSubstr("mine"));
  EXPECT_THAT(Get(kUser, "/api/v1/jobs/shared/profile"), HasSubstr(R"("stepCount":"30")"));
  EXPECT_THAT(Get(kUser, "/api/v1/jobs/shared"), HasSubstr(R"("stepCount":"30")"));
  EXPECT_THAT(Get(kUser, "/api/v1/jobs/hidden-job"), testing::EndsWith("404"));
  EXPECT_THAT(Get(kUser, "/api/v1/events?runId=hidden-root"), Not(HasSubstr("wallNs")));
  EXPECT_THAT(Get(kReader, "/metrics"), HasSubstr("hidden-job"));
  EXPECT_THAT(Get(kReader + 1, "/metrics"),
              AllOf(HasSubstr("--reader 61004"), testing::EndsWith("403")));
}

TEST_P(LocalUsersTest, GrpcKnowsTheUserTooAndOnlyRootAttaches) {
  Call(kUser, {"fetch", "mine", "-o", Recording()}, 0);
  EXPECT_EQ(ReportOf(Recording()).steps_size(), 30);
  EXPECT_THAT(Call(kUser, {"fetch", "hidden-root", "-o", Recording()}, 1), HasSubstr("no run"));
  for (const int uid : {kUser, kReader}) {
    EXPECT_THAT(Call(uid, {"attach", "1", "--node", "a", "--background"}, 1),
                HasSubstr("root's rights"));
    EXPECT_THAT(Get(uid, "/api/v1/nodes/a/detach", {"--json", R"({"pid":1})"}),
                testing::EndsWith("403"));
  }
}

TEST_P(LocalUsersTest, AUserCannotStoreEvenARunOfTheirOwn) {
  v1::IngestRequest request;
  *request.mutable_batch() = SyntheticRun("new", {}).Next(1);
  request.mutable_batch()->mutable_run()->set_owner_uid(kUser);
  request.mutable_batch()->mutable_run()->set_host(HostName());
  std::filesystem::copy_file(std::getenv("STEPSCOPE_TEST_GRPCURL"), Path("grpcurl"));
  for (const int uid : {kUser, 0}) {
    Process grpcurl(As(uid, {Path("grpcurl"), "-plaintext", "-d", "@", server_->grpc(),
                             "stepscope.v1.IngestService/Ingest"}));
    EXPECT_EQ(grpcurl.Wait(ToJson(request)) == 0, uid == 0) << grpcurl.err();
  }
}

TEST_P(LocalUsersTest, RanksAreComparedOnlyWithThoseOfTheSameUser) {
  const auto store = [&](int rank, int uid, int64_t wall_ns) {
    v1::Batch batch =
        SyntheticRun(absl::StrCat("rank", rank), {.job = "ranks", .rank = rank}).Next(1);
    batch.mutable_run()->set_owner_uid(uid);
    batch.mutable_run()->set_host(HostName());
    v1::Pace& pace = *batch.mutable_analysis()->add_paces();
    pace.set_rank(rank);
    pace.set_step_count(90);
    pace.set_wall_ns(wall_ns);
    pace.add_parts()->mutable_activity()->set_wall_ns(wall_ns);
    server_->Store(batch);
  };
  store(0, kUser, 10'000'000);
  store(1, kOtherUser, 90'000'000);
  for (const char* route : {"/api/v1/events", "/api/v1/jobs/ranks/findings"})
    EXPECT_THAT(Get(0, route), Not(HasSubstr("STRAGGLER")));
  store(2, kUser, 50'000'000);
  for (const char* route : {"/api/v1/events", "/api/v1/jobs/ranks/findings"}) {
    EXPECT_THAT(Get(kUser, route), HasSubstr("straggler/2"));
    EXPECT_THAT(Get(kOtherUser, route), Not(HasSubstr("STRAGGLER")));
  }
}

TEST_F(UsersTest, AViewIsForWhoeverStartedIt) {
  Run({}, {"sleep", "0.1"});
  Process view({Cli(), "view", Recording(), "--listen", "127.0.0.1:0"},
               {.environment = {"SUDO_UID=61001", "SUDO_GID=61001"}});
  ASSERT_TRUE(view.Says("browser"));
  const std::string runs = view.out().substr(0, view.out().find('\n')) + "api/v1/runs";
  EXPECT_THAT(CurlAs(0, runs), HasSubstr("sleep"));
  EXPECT_THAT(CurlAs(kUser, runs), HasSubstr("sleep"));
  EXPECT_THAT(CurlAs(kOtherUser, runs), Not(HasSubstr("sleep")));
  view.Signal(SIGINT);
  EXPECT_EQ(view.Wait(), 0);
}

}  // namespace
}  // namespace stepscope
