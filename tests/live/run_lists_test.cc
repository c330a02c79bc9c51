// Finding runs, and sorting a job's runs into attempts.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/clock.h"
#include "orchestrator/sql/database.h"
#include "proto/views.pb.h"
#include "tests/live/orchestrator_test.h"
#include "tests/support/protos.h"

namespace stepscope {
namespace {

using testing::HasSubstr;

class RunListsTest : public BothDatabasesTest {
 protected:
  void SetUp() override {
    BothDatabasesTest::SetUp();
    if (!IsSkipped()) server_ = std::make_unique<Orchestrator>(DatabaseUrl());
  }

  // The run's only batch, from its process's start at `start_s` until `end_s`. The text adds to it.
  void Store(const std::string& id, int64_t start_s, int64_t end_s, const std::string& text) {
    v1::Batch batch = SyntheticRun(id, {}).Next(4);
    const int64_t start_ns = SyntheticRun::kStartNs + start_s * kSecond;
    batch.mutable_run()->set_start_unix_ns(start_ns);
    batch.mutable_run()->set_process_start_unix_ns(start_ns);
    batch.set_sealed_unix_ns(SyntheticRun::kStartNs + end_s * kSecond);
    batch.MergeFrom(FromText<v1::Batch>(text));
    server_->Store(batch);
  }
  // A rank that waits for 30 of its 50 ms, or else spends them itself.
  static std::string RankOfJob(int rank, bool is_slow, const std::string& more = "") {
    return absl::StrCat("run { job: 'job' rank: ", rank, " } analysis { paces { rank: ", rank,
                        " series: 'step' step_count: 100 wall_ns: 50000000 parts { ",
                        is_slow ? "key: 'own' text: 'is reading'" : "key: 'peer' for_peer: true",
                        " activity { wall_ns: 30000000 } } } } ", more);
  }
  std::string Found(const std::string& query) {
    const auto list = server_->Read<v1::ListRunsResponse>("runs?" + query);
    EXPECT_EQ(list.pagination().total(), list.runs_size()) << query;
    return absl::StrJoin(list.runs(), " ",
                         [](std::string* out, const v1::StoredRun& run) { *out += run.id(); });
  }
  std::string Blamed(const std::string& query = "") {
    const auto list = server_->Read<v1::ListFindingsResponse>("jobs/job/findings" + query);
    return list.findings().empty() ? "" : list.findings(0).run_id();
  }

