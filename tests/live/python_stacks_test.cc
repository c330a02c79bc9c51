#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "absl/strings/escaping.h"
#include "collector/python/layout.h"
#include "collector/python/line_table.h"
#include "collector/python/opcodes.h"
#include "tests/live/python_test.h"

namespace stepscope {
namespace {

using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;

// The line of a Python function in a sample; 0 if it is not there.
uint32_t LineIn(const RecordedSample& sample, const std::string& name) {
  const auto found = std::ranges::find(sample.functions, name, &v1::Function::name);
  return found == sample.functions.end() ? 0 : sample.lines[found - sample.functions.begin()];
}

class AnyPythonBuildTest : public EachPythonTest {};
ON_PYTHONS(AnyPythonBuildTest, Pythons(IsReadable));

TEST_P(AnyPythonBuildTest, TheTablesAgreeWithItsHeaders) {
  Process printer({GetParam().path, Built("tools/dev/python_tables.py")});
  ASSERT_EQ(printer.Wait(), 0) << printer.err();
  std::map<std::string, std::string> printed;
  std::istringstream lines(printer.out());
  for (std::string name; lines >> name;) lines >> printed[name];

  const int minor = GetParam().minor;
  const python_layout layout =
      LayoutFor({3, minor, GetParam().free_threaded}).value_or(python_layout{});
  std::map<std::string, std::string> known = {
      {"opcode_caches", std::string(OpcodesFor(minor).caches)},
      {"opcode_roles", std::string(OpcodesFor(minor).roles)}};
  for (const LayoutField& field : LayoutFields()) {
    const int value = layout.*field.member;
    if (value != PYTHON_ABSENT) known[field.name] = std::to_string(value);
  }
  if (minor < 11) known.erase("keys_count");  // Not in their headers.
  EXPECT_EQ(known, printed);
}

TEST_P(AnyPythonBuildTest, PythonAndNativeFramesAreInCallOrder) {
  RunScenario({"--hz", "999"}, {"sort"});
  int spinning = 0;
  int on_its_line = 0;
  for (const RecordedSample& sample : Samples()) {
    if (LineIn(sample, "burn") == 0) continue;
    ++spinning;
    EXPECT_THAT(sample.Path(),
                ContainsRegex("^_start;.*<module>;sort;sort_in_c;.*qsort.*;compare;burn"));
    EXPECT_THAT(sample.Path(), testing::Not(HasSubstr("_PyEval_")));
    EXPECT_EQ(LineIn(sample, "sort_in_c"), LineOf("qsort"));
    if (LineIn(sample, "burn") == LineOf("burn")) ++on_its_line;
    EXPECT_EQ(std::ranges::find(sample.functions, "burn", &v1::Function::name)->file(), Shapes());
  }
  EXPECT_GT(spinning, 50);
  EXPECT_GT(on_its_line, spinning / 4);
}

class PythonStacksTest : public EachPythonTest {
 protected:
  // Each leaf may be reached by its own path alone.
  void ExpectOnlyThesePaths(const std::map<std::string, std::string>& path_of_leaf) {
    int checked = 0;
    int doubtful = 0;
    for (const RecordedSample& sample : Samples()) {
      for (const auto& [leaf, path] : path_of_leaf) {
        if (LineIn(sample, leaf) == 0) continue;
        ++checked;
        if (sample.sample.python_incomplete()) {
          ++doubtful;
        } else {
          EXPECT_EQ(sample.PythonPath(), path);
        }
      }
    }
    EXPECT_GT(checked, 500);
    EXPECT_LT(doubtful, checked / 20);
  }
};
ON_PYTHONS(PythonStacksTest, OneOfEach(Pythons(IsReadable)));

TEST_P(PythonStacksTest, LineTablesAreReadAsPythonReadsThem) {
  Process printer({GetParam().path, "-c", R"(
import argparse, dis
def show(code):
    table = code.co_linetable if hasattr(code, "co_linetable") else code.co_lnotab
    starts = [f"{at // 2} {line}" for at, line in dis.findlinestarts(code) if line]
    print("x" + table.hex(), code.co_firstlineno, len(starts), *starts)
    for constant in code.co_consts:
        if hasattr(constant, "co_consts"): show(constant)
show(compile(open(argparse.__file__).read(), "", "exec")))"});
  ASSERT_EQ(printer.Wait(), 0) << printer.err();
  std::istringstream printed(printer.out());
  int checked = 0;
  std::string hex;
  for (int first_line = 0, count = 0; printed >> hex >> first_line >> count;) {
    const std::string bytes = absl::HexStringToBytes(hex.substr(1));
    const LineTable table(GetParam().minor, std::vector<uint8_t>(bytes.begin(), bytes.end()),
                          first_line);
    for (int unit = 0, line = 0; count-- > 0 && printed >> unit >> line; ++checked) {
      ASSERT_EQ(table.LineAt(unit), line) << "in the code that begins on line " << first_line;
    }
  }
  EXPECT_GT(checked, 1000);
}

using LongPythonStacksTest = PythonStacksTest;
ON_PYTHONS(LongPythonStacksTest, DebianAndExtremes(Pythons(IsReadable)));

TEST_P(LongPythonStacksTest, NoStackIsImpossible) {
  Run({"--hz", "4999"},
      {GetParam().path, Workload("python_load.py"), IsFullRun() ? "3000" : "1000"});
  std::string trunk = "<module>";
  for (int depth = 0; depth <= 30; ++depth) trunk += ";descend";
  ExpectOnlyThesePaths(
      {{"parse_a", trunk + ";path_a;parse_a"}, {"parse_b", trunk + ";path_b;parse_b"}});
  RunScenario({"--hz", "4999"}, {"generators"});
  ExpectOnlyThesePaths({{"yield_a", "<module>;generators;drain_a;yield_a"},
                        {"yield_b", "<module>;generators;drain_b;yield_b"}});
}

// Such a stack would say that the thread has left its loop, and cut a step in two.
TEST_P(PythonStacksTest, AYieldNeverLeavesAThreadWithoutFrames) {
  RunScenario({"--hz", "4999"}, {"generators"});
  std::vector<std::string> paths;
  for (const RecordedSample& sample : Samples()) paths.push_back(sample.Path());
  const auto is_inside = [](const std::string& path) {
    return path.find(";generators") != std::string::npos;
  };
  const auto first = std::ranges::find_if(paths, is_inside);
  const auto last = std::find_if(paths.rbegin(), paths.rend(), is_inside).base();
  ASSERT_LT(first, last);
  std::vector<std::string> outside;
  std::copy_if(first, last, std::back_inserter(outside), std::not_fn(is_inside));
  EXPECT_THAT(outside, testing::Each(testing::HasSubstr("[cut: ")));
}

TEST_P(LongPythonStacksTest, ADeepStackHasItsRootOrAMarker) {
  RunScenario({}, {"deep", "900"});
  EXPECT_GT(Folded("cpu", "<module>;deep;descend"), 0);
  EXPECT_GE(Folded("cpu", "<module>;deep;descend"), Folded("cpu", "descend;burn"));
  EXPECT_GT(RunScenario({}, {"deep", "2000"}).summary().incomplete_python_stack_count(), 0);
  EXPECT_GT(Folded("cpu", "[cut: too many"), 0);
  EXPECT_GE(Folded("cpu", "[cut: too many"), Folded("cpu", "descend;burn"));
}

TEST_P(PythonStacksTest, CodeAtAReusedAddressNeverHasTheFormerName) {
  RunScenario({"--hz", "499"}, {"made_and_freed"});
  std::map<std::string, int> samples;
  for (const RecordedSample& sample : Samples()) {
    if (sample.sample.state() != v1::THREAD_STATE_RUNNING) continue;
    for (const v1::Function& function : sample.functions) {
      if (function.name() == "f") ++samples[function.file()];
      if (function.name().starts_with("renamed")) ++samples[function.name()];
    }
  }
  // On a busy host, one may be freed before its name is read.
  EXPECT_GE(samples.size(), 9U) << testing::PrintToString(samples);
  // Each runs for 30 samples.
  for (const auto& [name, count] : samples) EXPECT_LT(count, 55) << name;
}

TEST_P(PythonStacksTest, EachThreadHasItsOwnFrames) {
  const v1::Report report = RunScenario({"--hz", "499"}, {"spin_both"});
  std::map<std::string, std::map<int32_t, int>> threads;
  for (const RecordedSample& sample : Samples()) {
    if (GetParam().free_threaded) {
      EXPECT_FALSE(sample.sample.wait().for_gil());
    }
    if (LineIn(sample, "burn") != LineOf("burn")) continue;
    const std::string path = sample.PythonPath();
    ++threads[path.substr(path.find("Thread.run;"))][sample.sample.tid()];
  }
  EXPECT_THAT(threads, testing::ElementsAre(
                           testing::Pair("Thread.run;spin_left;burn", testing::SizeIs(1)),
                           testing::Pair("Thread.run;spin_right;burn", testing::SizeIs(1))));
}

TEST_P(PythonStacksTest, AThreadBlockedBeforeTheAttachHasItsFrames) {
  Process target({GetParam().path, Shapes(), "spin_until_told"});
  ASSERT_TRUE(target.Says("ready"));
  Process attach({Cli(), "attach", target.id(), "--duration", "300ms", "-o", Recording()});
  ASSERT_EQ(attach.Wait(), 0) << attach.err();
  int64_t waited_ns = 0;
  for (const RecordedSample& sample : Samples()) {
    if (LineIn(sample, "wait_for_input") == LineOf("input"))
      waited_ns += sample.sample.blocked_ns();
  }
  EXPECT_GT(waited_ns, 250'000'000);
  EXPECT_GT(Folded("cpu", "<module>;spin_until_told;plain;burn"), 0);
}

class OtherVersionTest : public EachPythonTest {};
ON_PYTHONS(OtherVersionTest,
           OneOfEach(Pythons([](const Python& python) { return !IsReadable(python); })));

TEST_P(OtherVersionTest, IsRefusedByNameAndHasNativeStacks) {
  const v1::Report report =
      Run({"--step", "a.py:f"}, {GetParam().path, "-c", "sum(range(10**7))"}, 1);
  const std::string name = "Python 3." + std::to_string(GetParam().minor);
  EXPECT_THAT(report.notices(), Contains(HasSubstr(name)));
  EXPECT_THAT(report.end().error(), HasSubstr(name));
  EXPECT_GT(Folded("cpu", "_PyEval_EvalFrameDefault"), 0);
}

class PythonHostsTest : public PythonLiveTest {
 protected:
  std::string Shell(const std::string& script) {
    Process shell({"sh", "-ec", script});
    EXPECT_EQ(shell.Wait(), 0) << shell.err();
    return shell.out();
  }
  std::string BuildHost(const std::string& libraries) {
    Shell("gcc -O1 -I/usr/include/python3.11 " + Workload("embedding_host.c") + " -o " +
          Path("host") + " " + libraries);
    return Path("host");
  }
};

TEST_F(PythonHostsTest, AVersionFromTheFutureIsRefusedByName) {
  std::string program = ReadFile(kDebianPython).value_or("");
  const std::string hex =
      Shell(std::string(kDebianPython) + " -c 'import sys; print(sys.hexversion)'");
  const uint64_t address = std::stoull(
      Shell(std::string("nm -D ") + kDebianPython + " | grep -w Py_Version"), nullptr, 16);
  // Debian's is not position-independent, and its read-only data lies this far above its offset.
  const uint64_t offset = address - 0x400000;
  ASSERT_EQ(program.at(offset + 2), std::stoi(hex) >> 16 & 0xff);
  program[offset + 2] = 77;
  std::ofstream(Path("future")) << program;
  Shell("chmod +x " + Path("future"));
  const v1::Report report = Run({}, {Path("future"), "-c", "sum(range(10**7))"});
  EXPECT_THAT(report.notices(), Contains(HasSubstr("Python 3.77")));
  EXPECT_GT(Folded("cpu", "_PyEval_EvalFrameDefault"), 0);
}

TEST_F(PythonHostsTest, EmbeddedAsALibraryOrLinkedIn) {
  std::ofstream(Path("job.py")) << "import host, time\n"
                                   "def inner():\n  sum(range(10**7))\n"
                                   "def outer():\n  host.call_back(inner)\n"
                                   "time.sleep(0.3)\nouter()\n";
  for (const char* libraries : {"-lpython3.11", "-no-pie -l:libpython3.11.a -lexpat -lz -lm"}) {
    const v1::Report report = Run({"--step", "outer"}, {BuildHost(libraries), Path("job.py")});
    std::vector<std::string> stacks;
    Folded("cpu", "inner", &stacks);
    EXPECT_THAT(stacks, Contains(ContainsRegex(";main;<module>;outer;CallBack;inner")))
        << libraries;
    ASSERT_EQ(report.steps_size(), 1);
    EXPECT_EQ(report.steps(0).boundary(), v1::BOUNDARY_EXACT);
  }
}

TEST_F(PythonHostsTest, ADeletedLibpythonKeepsItsFrames) {
  Shell("cp -L /usr/lib/x86_64-linux-gnu/libpython3.11.so.1.0 " + Path(""));
  std::ofstream(Path("job.py")) << "def spin():\n  print('ready', flush=True)\n"
                                   "  while True: sum(range(100))\nspin()\n";
  const Process target({BuildHost("-lpython3.11 -Wl,-rpath," + Path("")), Path("job.py")});
  ASSERT_TRUE(target.Says("ready"));
  std::filesystem::remove(Path("libpython3.11.so.1.0"));
  Shell(Cli() + " attach " + target.id() + " --duration 300ms -o " + Recording());
  EXPECT_GT(Folded("cpu", "<module>;spin"), 0);
}

TEST_F(PythonHostsTest, AVirtualEnvironmentWithItsOwnCopy) {
  Shell(std::string(kDebianPython) + " -m venv --without-pip --copies " + Path("venv"));
  ExpectStepsMatchCalls(
      Run({"--step", "plain"}, {Path("venv/bin/python"), Shapes(), "calls", "plain"}), "plain");
}

TEST_F(PythonHostsTest, InAContainerFromOutside) {
  // Its interpreter, its script and its perf map are in a /tmp of its own, and it is process 1.
  const std::string inside = "mount -t tmpfs none " + Path("") + "; cp -L " + kDebianPython + " " +
                             Shapes() + " " + Path("") + "; mount --bind " + Path("") +
                             " /tmp; exec /tmp/python3 /tmp/python_shapes.py ";
  const Words contain = {"unshare", "--pid", "--fork", "--kill-child", "--mount", "sh", "-ec"};
  Process target(contain + Words{inside + "spin_until_told"});
  ASSERT_TRUE(target.Says("ready")) << target.err();
  Shell(Cli() + " attach " + target.id() + " --step plain --duration 500ms -o " + Recording());
  const v1::Report report = ReportOf(Recording());
  const v1::Step& step = report.steps().at(5);
  EXPECT_EQ(step.boundary(), v1::BOUNDARY_EXACT);
  EXPECT_EQ(std::ranges::find(report.threads(), step.tid(), &v1::Thread::tid)->inner_tid(), 1);
  EXPECT_GT(Folded("wall", "Thread.run;wait_for_input"), 0);

  Run({"--hz", "499"}, contain + Words{inside + "generated 'jitted <kernel>'"});
  EXPECT_GT(Folded("cpu", ";jitted <kernel>"), 300'000'000);
}

TEST_F(PythonHostsTest, GeneratedCodeWithoutAFramePointerReachesItsRoot) {
  Run({"--hz", "499"}, {kDebianPython, Shapes(), "generated"});
  int found = 0;
  for (const RecordedSample& sample : Samples()) {
    if (LineIn(sample, "generated") == 0 || sample.Path().find("[generated") == std::string::npos)
      continue;
    ++found;
    EXPECT_THAT(sample.Path(), ContainsRegex("^_start;.*;generated;.*;ffi_call;.*generated code"));
    EXPECT_TRUE(sample.sample.searched_for_caller());
  }
  EXPECT_GT(found, 100);
}

TEST_F(PythonHostsTest, TheInterpretersFramesAreShownOnRequest) {
  Run({"--interpreter-frames"}, {kDebianPython, Shapes(), "sort"});
  EXPECT_GT(Folded("cpu", "_PyEval_EvalFrameDefault;compare;burn"), 0);
}

TEST_F(PythonHostsTest, TheLineThatBlocksAnEventLoopIsNamed) {
  Run({}, {kDebianPython, Shapes(), "event_loop"});
  EXPECT_THAT(errors_, HasSubstr(PlaceOf("blocker")));
}

TEST_F(PythonHostsTest, WaitsHaveTheirFramesOnKernelsWithoutSchedExit) {
  options_.environment = {"STEPSCOPE_WITHOUT=sched_exit"};
  // On one CPU, each handover of the GIL has several short waits around the long one.
  const v1::Report report =
      Run({"--step", "contended", "--hz", "499"},
          {"taskset", "-c", std::to_string(sched_getcpu()), kDebianPython, Shapes(), "gil"});
  EXPECT_GT(Folded("wall", "steps;settle"), 250'000'000);
  const v1::SeriesSummary& totals = report.summary().series(0);
  EXPECT_GT(totals.gil_wait_ns(), totals.blocked_ns() / 2);
}

}  // namespace
}  // namespace stepscope
