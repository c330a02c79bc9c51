#include "tests/live/live_test.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

namespace stepscope {
namespace {

struct Call {
  int32_t tid = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t cpu_ns = 0;
  bool failed = false;
};

std::vector<Call> CallsIn(const std::string& output, const std::string& name) {
  std::vector<Call> calls;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("call " + name + " ")) continue;
    Call& call = calls.emplace_back();
    std::istringstream(line.substr(name.size() + 6)) >> call.tid >> call.start_ns >> call.end_ns >>
        call.cpu_ns >> call.failed;
  }
  return calls;
}

}  // namespace

bool IsFullRun() {
  const char* full = std::getenv("STEPSCOPE_TEST_FULL");
  return full != nullptr && *full != 0;
}

std::string FrameworksPython() {
  const char* python = std::getenv("STEPSCOPE_TEST_FRAMEWORKS");
  return python == nullptr ? "" : python;
}

std::vector<TrueStep> TrueStepsIn(const std::string& output) {
  static const std::regex pattern(R"("start_unix_ns": ?(\d+), ?"wall_ns": ?(\d+))");
  std::vector<TrueStep> steps;
  for (std::sregex_iterator at(output.begin(), output.end(), pattern), end; at != end; ++at)
    steps.push_back({std::stoll((*at)[1]), std::stoll((*at)[2])});
  return steps;
}

std::vector<int64_t> NumbersAfter(const std::string& word, const std::string& output) {
  std::vector<int64_t> numbers;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(word + " ")) numbers.push_back(std::stoll(line.substr(word.size())));
  }
  return numbers;
}

void Tool(const Words& command) {
  Process tool(command);
  ASSERT_EQ(tool.Wait(), 0) << tool.err();
}

std::string Built(const std::string& path) {
  // The sanitizers' builds of the three programs.
  if (const char* others = std::getenv("STEPSCOPE_TEST_BINARIES");
      others != nullptr &&
      std::filesystem::path(path).filename().string().starts_with("stepscope") &&
      std::filesystem::is_regular_file(std::filesystem::path(others) / path)) {
    return std::filesystem::path(others) / path;
  }
  return std::filesystem::read_symlink("/proc/self/exe").string() + ".runfiles/stepscope/" + path;
}

std::vector<v1::Step> StepsNamed(const v1::Report& report, const std::string& name) {
  std::vector<v1::Step> steps;
  for (const v1::Step& step : report.steps()) {
    if (step.name() == name) steps.push_back(step);
  }
  return steps;
}

v1::FunctionTime FunctionIn(const v1::Step& step, const std::string& name) {
  for (const v1::FunctionTime& function : step.functions()) {
    if (function.name().find(name) != std::string::npos) return function;
  }
  return {};
}

void LiveTest::SetUp() {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, for BPF and perf events";
  folder_ = "/tmp/stepscope-test.XXXXXX";
  ASSERT_NE(mkdtemp(folder_.data()), nullptr);
}

void LiveTest::TearDown() {
  if (!folder_.empty()) std::filesystem::remove_all(folder_);
}

v1::Report LiveTest::Run(const Words& options, const Words& command, int expected_exit) {
  std::filesystem::remove(Recording());  // A run that fails would not replace it.
  Process run(Words{Cli(), "run", "-o", Recording()} + options + Words{"--"} + command, options_);
  EXPECT_EQ(run.Wait(), expected_exit) << run.err();
  output_ = run.out();
  errors_ = run.err();
  return ReportOf(Recording());
}

v1::Report LiveTest::RunShapes(const Words& options, const Words& arguments, int expected_exit) {
  return Run(options, Words{Workload("shapes")} + arguments, expected_exit);
}

v1::Report LiveTest::ReportOf(const std::string& recording) {
  Process reader({Cli(), "report", recording, "--json"});
  EXPECT_EQ(reader.Wait(), 0) << reader.err();
  auto report = FromJson<v1::Report>(reader.out());
  for (const v1::Step& step : report.steps()) {
    int64_t self_ns = 0;
    for (const v1::FunctionTime& function : step.functions()) self_ns += function.self_wall_ns();
    EXPECT_EQ(step.wall_ns(), self_ns);
  }
  return report;
}

int64_t LiveTest::Folded(const std::string& value, const std::string& part,
                         std::vector<std::string>* stacks) {
  Process exporter({Cli(), "export", Recording(), "--format", "folded", "--value", value});
  EXPECT_EQ(exporter.Wait(), 0) << exporter.err();
  int64_t total = 0;
  std::istringstream lines(exporter.out());
  for (std::string line; std::getline(lines, line);) {
    if (line.find(part) == std::string::npos) continue;
    total += std::stoll(line.substr(line.rfind(' ')));
    if (stacks != nullptr) stacks->push_back(line);
  }
  return total;
}

void LiveTest::ExpectAgreementWithOwnRecord(const Words& command) {
  // compare.py checks each function's time to a tenth, which takes more samples than the default.
  // zlib clears memory, which a watchpoint slows by more than 1% on some CPUs.
  Run({"--step", "train_step", "--hz", "999", "--max-overhead", "100%"}, command);
  Process json({Cli(), "report", Recording(), "--json"});
  json.Wait();
  std::ofstream(Path("truth")) << output_;
  std::ofstream(Path("report")) << json.out();
  Process compare({"python3", Workload("compare.py"), Path("truth"), Path("report")});
  EXPECT_EQ(compare.Wait(), 0) << compare.out() << compare.err();
}

void LiveTest::ExpectStepsMatchCalls(const v1::Report& report, const std::string& name) {
  SCOPED_TRACE(name);
  std::vector<Call> calls = CallsIn(output_, name);
  std::vector<v1::Step> steps = StepsNamed(report, name);
  ASSERT_FALSE(calls.empty());
  ASSERT_EQ(steps.size(), calls.size());
  std::ranges::sort(calls, {}, [](const Call& call) { return std::pair(call.tid, call.start_ns); });
  std::ranges::stable_sort(steps, {}, &v1::Step::tid);
  constexpr int64_t kClockErrorNs = 20'000;
  std::vector<int64_t> cpu_errors;
  for (size_t i = 0; i < calls.size(); ++i) {
    const v1::Step& step = steps[i];
    EXPECT_EQ(step.tid(), calls[i].tid);
    // A sample can see that an exception has left before its handler's probe does.
    if (!calls[i].failed) {
      EXPECT_EQ(step.boundary(), v1::BOUNDARY_EXACT) << i;
    }
    EXPECT_EQ(step.status(), calls[i].failed ? v1::STATUS_FAILED : v1::STATUS_OK) << i;
    EXPECT_GE(step.start_unix_ns(), calls[i].start_ns - kClockErrorNs) << i;
    EXPECT_LE(step.start_unix_ns() + step.wall_ns(),
              calls[i].end_ns + step.boundary_error_ns() + kClockErrorNs)
        << i;
    cpu_errors.push_back(std::abs(step.cpu_ns() - calls[i].cpu_ns));
  }
  std::ranges::sort(cpu_errors);
  EXPECT_LT(cpu_errors[cpu_errors.size() / 2], 300'000) << "the median error of CPU time";
}

}  // namespace stepscope
