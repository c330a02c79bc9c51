// The steps of a run or a job, against the same steps filtered and sorted in memory.
#include <algorithm>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "tests/live/orchestrator_test.h"

namespace stepscope {
namespace {

using testing::HasSubstr;
using Stub = v1::QueryService::Stub;

bool Matches(const v1::Step& step, const v1::StepFilter& filter) {
  return (filter.run_id().empty() || step.run_id() == filter.run_id()) &&
         (filter.name().empty() || step.name() == filter.name()) &&
         (filter.status() == v1::STATUS_UNSPECIFIED || step.status() == filter.status()) &&
         (!filter.has_rank() || step.rank() == filter.rank()) &&
         step.start_unix_ns() >= filter.from_unix_ns() && step.index() >= filter.first_index() &&
         (!filter.has_to_unix_ns() || step.start_unix_ns() < filter.to_unix_ns()) &&
         (!filter.has_last_index() || step.index() <= filter.last_index());
}

std::string NameOf(const v1::Step& step, const v1::StepFilter& filter) {
  return absl::StrCat(filter.run_id().empty() ? step.run_id() : filter.run_id(), " ", step.name(),
                      " ", step.index());
}

class PagingTest : public BothDatabasesTest {
 protected:
  void SetUp() override {
    LiveTest::SetUp();
    if (IsSkipped()) return;
    server_ = std::make_unique<Orchestrator>(DatabaseUrl());
    for (int rank = 0; rank < 3; ++rank) {
      runs_.emplace_back("run" + std::to_string(rank),
                         SyntheticRun::Options{"job/1", rank, /*functions=*/2, /*nested=*/true});
    }
    server_->Store(SyntheticRun("stranger", {"job/2"}).Next(5));
  }

  void Grow(int steps) {
    for (SyntheticRun& run : runs_) {
      const v1::Batch batch = run.Next(steps);
      server_->Store(batch);
      for (v1::Step step : batch.steps()) {
        step.set_run_id(batch.run().id());
        step.set_rank(batch.run().rank());
        steps_.push_back(step);
      }
    }
  }

  Words Expected(const v1::ListStepsRequest& request) {
    std::vector<v1::Step> steps;
    std::ranges::copy_if(steps_, std::back_inserter(steps),
                         [&](const v1::Step& step) { return Matches(step, request.filter()); });
    std::ranges::stable_sort(steps, {}, [&](const v1::Step& step) {
      const int64_t key = request.order() == v1::ORDER_INDEX ? static_cast<int64_t>(step.index())
                          : request.order() == v1::ORDER_DURATION ? step.wall_ns()
                                                                  : step.start_unix_ns();
      return std::tuple(key, step.rank(), step.depth());
    });
    if (request.descending()) std::ranges::reverse(steps);
    Words names;
    for (const v1::Step& step : steps) names.push_back(NameOf(step, request.filter()));
    return names;
  }

  // Adds the page's steps to `names`, and makes the request the next one.
  v1::Pagination Turn(v1::ListStepsRequest& request, Words* names) {
    const v1::ListStepsResponse page = server_->Ask(&Stub::ListSteps, request);
    for (const v1::Step& step : page.steps()) names->push_back(NameOf(step, request.filter()));
    request.clear_offset();
    request.set_cursor(page.pagination().next_cursor());
    return page.pagination();
  }

  int Below(int end) { return static_cast<int>(random_() % end); }

  v1::ListStepsRequest AnyRequest() {
    v1::ListStepsRequest request;
    v1::StepFilter& filter = *request.mutable_filter();
    Below(2) == 0 ? filter.set_job("job/1") : filter.set_run_id("run1");
    if (Below(3) == 0) filter.set_name(Below(2) == 0 ? "step" : "epoch");
    if (Below(4) == 0) filter.set_status(Below(2) == 0 ? v1::STATUS_OK : v1::STATUS_FAILED);
    if (Below(6) == 0) filter.set_rank(Below(3));
    const int64_t from_ns = SyntheticRun::kStartNs + Below(3000) * 1'000'000LL;
    if (Below(3) == 0) filter.set_from_unix_ns(from_ns);
    if (Below(3) == 0) filter.set_to_unix_ns(from_ns + Below(1000) * 1'000'000LL);
    if (Below(5) == 0) filter.set_first_index(Below(100));
    if (Below(5) == 0) filter.set_last_index(Below(200));
    request.set_order(static_cast<v1::Order>(Below(4)));
    request.set_descending(Below(2) == 0);
    request.set_limit(1 + Below(90));
    request.set_brief(true);
    return request;
  }

