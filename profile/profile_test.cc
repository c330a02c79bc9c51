#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "profile/code_paths.h"
#include "profile/quantiles.h"
#include "profile/time_breakdown.h"
#include "tests/support/protos.h"

namespace stepscope {
namespace {

TEST(Quantiles, AreExactForFewStepsAndCloseForMany) {
  EXPECT_EQ(Median({4, 1, 3, 2}), 2);
  EXPECT_EQ(Quantile({1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, 0.9), 9);
  StepLengths lengths;
  for (int64_t i = 1; i <= 200'000; ++i) {
    lengths.Add(1'000'000 + 7 * i);
    if (i == 4000) {
      EXPECT_EQ(lengths.QuantileNs(0.9), 1'025'200);
    }
  }
  EXPECT_NEAR(lengths.QuantileNs(0.5), 1'700'000, 1700);
  EXPECT_EQ(lengths.QuantileNs(1), 2'400'000);
}

// In a batch that also has a function of the Python in /envs/a.
CodeTraits TraitsOf(const std::string& function, const std::string& run = "") {
  const auto batch = FromText<v1::Batch>(
      absl::StrCat("functions {", function,
                   "} functions { file: '/envs/a/lib/python3.12/os.py' } run {", run, "}"));
  return CodeClassifier(batch).Of(batch.functions(0));
}

TEST(CodeClassifier, InstalledLibrariesAreNotTheJobsOwn) {
  const auto is_own = [](const char* module) {
    return TraitsOf(absl::StrCat("name: 'f' kind: FUNCTION_KIND_NATIVE module: '", module, "'"))
        .is_own();
  };
  for (const char* module :
       {"/envs/a/lib/libomp.so", "/opt/conda/lib/libmkl.so",
        "/usr/local/cuda-12/lib64/libcublas.so", "/nix/store/x-zlib/lib/libz.so"})
    EXPECT_FALSE(is_own(module)) << module;
  for (const char* module : {"/srv/job", "/home/a/build/lib/libmine.so"})
    EXPECT_TRUE(is_own(module)) << module;
}

TEST(CodeClassifier, OwnCodeReplacesTheGuess) {
  const auto is_own = [](const char* file) {
    return TraitsOf(absl::StrCat("name: 'f' kind: FUNCTION_KIND_PYTHON file: '", file, "'"),
                    "own_code: '/v/site-packages/job'")
        .is_own();
  };
  EXPECT_TRUE(is_own("/v/site-packages/job/train.py"));
  EXPECT_FALSE(is_own("/v/site-packages/joblib/parallel.py"));
  EXPECT_FALSE(is_own("/srv/launch.py"));
}

TEST(CodeClassifier, EntryPointsAndWrappersNameNothing) {
  EXPECT_EQ(TraitsOf("name: '_start' kind: FUNCTION_KIND_NATIVE module: '/srv/job'").relevance(),
            0);
  EXPECT_EQ(TraitsOf("name: 'timed.<locals>.wrapper' kind: FUNCTION_KIND_PYTHON file: '/a.py'")
                .relevance(),
            0);
  EXPECT_TRUE(
      TraitsOf("name: 'main.<locals>.train' kind: FUNCTION_KIND_PYTHON file: '/a.py'").is_own());
}

TEST(CodePaths, AFullTableKeepsWhatTookTimeAndGoesOnLearning) {
  CodePaths paths;
  const auto read = [&](const std::string& name, int64_t ns) {
    v1::Batch batch = OneStepBatch(0);
    batch.mutable_functions(1)->set_name(name);
    batch.mutable_samples(0)->set_cpu_ns(ns);
    return CodePaths::Reader(batch, &paths).PathOf(2);
  };
  const PathId heavy = read("heavy", 1000);
  PathId light = 0;
  for (int i = 0; i < 20'000; ++i) {
    const PathId path = read(absl::StrCat("f", i), 1);
    if (i == 6000) light = path;
  }
  EXPECT_EQ(paths.Leaf(heavy).place.function(), "heavy");
  EXPECT_THAT(paths.Sites(light), testing::IsEmpty());
  EXPECT_EQ(paths.Leaf(read("late", 1)).place.function(), "late");
}

TEST(TimeBreakdownTest, UnsampledTimeIsDividedLikeTheSampledTimeOfItsKind) {
  TimeBreakdown time(10);
  time.Add({.own = {1, v1::REASON_SLEEP}}, {.ns = 30});
  time.Add({.own = {2, v1::REASON_DISK}}, {.ns = 10});
  time.Add({.own = {3, v1::REASON_CPU}}, {.ns = 5});
  time.Add({.own = {0, v1::REASON_OTHER_WAIT}, .is_unsampled = true}, {.ns = 80});
  time.FillUnsampled(time);
  EXPECT_EQ(time.entries().size(), 3U);
  EXPECT_DOUBLE_EQ(time.entries().at({.own = {1, v1::REASON_SLEEP}}).ns, 90);
  EXPECT_DOUBLE_EQ(time.entries().at({.own = {3, v1::REASON_CPU}}).ns, 5);
  EXPECT_DOUBLE_EQ(time.mean_ns(), 12.5);
}

}  // namespace
}  // namespace stepscope
