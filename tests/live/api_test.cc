// Ingest, summaries, profiles, jobs and events, through a real orchestrator.
#include <grpcpp/generic/generic_stub.h>

#include <csignal>
#include <future>
#include <set>
#include <thread>

#include "proto/digest.h"
#include "proto/ingest.grpc.pb.h"
#include "tests/live/orchestrator_test.h"

namespace stepscope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Subscriber {
 public:
  Subscriber(Orchestrator& server, const v1::EventsRequest& request)
      : call_(server.client(), 50'000'000'000),
        reader_(call_.Stub<v1::QueryService>()->Subscribe(call_.context(), request)) {
    reader_->WaitForInitialMetadata();
  }
  ~Subscriber() { call_.context()->TryCancel(); }

  v1::Event Next() {
    v1::Event event;
    EXPECT_TRUE(reader_->Read(&event));
    return event;
  }
  absl::Status End() {
    for (v1::Event event; reader_->Read(&event);) ADD_FAILURE() << event.id();
    return call_.Finish(reader_->Finish());
  }

 private:
  Client::Call call_;
  std::unique_ptr<grpc::ClientReader<v1::Event>> reader_;
};

v1::EventsRequest After(uint64_t id) {
  v1::EventsRequest request;
  request.set_after_id(id);
  return request;
}

class ApiTest : public BothDatabasesTest {
 protected:
  void SetUp() override {
    LiveTest::SetUp();
    if (!IsSkipped()) server_ = std::make_unique<Orchestrator>(DatabaseUrl());
  }

