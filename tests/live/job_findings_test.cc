#include <algorithm>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "proto/views.pb.h"
#include "tests/live/findings_test.h"
#include "tests/live/orchestrator_test.h"
#include "tests/support/protos.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using F = v1::Finding;

std::vector<v1::Event> EventsOf(Orchestrator& server, v1::Event::KindCase kind) {
  std::vector<v1::Event> events;
  v1::EventsRequest request;
  request.set_brief(true);
  for (bool more = true; more;) {
    const auto page = server.Ask(&v1::QueryService::Stub::ListEvents, request);
    std::ranges::copy_if(page.events(), std::back_inserter(events),
                         [kind](const v1::Event& event) { return event.kind_case() == kind; });
    request.set_after_id(page.last_id());
    more = page.has_more();
  }
  return events;
}

class LiveJobTest : public FindingsTest {
 protected:
  std::unique_ptr<Process> StartDaemon(const Orchestrator& server) {
    std::ofstream(Path("conf")) << "[daemon]\nenvironment = no\n[orchestrator]\naddress = "
                                << server.grpc() << "\n";
    auto daemon =
        std::make_unique<Process>(Words{Built("daemon/stepscoped"), "--socket", Path("socket"),
                                        "--state-dir", Path("state"), "--config", Path("conf")});
    EXPECT_TRUE(daemon->Says("listening")) << daemon->err();
    return daemon;
  }
};

TEST_F(LiveJobTest, TheOrchestratorNamesTheSlowRankOfAGlooJob) {
  if (TorchPython().empty()) GTEST_SKIP() << "needs a Python with torch; run ./dev pythons";
  Orchestrator server(Path("db.sqlite"));
  const auto daemon = StartDaemon(server);
  std::vector<std::unique_ptr<Process>> ranks;
  for (const char* rank : {"0", "1", "2"}) {
    ranks.push_back(std::make_unique<Process>(
        Words{Cli(), "run", "--socket", Path("socket"), "--job", "gloo", "--rank", rank, "--",
              TorchPython(), Workload("torch_ranks.py"), Path("store"), "60", "1"},
        Process::Options{{absl::StrCat("RANK=", rank), "WORLD_SIZE=3"}}));
  }
  for (const auto& rank : ranks) ASSERT_EQ(rank->Wait(), 0) << rank->err();
  ASSERT_TRUE(Eventually([&] { return EventsOf(server, v1::Event::kRunEnded).size() == 3; }));
  const auto found = server.Read<v1::ListFindingsResponse>("jobs/gloo/findings");
  ASSERT_GE(found.findings_size(), 1) << ranks[0]->err() << ranks[1]->err();
  const F& finding = found.findings(0);
  EXPECT_EQ(finding.kind(), F::KIND_STRAGGLER);
  EXPECT_EQ(finding.rank(), 1);
  EXPECT_THAT(finding.text(), AllOf(HasSubstr("wait for rank 1"),
                                    HasSubstr("sleeping in tokenize_long_documents")));
  EXPECT_NEAR(finding.extra_ns(), 60e6, 45e6) << "a busy host makes the others late too";
  const std::vector<v1::Event> events = EventsOf(server, v1::Event::kJobFinding);
  EXPECT_EQ(std::ranges::count(events, finding.id(),
                               [](const v1::Event& event) { return event.job_finding().id(); }),
            1);
}

// Slurm's task 1 starts ranks 2 to 4, and then only 2 and 3 again. In the first, rank 4 is slow.
TEST_F(LiveJobTest, ALauncherTakesItsJobFromItsRanksAndComparesTheLatestOnes) {
  Orchestrator server(Path("db.sqlite"));
  const auto daemon = StartDaemon(server);
  Process cli({Cli(), "run", "--socket", Path("socket"), "-o", Recording(), "--", kDebianPython,
               Workload("rank_launcher.py"), "--id", "resnet", "2,3,4:100:4:10", "2,3:100"},
              {{"SLURM_PROCID=1"}});
  ASSERT_EQ(cli.Wait(), 0) << cli.err();
  const v1::Report report = ReportOf(Recording());
  EXPECT_EQ(report.run().job(), "resnet");
  EXPECT_FALSE(report.run().has_rank());
  EXPECT_EQ(report.end().exit_status(), 0);
  EXPECT_TRUE(report.end().has_exit_status());
  for (const F& finding : report.findings()) EXPECT_NE(finding.rank(), 4) << finding.text();
  ASSERT_TRUE(Eventually([&] { return server.Run(report.run().id()).has_end(); }));
  EXPECT_THAT(server.Run(report.run().id()).ranks(), testing::ElementsAre(2, 3));
  EXPECT_THAT(server.Read<v1::ListFindingsResponse>("jobs/resnet/findings").comparison().text(),
              HasSubstr("lined up by the job's step numbers"));
  const v1::Chart chart = server.Read<v1::GetChartResponse>("jobs/resnet/chart").chart();
  EXPECT_EQ(chart.rows_size(), 2);
  EXPECT_EQ(chart.positions(), v1::Chart::POSITIONS_JOB_NUMBERS);
}

TEST_F(LiveJobTest, ARankIsNotBlamedOnceItsLauncherHasStartedOthersThatHang) {
  Orchestrator server(Path("db.sqlite"));
  const auto daemon = StartDaemon(server);
  Process cli({Cli(), "run", "--socket", Path("socket"), "--", kDebianPython,
               Workload("rank_launcher.py"), "--id", "resnet", "0,1,2:60:2:10", "0,1:hang"});
  ASSERT_TRUE(Eventually(
      [&] { return !server.Read<v1::ListRunsResponse>("runs?state=stuck").runs().empty(); }));
  const auto found = server.Read<v1::ListFindingsResponse>("jobs/resnet/findings");
  ASSERT_EQ(found.findings_size(), 1) << found.DebugString();
  EXPECT_THAT(found.findings(0).text(), HasSubstr("2 of 2 ranks make no progress"));
  ASSERT_EQ(cli.Wait(), 0) << cli.err();
}