  std::unique_ptr<Orchestrator> server_;
};
ON_BOTH_DATABASES(RunListsTest);

TEST_P(RunListsTest, WhatNeedsAttentionComesFirstAndEachFilterFindsItsRuns) {
  Store("stuck", 0, 9, "analysis { findings { kind: KIND_HANG } }");
  Store("slow", 1, 9, RankOfJob(0, true));
  Store("waits", 2, 9, RankOfJob(1, false));
  Store("killed", 3, 9, "end { exit_signal: 9 } run { node: 'GPU-7' }");
  Store("failed", 4, 9, "end { exit_status: 3 } run { command: '--Data=100%_é' }");
  Store("silent", 5, 9, "analysis { findings { kind: KIND_STUCK } }");
  Store("finished", 6, 9, "end { exit_status: 0 } run { pod { name: 'a-0' namespace: 'ml' } }");
  Store("detached", 7, 9, "end { reason: REASON_DETACHED }");
  Store("old", 8, 9, "end { exit_status: 1 }");
  ASSERT_EQ((*Database::Open(DatabaseUrl()))->Write([](Sql& sql) {
    return sql.RunScript(
        "UPDATE runs SET updated_ns = updated_ns - 100000000000 WHERE id = 'silent';"
        "UPDATE runs SET updated_ns = updated_ns - 100000000000000 WHERE id = 'old';"
        "UPDATE listings SET seen_ns = (SELECT updated_ns FROM runs WHERE runs.run = "
        "listings.run)");
  }),
            absl::OkStatus());
  EXPECT_EQ(Found(""), "old detached finished silent failed killed waits slow stuck");
  EXPECT_EQ(Found("order=attention"),
            "stuck slow silent failed killed waits old detached finished");
  for (const auto& [query, ids] : {std::pair("state=stuck", "stuck"),
                                   {"state=live", "waits slow"},
                                   {"state=silent", "silent"},
                                   {"state=killed", "killed"},
                                   {"state=failed", "old failed"},
                                   {"state=finished", "finished"},
                                   {"state=ended", "detached"},
                                   {"finding=hang", "stuck"},
                                   {"finding=straggler", "slow"},
                                   {"node=GPU-7", "killed"},
                                   {"host=GPU-7", "killed"},
                                   {"node=host-of-killed", "killed"},
                                   {"search=gpu-+TRAIN", "killed"},
                                   {"search=ml/a", "finished"},
                                   {"search=%25", "failed"},
                                   {"search=%27", ""},
                                   {"search=gpu_7", ""},
                                   {"command=train.py+--data=100%25_%C3%A9", "failed"},
                                   {"command=host-of", ""},
                                   {"job=job&state=live&search=wait", "waits"}}) {
    EXPECT_EQ(Found(query), ids) << query;
  }
  EXPECT_TRUE(server_->Run("silent").silent());
  const auto slow = server_->Read<v1::ListRunsResponse>("runs?rank=0&withFindings");
  EXPECT_THAT(slow.runs().at(0).first_finding().text(), HasSubstr("wait for rank 0"));
  EXPECT_THAT(server_->Get("/api/v1/runs?state=dead", "400"), HasSubstr("live, stuck, silent"));
  EXPECT_THAT(server_->Get("/api/v1/runs?search=a+b+c+d+e+f+g+h+i", "400"), HasSubstr("8 words"));
}

TEST_P(RunListsTest, ManyRunsArePagedInEitherOrder) {
  std::vector<v1::Batch> batches;
  for (int i = 0; i < 1200; ++i) {
    v1::Batch& batch = batches.emplace_back(SyntheticRun(absl::StrCat("run", i), {}).Next(0));
    batch.mutable_run()->set_start_unix_ns(SyntheticRun::kStartNs + i);
    batch.mutable_end()->set_exit_status(i < 10 ? 1 : 0);
    if (batches.size() == 200)
      ASSERT_EQ(server_->Ingest(std::exchange(batches, {})), absl::OkStatus());
  }
  for (const auto& [query, first] : {std::pair("offset=1100", "run99"),
                                     {"offset=-1", "run0"},
                                     {"order=attention", "run9"},
                                     {"order=attention&offset=1100", "run109"}}) {
    const auto list = server_->Read<v1::ListRunsResponse>(absl::StrCat("runs?limit=1&", query));
    EXPECT_EQ(list.pagination().total(), 1200);
    EXPECT_EQ(list.runs().at(0).id(), first) << query;
  }
  EXPECT_EQ(Found("search=run7+host-of-run77&order=attention"),
            "run779 run778 run777 run776 run775 run774 run773 run772 run771 run770 run77");
}

TEST_P(RunListsTest, ASecondAttemptHasNoRankOfTheFirst) {
  for (const int rank : {0, 1, 2})
    Store(absl::StrCat("a", rank), rank, 50, RankOfJob(rank, rank == 2, "end { exit_status: 1 }"));
  EXPECT_EQ(Blamed(), "a2");
  for (const int rank : {0, 1})
    Store(absl::StrCat("b", rank), 60 + rank, 90, RankOfJob(rank, false));
  EXPECT_EQ(Blamed(), "");
  EXPECT_EQ(Blamed("?attempt=1"), "a2");
  EXPECT_EQ(server_->Read<v1::GetChartResponse>("jobs/job/chart").chart().rows_size(), 2);
  EXPECT_EQ(server_->Read<v1::ListStepsResponse>("jobs/job/steps").steps_size(), 20);
  EXPECT_EQ(server_->Read<v1::ListStepsResponse>("jobs/job/steps?attempt=-1").steps_size(), 8);
  const v1::Job job = server_->Read<v1::GetJobResponse>("jobs/job?attempt=-1").job();
  EXPECT_EQ(job.summary().step_count(), 8);
  ASSERT_EQ(job.attempts_size(), 2);
  EXPECT_EQ(job.attempts(0).state(), v1::StoredRun::STATE_FAILED);

  // The third begins with a new rank, while the second's ranks still hang.
  for (const int rank : {1, 2, 0})
    Store(absl::StrCat("c", rank), 82 - rank, 90, RankOfJob(rank, rank == 2));
  EXPECT_EQ(Found("job=job&attempt=-1"), "c0 c1 c2");
  EXPECT_EQ(Found("job=job&attempt=2"), "b1 b0");
  // Its straggler is news, although the first attempt's had the same rank.
  Words told;
  const auto events = server_->Read<v1::ListEventsResponse>("events?brief&limit=1000");
  for (const v1::Event& event : events.events()) {
    if (event.has_job_finding()) told.push_back(event.job_finding().run_id());
  }
  EXPECT_THAT(told, testing::ElementsAre("a2", "c2"));
  EXPECT_THAT(server_->Get("/api/v1/jobs/job/findings?attempt=4", "404"), HasSubstr("from 1 to 3"));
}

TEST_P(RunListsTest, ANodeThatAnElasticJobHasLostIsNotInItsNextAttempt) {
  const auto ranks = [](int first, int64_t end_s) {
    std::string text = "run { job: 'job' } analysis { ";
    for (const int rank : {first, first + 1}) {
      absl::StrAppend(&text, "paces { rank: ", rank, " pid: ", 100 * end_s + rank,
                      " series: 'step' step_count: 10 stretches { step_count: 10 end_unix_ns: ",
                      SyntheticRun::kStartNs + end_s * kSecond, " } } ");
    }
    return text + "} ";
  };
  Store("stays", 0, 40, ranks(0, 40));
  Store("dies", 1, 45, ranks(2, 40));
  const auto compared = [&] {
    return server_->Read<v1::ListFindingsResponse>("jobs/job/findings").comparison().text();
  };
  EXPECT_THAT(compared(), HasSubstr("Compared 4 ranks"));
  const auto restart = [&](int sequence, int64_t at_s) {
    Store("stays", 0, at_s + 10,
          absl::StrCat(ranks(0, at_s + 10), "sequence: ", sequence, " analysis { restart_unix_ns: ",
                       SyntheticRun::kStartNs + at_s * kSecond, " }"));
  };
  // For a minute, the dead node may only be late with its batches.
  restart(1, 50);
  EXPECT_THAT(compared(), HasSubstr("Compared 2 ranks"));
  Store("dies", 1, 46, "sequence: 1 run { job: 'job' } end { exit_signal: 9 }");
  restart(2, 70);
  EXPECT_EQ(Found("job=job&attempt=-1"), "stays");
  EXPECT_EQ(server_->Read<v1::GetJobResponse>("jobs/job").job().attempt().state(),
            v1::StoredRun::STATE_LIVE);
}

TEST_P(RunListsTest, ASecondLookAtARankOrItsWorkerIsNoAttempt) {
  for (const int rank : {0, 1}) {
    Store(absl::StrCat("user", rank), rank, 90,
          RankOfJob(rank, rank == 1,
                    absl::StrCat("run { host: 'a' owner_uid: 1000 pid: ", 50 + rank, " }")));
  }
  Store("root", 2, 90,
        "run { job: 'job' rank: 1 host: 'a' pid: 51 } end { reason: REASON_DETACHED }");
  Store("worker", 3, 90,
        "run { job: 'job' rank: 1 host: 'a' pid: 60 ancestor_pids: 51 owner_uid: 1000 }");
  EXPECT_EQ(Found("job=job&attempt=1"), "worker root user1 user0");
  EXPECT_EQ(Blamed(), "user1");
  // Another user's job only shares the name.
  Store("other", 4, 90, RankOfJob(0, false, "run { host: 'a' owner_uid: 1001 pid: 70 }"));
  EXPECT_EQ(Found("job=job&attempt=-1"), "other");
}

TEST_P(RunListsTest, AStragglerIsNoEventUntilItHasCostASecondOrTheRunEnds) {
  const auto store = [&](int rank, const std::string& more) {
    Store(absl::StrCat("rank", rank), rank, 9,
          absl::StrReplaceAll(RankOfJob(rank, rank == 1, more), {{"count: 100", "count: 10"}}));
    const auto events = server_->Read<v1::ListEventsResponse>("events?brief&limit=1000");
    return std::ranges::count_if(events.events(), &v1::Event::has_job_finding);
  };
  store(0, "");
  EXPECT_EQ(store(1, ""), 0);
  EXPECT_EQ(Blamed(), "rank1");
  EXPECT_EQ(store(1, "sequence: 1 end { exit_status: 0 }"), 1);
}

TEST_P(RunListsTest, RanksThatAreAttachedOneAfterAnotherAreOneAttempt) {
  for (const int rank : {0, 1}) {
    Store(absl::StrCat("rank", rank), 100 + 50 * rank, 110 + 50 * rank,
          absl::StrCat("end { reason: REASON_DETACHED } run { job: 'job' rank: ", rank,
                       " process_start_unix_ns: ", SyntheticRun::kStartNs + rank * kSecond, " }"));
  }
  EXPECT_EQ(Found("job=job&attempt=-1"), "rank1 rank0");
}

TEST_P(RunListsTest, ARunCanLearnItsJobButNotChangeIt) {
  SyntheticRun run("launcher", {.rank = 1});
  const v1::Batch first = run.Next(1);
  v1::Batch second = run.Next(1);
  second.mutable_run()->set_job("job");
  second.mutable_run()->clear_rank();
  server_->Store(first);
  server_->Store(second);
  EXPECT_EQ(Found("job=job"), "launcher");
  EXPECT_EQ(Found("rank=1"), "");
  second.set_sequence(2);
  second.mutable_run()->set_job("other");
  EXPECT_TRUE(absl::IsInvalidArgument(server_->Ingest({second})));
}

}  // namespace
}  // namespace stepscope