  std::unique_ptr<Orchestrator> server_;
};
ON_BOTH_DATABASES(ApiTest);

TEST_P(ApiTest, RepeatsAreIgnoredAndHolesShowUntilTheyAreFilled) {
  SyntheticRun run("run", {.nested = true});
  std::vector<v1::Batch> batches;
  v1::Digest digest;
  for (int i = 0; i < 4; ++i) AddToDigest(batches.emplace_back(run.Next(30)), &digest);
  uint32_t duplicates = 0;
  ASSERT_TRUE(server_->Ingest({batches[3], batches[0], batches[3]}, &duplicates).ok());
  EXPECT_EQ(duplicates, 1);
  EXPECT_EQ(server_->Run("run").summary().missing_batch_count(), 2);
  const auto gaps = server_->Read<v1::ListGapsResponse>("runs/run/gaps");
  ASSERT_EQ(gaps.missing_size(), 1);
  EXPECT_EQ(gaps.missing(0).start_unix_ns(), batches[0].sealed_unix_ns());

  server_ = std::make_unique<Orchestrator>(DatabaseUrl());
  ASSERT_TRUE(server_->Ingest(batches, &duplicates).ok());
  EXPECT_EQ(duplicates, 2);
  EXPECT_EQ(server_->Run("run").summary().DebugString(), Summarize(digest).DebugString());
  EXPECT_EQ(server_->Read<v1::ListGapsResponse>("runs/run/gaps").missing_size(), 0);
  EXPECT_EQ(server_->Read<v1::GetRunResponse>("runs/run?name=epoch")
                .run()
                .summary()
                .slowest_step()
                .name(),
            "epoch");
  EXPECT_THAT(server_->Get("/api/v1/runs/run?name=era", "404"), HasSubstr("step, epoch"));
}

TEST_P(ApiTest, ABadRequestIsRefusedWholeAndChangesNothing) {
  SyntheticRun run("run", {});
  server_->Store(run.Next(1));
  const v1::Batch good = SyntheticRun("other", {}).Next(1);
  const v1::Batch next = run.Next(1);
  const std::string before = server_->Get("/api/v1/runs") + server_->Get("/api/v1/events");
  using Fault = std::pair<std::function<void(v1::Batch&)>, std::string>;
  for (const auto& [spoil, cause] : std::vector<Fault>{
           {[](v1::Batch& b) { b.mutable_samples(0)->set_stack(999); }, "no stack"},
           {[](v1::Batch& b) { b.mutable_run()->set_pid(1); }, "differently"},
           {[](v1::Batch& b) { b.mutable_run()->set_job(std::string("a\0b", 3)); }, "the job"},
           {[](v1::Batch& b) { b.mutable_steps(0)->set_index(UINT64_MAX); }, "out of range"},
           {[](v1::Batch& b) { b.add_notices(std::string(50 << 20, 'x')); }, "over 4 MiB"},
           {[](v1::Batch& b) { b.set_format_version(2); }, "format version 2"}}) {
    v1::Batch bad = next;
    spoil(bad);
    EXPECT_THAT(server_->Ingest({good, bad}).ToString(), HasSubstr(cause));
  }
  EXPECT_THAT(server_->Ingest({}).ToString(), HasSubstr("no batch"));
  EXPECT_THAT(server_->Ingest(std::vector(300, good)).ToString(), HasSubstr("over 256"));
  for (const auto& [bytes, cause] : {std::pair(std::string("\xff\xff\xff"), "does not parse"),
                                     {std::string("\x12\x03xyz"), "does not unpack"},
                                     {std::string(5 << 20, 'x'), "larger than max"}}) {
    const grpc::Slice slice(bytes);
    const grpc::ByteBuffer in(&slice, 1);
    grpc::ByteBuffer out;
    grpc::ClientContext context;
    std::promise<grpc::Status> status;
    grpc::GenericStub stub(
        grpc::CreateChannel(server_->grpc(), grpc::InsecureChannelCredentials()));
    stub.UnaryCall(&context, "/stepscope.v1.IngestService/Ingest", {}, &in, &out,
                   [&](const grpc::Status& result) { status.set_value(result); });
    EXPECT_THAT(status.get_future().get().error_message(), HasSubstr(cause));
  }
  EXPECT_THAT(server_->Get("/api/v1/runs?job=a%00b", "400"), HasSubstr("zero byte"));
  EXPECT_THAT(server_->Get("/api/v1/runs/x'%20OR%201=1--", "404"), HasSubstr("no run"));
  EXPECT_THAT(server_->Get("/api/v1/runs/" + std::string(20'000, 'a'), "431"), HasSubstr("16 KiB"));
  EXPECT_THAT(server_->Get("/api/v1/runs", "405", {"-X", "DELETE"}), HasSubstr("use GET"));
  const std::string attach = "/api/v1/nodes/a/attach";
  EXPECT_THAT(server_->Get(attach, "415", {"-d", "{}"}), HasSubstr("JSON"));
  EXPECT_THAT(server_->Get(attach, "400", {"--json", "{pid"}), HasSubstr("does not parse"));
  EXPECT_THAT(server_->Get(attach, "413", {"--json", std::string(70'000, ' ')}),
              HasSubstr("64 KiB"));
  EXPECT_EQ(server_->Get("/api/v1/runs") + server_->Get("/api/v1/events"), before);
}

TEST_P(ApiTest, AProfileCountsEachMomentOnceInItsFunctionsAndStacks) {
  SyntheticRun run("run", {.job = "job", .nested = true, .samples = 3});
  std::vector<v1::Step> steps;
  for (int i = 0; i < 60; ++i) {
    const v1::Batch batch = run.Next(35);
    server_->Store(batch);
    std::ranges::copy_if(StepsOf(batch), std::back_inserter(steps),
                         [](const v1::Step& step) { return step.name() == "step"; });
  }
  const auto expect = [&](const std::string& route, const std::function<bool(uint64_t)>& has) {
    const v1::Profile profile = server_->Read<v1::GetProfileResponse>(route).profile();
    int64_t wall_ns = 0;
    uint64_t count = 0;
    for (const v1::Step& step : steps) {
      wall_ns += has(step.index()) ? step.wall_ns() : 0;
      count += has(step.index()) ? 1 : 0;
    }
    EXPECT_EQ(profile.wall_ns(), wall_ns) << route;
    EXPECT_EQ(profile.stacks().sample_count(), 3 * count) << route;
    EXPECT_EQ(profile.stacks().nodes().at(0).wall_ns(), wall_ns) << route;
    return profile;
  };
  expect("jobs/job/profile", [](uint64_t) { return true; });
  expect("runs/run/profile?status=failed", [](uint64_t index) { return index % 25 == 24; });
  const v1::Profile some = expect("runs/run/profile?name=step&firstIndex=30&lastIndex=1500",
                                  [](uint64_t index) { return index >= 30 && index <= 1500; });
  EXPECT_EQ(some.functions(0).name(), "function_0");
  EXPECT_EQ(some.stacks().functions(some.stacks().nodes(1).function()).name(), "function_0");

  const auto one = server_->Read<v1::GetStepResponse>("runs/run/steps/39");
  EXPECT_EQ(one.step().DebugString(), steps[39].DebugString());
  EXPECT_EQ(one.stacks().nodes_size(), 2);
  EXPECT_EQ(
      server_->Read<v1::GetStepResponse>("runs/run/steps/4?name=epoch").stacks().sample_count(),
      21);
  EXPECT_THAT(server_->Get("/api/v1/runs/run/steps/99999", "404"), HasSubstr("no step 99999"));
}

TEST_P(ApiTest, AJobIsItsRunsTogether) {
  const std::string name = "<b>'é/steps";
  for (int i = 0; i < 300; ++i)
    server_->Store(SyntheticRun("r" + std::to_string(i), {name, i % 8, 1}).Next(10));
  server_->Store(SyntheticRun("alone", {}).Next(10));
  const auto jobs = server_->Read<v1::ListJobsResponse>("jobs");
  ASSERT_EQ(jobs.jobs_size(), 1);
  EXPECT_EQ(jobs.jobs(0).name(), name);
  EXPECT_EQ(jobs.jobs(0).rank_count(), 8);
  const std::string escaped = "%3Cb%3E'%C3%A9%2Fsteps";
  const v1::Job job = server_->Read<v1::GetJobResponse>("jobs/" + escaped).job();
  EXPECT_EQ(job.run_count(), 300);
  EXPECT_EQ(job.summary().step_count(), 3000);
  const v1::Step slowest =
      server_->Read<v1::ListStepsResponse>("jobs/" + escaped + "/steps?order=duration&offset=-1")
          .steps()
          .at(0);
  EXPECT_EQ(job.summary().slowest_step().run_id(), slowest.run_id());
  EXPECT_EQ(job.summary().series(0).max_wall_ns(), slowest.wall_ns());
  const auto runs = server_->Read<v1::ListRunsResponse>("runs?rank=3&limit=2&job=" + escaped);
  EXPECT_EQ(runs.pagination().total(), 38);
  EXPECT_EQ(runs.runs().at(0).id(), "r299");
  EXPECT_EQ(server_->Read<v1::ListRunsResponse>("runs?host=host-of-alone").runs_size(), 1);
  EXPECT_THAT(server_->Get("/api/v1/jobs/none", "404"), HasSubstr("no job"));
}

TEST_P(ApiTest, ASubscriberGetsStoredThenLiveEventsAndResumesFromAnyId) {
  SyntheticRun run("run", {"job", 5});
  server_->Store(run.Next(2));
  server_->Store(run.Next(0));
  Subscriber all(*server_, After(0));
  v1::EventsRequest from_now;
  from_now.set_from_now(true);
  from_now.set_job("job");
  Subscriber live(*server_, from_now);
  server_->Store(SyntheticRun("other", {}).Next(0));
  v1::Batch last = run.Next(1);
  last.add_gaps()->set_lost_sample_count(1);
  last.add_notices("note");
  last.mutable_end();
  server_->Store(last);

  std::vector<v1::Event> events(8);
  std::vector<int> kinds;
  kinds.reserve(events.size());
  for (v1::Event& event : events) kinds.push_back((event = all.Next()).kind_case());
  using E = v1::Event;
  EXPECT_THAT(kinds, ElementsAre(E::kRunStarted, E::kStep, E::kStep, E::kRunStarted, E::kStep,
                                 E::kGap, E::kNotice, E::kRunEnded));
  EXPECT_EQ(events[4].step().DebugString(), StepsOf(last)[0].DebugString());
  EXPECT_EQ(events[4].rank(), 5);
  EXPECT_EQ(live.Next().id(), events[4].id());
  for (size_t i = 1; i < events.size(); ++i) {
    EXPECT_EQ(Subscriber(*server_, After(events[i - 1].id())).Next().DebugString(),
              events[i].DebugString());
    const auto page = server_->Read<v1::ListEventsResponse>("events?limit=1&afterId=" +
                                                            std::to_string(events[i - 1].id()));
    EXPECT_EQ(page.events().at(0).id(), events[i].id());
  }
  EXPECT_EQ(server_->Read<v1::ListEventsResponse>("events?runId=other").events_size(), 1);
  EXPECT_TRUE(absl::IsOutOfRange(Subscriber(*server_, After(9999)).End()));
  server_->process().Signal(SIGTERM);
  EXPECT_TRUE(absl::IsUnavailable(all.End()));
  EXPECT_EQ(server_->process().Wait(), 0);
}

TEST_P(ApiTest, OrchestratorsOnOneDatabaseStoreEachStepOnceAndInOneOrder) {
  constexpr int kRuns = 6;
  constexpr int kBatches = 25;
  Orchestrator second(DatabaseUrl());
  Subscriber subscribers[] = {{*server_, After(0)}, {second, After(0)}};
  std::vector<std::jthread> senders;
  senders.reserve(size_t{2} * kRuns);
  // Each batch goes to both at about the same moment, two runs at a time.
  for (int i = 0; i < 2 * kRuns; ++i) {
    senders.emplace_back([&, i] {
      SyntheticRun one("run" + std::to_string(i / 2), {.functions = 1});
      SyntheticRun other("run" + std::to_string((i / 2 + 1) % kRuns), {.functions = 1});
      for (int batch = 0; batch < kBatches; ++batch)
        EXPECT_EQ((i % 2 == 0 ? *server_ : second).Ingest({one.Next(4), other.Next(4)}),
                  absl::OkStatus());
    });
  }
  std::set<std::pair<std::string, uint64_t>> seen;
  for (uint64_t last_id = 0; seen.size() < size_t{kRuns} * kBatches * 4 && !HasFailure();) {
    const v1::Event event = subscribers[0].Next();
    EXPECT_GT(event.id(), std::exchange(last_id, event.id()));
    EXPECT_EQ(subscribers[1].Next().DebugString(), event.DebugString());
    EXPECT_TRUE(!event.has_step() || seen.emplace(event.run_id(), event.step().index()).second);
  }
  senders.clear();
  EXPECT_EQ(second.Run("run3").summary().step_count(), kBatches * 4);
}

using PostgresTest = LiveTest;

TEST_F(PostgresTest, TheOrchestratorOutlivesACrashOfItsDatabase) {
  const std::string url = Postgres::Shared().NewDatabase();
  Orchestrator server(url);
  SyntheticRun run("run", {});
  server.Store(run.Next(5));
  const v1::Batch batch = run.Next(5);
  Postgres::Shared().Stop();
  EXPECT_TRUE(absl::IsUnavailable(server.Ingest({batch})));
  server.Get("/healthz", "503");
  Process late({Built("orchestrator/stepscope-orchestrator"), "--db", url + "&password=hush"});
  EXPECT_EQ(late.Wait(), 1);
  EXPECT_THAT(late.err(),
              testing::AllOf(HasSubstr("check that it runs"), testing::Not(HasSubstr("hush"))));
  Postgres::Shared().Start();
  server.Store(batch);
  EXPECT_EQ(server.Run("run").summary().step_count(), 10);
}

}  // namespace
}  // namespace stepscope