  std::unique_ptr<Orchestrator> server_;
  std::vector<SyntheticRun> runs_;
  std::vector<v1::Step> steps_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
};
ON_BOTH_DATABASES(PagingTest);

TEST_P(PagingTest, AnyFilterInAnyOrderFromAnyOffset) {
  for (int i = 0; i < 4; ++i) Grow(50);
  for (int round = 0; round < 250 && !HasFailure(); ++round) {
    v1::ListStepsRequest request = AnyRequest();
    Words expected = Expected(request);
    const auto total = static_cast<int>(expected.size());
    request.set_offset(round % 3 == 0 ? 0 : Below(2 * total + 7) - total - 3);
    SCOPED_TRACE(request.ShortDebugString());
    const int64_t first =
        request.offset() < 0 ? std::max<int64_t>(total + request.offset(), 0) : request.offset();
    expected.erase(expected.begin(), expected.begin() + std::min<int64_t>(first, total));
    Words found;
    for (bool more = true; more && !HasFailure();) {
      const int64_t offset = first + std::ssize(found);
      const v1::Pagination page = Turn(request, &found);
      EXPECT_EQ(page.total(), total);
      EXPECT_EQ(page.offset(), offset);
      more = page.has_more();
      EXPECT_EQ(more, found.size() < expected.size());
    }
    EXPECT_EQ(found, expected);
  }
}

TEST_P(PagingTest, CursorsGiveEachStepOnceWhileStepsArriveBehindThem) {
  std::vector<v1::ListStepsRequest> requests(40);
  std::ranges::generate(requests, [&] { return AnyRequest(); });
  std::vector<Words> found(requests.size());
  Grow(0);
  for (int round = 0; round < 12; ++round) {
    for (size_t i = 0; i < requests.size(); ++i) {
      for (int turns = Below(3); turns > 0; --turns) Turn(requests[i], &found[i]);
    }
    Grow(1 + Below(30));
  }
  for (size_t i = 0; i < requests.size(); ++i) {
    while (Turn(requests[i], &found[i]).has_more() && !HasFailure()) {
    }
    const Words expected = Expected(requests[i]);
    EXPECT_EQ(Turn(requests[i], &found[i]).total(), expected.size());
    EXPECT_EQ(std::multiset(found[i].begin(), found[i].end()),
              std::multiset(expected.begin(), expected.end()))
        << requests[i].ShortDebugString();
  }
}

TEST_P(PagingTest, OverHttpACursorAloneGoesOn) {
  Grow(1100);
  const std::string route = "jobs/job%2F1/steps?";
  const auto first = server_->Read<v1::ListStepsResponse>(
      route + "order=duration&descending&name=step&rank=2&limit=5000");
  EXPECT_EQ(first.steps_size(), 1000);
  EXPECT_EQ(first.pagination().limit(), 1000);
  EXPECT_EQ(first.steps(0).index() % 10, 9);
  EXPECT_EQ(first.steps(0).run_id(), "run2");
  EXPECT_EQ(first.steps(0).functions(0).name(), "function_0");
  const std::string cursor = "cursor=" + first.pagination().next_cursor();
  const auto rest = server_->Read<v1::ListStepsResponse>(route + cursor);
  EXPECT_EQ(rest.steps_size(), 100);
  EXPECT_LE(rest.steps(0).wall_ns(), first.steps(999).wall_ns());
  EXPECT_FALSE(rest.pagination().has_more());
  EXPECT_THAT(server_->Get("/api/v1/" + route + cursor + "&order=index", "400"),
              HasSubstr("another order"));
  EXPECT_THAT(server_->Get("/api/v1/" + route + cursor + "&offset=1", "400"),
              HasSubstr("only one"));
  EXPECT_THAT(server_->Get("/api/v1/" + route + "cursor=abc", "400"), HasSubstr("nextCursor"));
  EXPECT_THAT(server_->Get("/api/v1/runs/run2/steps?" + cursor, "400"), HasSubstr("another run"));
  EXPECT_THAT(server_->Get("/api/v1/" + route + "name=stop", "404"), HasSubstr("step, epoch"));
  for (const char* offset : {"9223372036854775807", "99999"})
    EXPECT_THAT(server_->Get("/api/v1/" + route + "offset=" + offset), HasSubstr(R"("steps":[])"));
}

TEST_P(PagingTest, AGrpcPageOfLargeStepsIsShortenedAndSaysSo) {
  SyntheticRun run("wide", {.functions = 400});
  for (int i = 0; i < 3; ++i) server_->Store(run.Next(100));
  v1::ListStepsRequest request;
  request.mutable_filter()->set_run_id("wide");
  request.set_limit(1000);
  Words found;
  const v1::Pagination first = Turn(request, &found);
  EXPECT_LT(found.size(), 300);
  EXPECT_EQ(first.limit(), found.size());
  while (Turn(request, &found).has_more()) {
  }
  EXPECT_EQ(std::set(found.begin(), found.end()).size(), 300);
}

}  // namespace
}  // namespace stepscope
