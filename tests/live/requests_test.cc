#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "gmock/gmock.h"
#include "tests/live/findings_test.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// Attaches with no flags to a server of servers.py, or to native_server.c.
class RequestsTest : public FindingsTest {
 protected:
  static constexpr size_t kRequests = 100;

  void SetUp() override {
    FindingsTest::SetUp();
    if (FrameworksPython().empty()) GTEST_SKIP() << "needs the frameworks; run ./dev pythons";
  }

  // With no paths the server has no traffic, for longer than a job takes to be called stuck.
  v1::Report Serve(const std::string& kind, const Words& paths) {
    const Words servers = {FrameworksPython(), Workload("servers.py")};
    if (kind == "native") Tool({"gcc", "-O2", "-g", Workload("native_server.c"), "-o", Path(kind)});
    Job server(kind == "native" ? Words{Path(kind)} : servers + Words{kind},
               {"PYTHONDONTWRITEBYTECODE=1"});
    EXPECT_TRUE(server->Says("\n")) << server->err();
    const Words ask =
        servers + Words{"ask", absl::StrCat(NumbersAfter("port", server->out()).at(0))};
    Tool(ask + Words{"4", "/sync"});
    Process attach(Words{Cli(), "attach", server->id(), "-o", Recording()} +
                   (paths.empty() ? Words{"--duration", "12s"} : Words()));
    if (!paths.empty()) {
      EXPECT_TRUE(Eventually([&] { return Process({Cli(), "report", Recording()}).Wait() == 0; }));
      Process client(ask + Words{absl::StrCat(kRequests)} + paths);
      EXPECT_EQ(client.Wait(), 0) << client.err();
      output_ = client.out();
      attach.Signal(SIGINT);
    }
    EXPECT_EQ(attach.Wait(), 0) << attach.err();
    errors_ = attach.err() + attach.out();
    return ReportOf(Recording());
  }

  // The first requests pass before a stack has shown their handler. No step may hold idle time.
  void ExpectStepsAreRequests(const std::vector<v1::Step>& steps, int64_t unseen_idle_ns = 0) {
    EXPECT_GE(steps.size(), kRequests / 2) << errors_;
    EXPECT_LE(steps.size(), kRequests) << errors_;
    const std::vector<int64_t> times = Said("asked");
    // After its answer, a handler can wait for the GIL for as long as another request is served.
    const auto busy_until = [&](int64_t answered_ns) {
      int64_t until_ns = answered_ns;
      for (size_t i = 0; i < times.size(); i += 2) {
        if (times[i] <= answered_ns + kMillisecond) until_ns = std::max(until_ns, times[i + 1]);
      }
      return until_ns;
    };
    for (const v1::Step& step : steps) {
      bool lies_in_one = false;
      for (size_t i = 0; i < times.size(); i += 2) {
        const int64_t error = step.boundary_error_ns() + unseen_idle_ns + 20 * kMicrosecond;
        // A handler goes on for a moment after its answer, and may be preempted by the client.
        lies_in_one |= step.start_unix_ns() >= times[i] - error &&
                       step.start_unix_ns() + step.blocked_ns() - step.gil_wait_ns() <=
                           busy_until(times[i + 1]) + error;
      }
      EXPECT_TRUE(lies_in_one) << step.ShortDebugString().substr(0, 300);
    }
  }
};

TEST_F(RequestsTest, AHandlerThatBlocksTheEventLoopIsBlamedForDelayingOthers) {
  Words paths(19, "/item");
  paths.emplace_back("/report");
  const v1::Report report = Serve("uvicorn", paths);
  // The two handlers take about as much time in all, so either may be the main series.
  ExpectStepsAreRequests(StepsNamed(report, "item"));
  EXPECT_EQ(StepsNamed(report, "report").size(), 5);
  ASSERT_FALSE(report.findings().empty());
  EXPECT_THAT(report.findings(0).text(),
              AllOf(HasSubstr("delays all other requests"), HasSubstr("render_report")));
}

TEST_F(RequestsTest, AJobThatAnswersAMonitorKeepsItsOwnLoop) {
  const Words servers = {FrameworksPython(), Workload("servers.py")};
  Process run(Words{Cli(), "run", "-o", Recording(), "--"} + servers + Words{"train"});
  ASSERT_TRUE(run.Says("port"));
  Tool(servers +
       Words{"ask", absl::StrCat(NumbersAfter("port", run.out()).at(0)), "12", "/metrics"});
  ASSERT_EQ(run.Wait(), 0) << run.err();
  const v1::Report report = ReportOf(Recording());
  EXPECT_EQ(report.summary().main_series(),
            absl::StrCat("servers.py:", LineOf("train", Workload("servers.py"))));
  EXPECT_EQ(MainSteps(report).size(), 300) << run.err();
  EXPECT_TRUE(StepsNamed(report, "Handler.do_GET").empty());
}

TEST_F(RequestsTest, AJobKeepsItsLoopAfterAnEventLoopAndARendezvous) {
  const v1::Report report =
      Run({}, {FrameworksPython(), Workload("servers.py"), "train_after_preludes"});
  EXPECT_EQ(report.summary().main_series(),
            absl::StrCat("servers.py:", LineOf("later", Workload("servers.py"))));
  EXPECT_EQ(MainSteps(report).size(), 200) << errors_;
}

struct Server {
  std::string kind;
  std::string handler;
  std::string culprit = "fetch_from_store";
};

void PrintTo(const Server& server, std::ostream* out) { *out << server.kind; }

class EachServerTest : public RequestsTest, public testing::WithParamInterface<Server> {};
INSTANTIATE_TEST_SUITE_P(On, EachServerTest,
                         testing::Values(Server{"uvicorn", "lookup"}, Server{"gunicorn", "app"},
                                         Server{"gevent", "app"},
                                         Server{"threads", "Handler.do_GET"},
                                         Server{"native", "native"},
                                         Server{"streams", "servers.py:", "fetch_from_replica"}),
                         testing::PrintToStringParamName());

TEST_P(EachServerTest, RequestsAreTheStepsAndTheSlowOnesAreExplained) {
  const v1::Report report = Serve(GetParam().kind, {"/sync"});
  EXPECT_THAT(report.summary().main_series(), testing::StartsWith(GetParam().handler)) << errors_;
  // A native loop is cut at its sampled waits, which are all those of an interval or more.
  ExpectStepsAreRequests(MainSteps(report), GetParam().kind == "native" ? kSecond / 99 : 0);
  EXPECT_THAT(Found(report, v1::Finding::KIND_SLOW_STEPS).text(), HasSubstr(GetParam().culprit));
}

TEST_P(EachServerTest, WithNoTrafficThereIsNoFinding) {
  const v1::Report report = Serve(GetParam().kind, {});
  EXPECT_TRUE(report.findings().empty()) << Texts(report);
}

}  // namespace
}  // namespace stepscope
