#ifndef STEPSCOPE_TESTS_LIVE_LIVE_TEST_H_
#define STEPSCOPE_TESTS_LIVE_LIVE_TEST_H_

#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "proto/report.pb.h"
#include "tests/live/process.h"

namespace stepscope {

// A built file, by its path in the workspace.
std::string Built(const std::string& path);
inline std::string Cli() { return Built("tools/cli/stepscope"); }
inline std::string Workload(const std::string& name) { return Built("tests/workloads/" + name); }

// Whether STEPSCOPE_TEST_FULL asks for every round of the tests that repeat.
bool IsFullRun();
// The Python that has the frameworks of tests/jobs. Empty if it is not installed.
std::string FrameworksPython();
// Fails the test unless the command succeeds.
void Tool(const Words& command);

template <typename Message>
Message FromJson(const std::string& json) {
  Message message;
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(json, &message).ok())
      << json.substr(0, 300);
  return message;
}

// A step as the job itself printed it, in a JSON line.
struct TrueStep {
  int64_t start_ns = 0;
  int64_t wall_ns = 0;
};
std::vector<TrueStep> TrueStepsIn(const std::string& output);
// The numbers that follow `word` in the lines that begin with it.
std::vector<int64_t> NumbersAfter(const std::string& word, const std::string& output);

std::vector<v1::Step> StepsNamed(const v1::Report& report, const std::string& name);
// The step's entry for the function whose name contains `name`; empty if there is none.
v1::FunctionTime FunctionIn(const v1::Step& step, const std::string& name);

// Runs the real binaries on real processes. It needs root, and is skipped without.
class LiveTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  std::string Path(const std::string& name) const { return folder_ + "/" + name; }
  std::string Recording() const { return Path("run.steps"); }

  // `stepscope run`. The command's output is left in `output_`.
  v1::Report Run(const Words& options, const Words& command, int expected_exit = 0);
  v1::Report RunShapes(const Words& options, const Words& arguments, int expected_exit = 0);
  v1::Report ReportOf(const std::string& recording);
  // The recording's folded stacks that contain `part`, summed. `stacks` gets them.
  int64_t Folded(const std::string& value, const std::string& part,
                 std::vector<std::string>* stacks = nullptr);

  // Checks that each call that shapes printed under `name` is one exact step, and the reverse.
  // Nothing here depends on the host being quiet.
  void ExpectStepsMatchCalls(const v1::Report& report, const std::string& name);

  // Profiles native_steps or python_steps.py, and has compare.py judge the report.
  void ExpectAgreementWithOwnRecord(const Words& command);

  Process::Options options_;
  std::string output_;
  std::string errors_;

 private:
  std::string folder_;
};

// Runs each test with this kernel's features, and again as on one that lacks the newer ones.
class BothKernelsTest : public LiveTest, public testing::WithParamInterface<bool> {
 protected:
  BothKernelsTest() {
    if (GetParam()) options_.environment = {"STEPSCOPE_WITHOUT=sched_exit,uprobe_multi"};
  }
};
#define ON_BOTH_KERNELS(suite)                                               \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Bool(), [](const auto& run) { \
    return run.param ? "Fallbacks" : "AllFeatures";                          \
  })

}  // namespace stepscope

#endif  // STEPSCOPE_TESTS_LIVE_LIVE_TEST_H_