// As after an elastic job has lost its first node.
TEST_F(LiveJobTest, RanksThatALauncherStartsUnderNewNumbersReplaceTheOldOnes) {
  Orchestrator server(Path("db.sqlite"));
  const auto daemon = StartDaemon(server);
  Process cli({Cli(), "run", "--socket", Path("socket"), "-o", Recording(), "--", kDebianPython,
               Workload("rank_launcher.py"), "--id", "resnet", "2,3:60:3:10", "0,1:100"});
  ASSERT_EQ(cli.Wait(), 0) << cli.err();
  const std::string id = ReportOf(Recording()).run().id();
  ASSERT_TRUE(Eventually([&] { return server.Run(id).has_end(); }));
  EXPECT_THAT(server.Run(id).ranks(), testing::ElementsAre(0, 1));
  EXPECT_THAT(server.Read<v1::ListFindingsResponse>("jobs/resnet/findings").findings(),
              testing::IsEmpty());
}

TEST_F(LiveJobTest, AHangReachesSubscribersWhileItsStepIsOpen) {
  Orchestrator server(Path("db.sqlite"));
  const auto daemon = StartDaemon(server);
  Job job(Question({"one_hang"}));
  const Process attach({Cli(), "attach", job->id(), "--socket", Path("socket")});
  v1::Event hang;
  ASSERT_TRUE(Eventually([&] {
    for (const v1::Event& event : EventsOf(server, v1::Event::kFinding)) {
      if (event.finding().kind() == F::KIND_HANG) hang = event;
    }
    return hang.has_finding();
  }));
  EXPECT_THAT(hang.finding().text(), HasSubstr("sleeping in download_weights"));
  const v1::StoredRun run = server.Run(hang.run_id());
  EXPECT_FALSE(run.has_end());
  EXPECT_EQ(run.summary().main_series(), hang.finding().series());
  EXPECT_EQ(run.summary().latest_step().index() + 1, hang.finding().step_indexes(0));
  EXPECT_TRUE(run.info().series().rbegin()->discovered());
}

class FindingsApiTest : public BothDatabasesTest {
 protected:
  static v1::Batch Analysed(int rank, uint64_t sequence, const std::string& analysis) {
    v1::Batch batch = OneStepBatch(sequence, absl::StrCat("rank", rank));
    batch.mutable_run()->set_job("job");
    batch.mutable_run()->set_rank(rank);
    // The hosts' clocks are hours apart.
    batch.mutable_run()->set_start_unix_ns(rank * kSecond * 3600);
    *batch.mutable_analysis() = FromText<v1::Analysis>(analysis);
    return batch;
  }
  static std::string PaceWith(int rank, const std::string& part) {
    return absl::StrCat("paces { rank: ", rank,
                        " series: 'work' step_count: 100 wall_ns: 50000000 parts { ", part,
                        " activity { wall_ns: 30000000 } } }");
  }
};
ON_BOTH_DATABASES(FindingsApiTest);

TEST_P(FindingsApiTest, ARunHasItsLatestAnalysisAndEachNewFindingIsOneEvent) {
  Orchestrator server(DatabaseUrl());
  const auto texts = [&] {
    std::string all;
    const auto found = server.Read<v1::ListFindingsResponse>("runs/rank0/findings");
    for (const F& finding : found.findings()) all += finding.text();
    return all;
  };
  const v1::Batch first = Analysed(0, 0, "findings { id: 'a' text: 'A1' } raised: 'a'");
  server.Store(first);
  server.Store(first);
  EXPECT_EQ(texts(), "A1");
  server.Store(
      Analysed(0, 2, "findings { id: 'b' text: 'B' } findings { id: 'a' text: 'A3' } raised: 'b'"));
  server.Store(Analysed(0, 1, "findings { id: 'a' text: 'A2' }"));
  EXPECT_EQ(texts(), "BA3");
  const std::vector<v1::Event> events = EventsOf(server, v1::Event::kFinding);
  ASSERT_EQ(events.size(), 2U);
  EXPECT_EQ(events[0].finding().text() + events[1].finding().text(), "A1B");
  EXPECT_THAT(server.Get("/api/v1/runs/none/findings", "404"), HasSubstr("no run"));
  EXPECT_THAT(server.Get("/api/v1/jobs/none/findings", "404"), HasSubstr("no job"));
}

TEST_P(FindingsApiTest, AStragglerIsRaisedOnceWhateverTheClocksSay) {
  Orchestrator server(DatabaseUrl());
  for (const uint64_t sequence : {0, 1}) {
    for (const int rank : {0, 1, 2}) {
      server.Store(Analysed(rank, sequence,
                            PaceWith(rank, rank == 1 ? "key: 'own' text: 'is reading'"
                                                     : "key: 'peer' for_peer: true")));
    }
  }
  v1::ListFindingsRequest request;
  request.set_job("job");
  const auto found = server.Ask(&v1::QueryService::Stub::ListFindings, request);
  ASSERT_EQ(found.findings_size(), 1);
  EXPECT_THAT(found.findings(0).text(),
              AllOf(HasSubstr("wait for rank 1, 30.0 ms"), HasSubstr("It is reading")));
  EXPECT_EQ(EventsOf(server, v1::Event::kJobFinding).size(), 1U);
}

}  // namespace
}  // namespace stepscope
