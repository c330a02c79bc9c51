#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "gmock/gmock.h"
#include "tests/live/findings_test.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// A Python, and the event loop that it runs.
struct EventLoop {
  Python python;
  std::string name;
  std::string label;
};

void PrintTo(const EventLoop& loop, std::ostream* out) { *out << loop.label; }

bool CanImport(const Python& python, const std::string& module) {
  return Process({python.path, "-c", "import " + module}).Wait() == 0;
}

// uvloop and gevent are installed for the oldest version and the newest.
std::vector<EventLoop> EventLoops(const std::string& name) {
  std::vector<Python> pythons = Pythons(HasGil);
  if (name != "asyncio") {
    std::erase_if(pythons, [&](const Python& python) {
      return (python.minor != 9 && python.minor != 14) || !CanImport(python, name);
    });
  }
  std::vector<EventLoop> loops;
  for (const Python& python : OneOfEach(pythons))
    loops.push_back({python, name, absl::StrCat(name, python.label)});
  return loops;
}

std::vector<EventLoop> TaskLoops() {
  std::vector<EventLoop> loops = EventLoops("asyncio");
  std::ranges::copy(EventLoops("uvloop"), std::back_inserter(loops));
  return loops;
}

int64_t TimeFor(const v1::Step& step, v1::Reason reason) {
  const auto found = std::ranges::find(step.reasons(), reason, &v1::ReasonTime::reason);
  return found == step.reasons().end() ? 0 : found->wall_ns();
}

class TracksTest : public FindingsTest {
 protected:
  TracksTest() {
    options_.environment = {"PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH=" + Built("sdk/python")};
  }

  // Each step must cover its body, and if it is a call, lie between the readings around that.
  void ExpectStepsMatchSpans(std::vector<v1::Step> steps, v1::TrackKind kind, bool are_calls) {
    const std::vector<int64_t> times = Said("span");
    std::map<int64_t, std::array<int64_t, 3>> spans;
    for (size_t i = 0; i + 3 < times.size(); i += 4)
      spans[times[i]] = {times[i + 1], times[i + 2], times[i + 3]};
    ASSERT_EQ(steps.size(), spans.size()) << errors_;
    std::ranges::sort(steps, {}, &v1::Step::start_unix_ns);
    std::map<uint64_t, int64_t> ends;
    auto step = steps.begin();
    for (const auto& [before, span] : spans) {
      const auto [start, end, after] = span;
      const int64_t error = step->boundary_error_ns() + 20 * kMicrosecond;
      const int64_t step_end = step->start_unix_ns() + step->wall_ns();
      SCOPED_TRACE(step->ShortDebugString().substr(0, 300));
      EXPECT_EQ(step->status(), v1::STATUS_OK);
      EXPECT_EQ(step->track_kind(), kind);
      EXPECT_LE(step->start_unix_ns(), start + error);
      EXPECT_GE(step_end, end - error);
      if (are_calls) {
        EXPECT_GE(step->start_unix_ns(), before - error);
        EXPECT_LE(step_end, after + error);
      }
      EXPECT_GE(step->start_unix_ns(), std::exchange(ends[step->track_id()], step_end));
      // A sleep's timer runs while its task still waits for a CPU to suspend on.
      EXPECT_GT(TimeFor(*step, v1::REASON_AWAIT) + step->run_queue_ns(), 20 * kMillisecond);
      ++step;
    }
  }

  // Three overlap, and each is labelled with the CPU time that it burns.
  void ExpectNamedStepsKeepTheirCpu(const Words& command) {
    const std::vector<v1::Step> steps = StepsNamed(Run({}, command), "request");
    ASSERT_EQ(steps.size(), 3) << errors_;
    for (const v1::Step& step : steps) {
      const double burnt_ns = step.attributes(0).number() * kSecond;
      EXPECT_GE(step.cpu_ns(), 0.9 * burnt_ns);
      // The least that it could take from another is 10 ms.
      EXPECT_LT(step.cpu_ns(), 1.05 * burnt_ns + 8 * kMillisecond);
      EXPECT_NE(step.track_kind(), v1::TRACK_KIND_THREAD);
      EXPECT_FALSE(step.has_parent());
    }
  }

  // Attaches to a job whose tasks wait for good.
  v1::WaitingTasks WaitingIn(const Words& command) {
    const Process job(command, options_);
    EXPECT_TRUE(job.Says("waiting")) << job.err();
    Tool({Cli(), "attach", job.id(), "--duration", "2s", "-o", Recording()});
    const v1::Report report = ReportOf(Recording());
    return report.waiting_tasks().empty() ? v1::WaitingTasks() : report.waiting_tasks(0);
  }

  static std::map<std::string, uint32_t> CountsByChain(const v1::WaitingTasks& tasks) {
    std::map<std::string, uint32_t> counts;
    for (const v1::WaitingTasks::Group& group : tasks.groups()) {
      counts[absl::StrJoin(group.chain(), ";", [](std::string* out, const v1::Place& place) {
        *out += place.function();
      })] = group.task_count();
    }
    return counts;
  }
};

class EachLoopTest : public TracksTest, public testing::WithParamInterface<EventLoop> {
 protected:
  static Words Tasks(const std::string& scenario) {
    return {GetParam().python.path, Workload("tasks.py"), GetParam().name, scenario};
  }
};
INSTANTIATE_TEST_SUITE_P(On, EachLoopTest, testing::ValuesIn(TaskLoops()),
                         testing::PrintToStringParamName());

TEST_P(EachLoopTest, WithNoFlagsEachTasksPassesAreStepsAndTheSlowAwaitIsNamed) {
  const v1::Report report = Run({}, Tasks("workers"));
  EXPECT_EQ(report.summary().main_series(),
            absl::StrCat("tasks.py:", LineOf("items", Workload("tasks.py"))));
  ExpectStepsMatchSpans(MainSteps(report), v1::TRACK_KIND_TASK, /*are_calls=*/false);
  const v1::Finding slow = Found(report, v1::Finding::KIND_SLOW_STEPS);
  EXPECT_THAT(slow.text(), HasSubstr("awaiting in ask_replica"));
  EXPECT_EQ(slow.period(), 20);
}

TEST_P(EachLoopTest, ACoroutinesCallsAreExactSteps) {
  const std::vector<v1::Step> steps = MainSteps(Run({"--step", "serve_item"}, Tasks("workers")));
  ExpectStepsMatchSpans(steps, v1::TRACK_KIND_TASK, /*are_calls=*/true);
  EXPECT_EQ(std::ranges::count(steps, v1::BOUNDARY_EXACT, &v1::Step::boundary), 160);
  if (!IsFullRun()) return;
  // At this rate a sample often falls inside a switch, which takes about a microsecond.
  ExpectStepsMatchSpans(MainSteps(Run({"--step", "serve_item", "--hz", "9999"}, Tasks("workers"))),
                        v1::TRACK_KIND_TASK, /*are_calls=*/true);
}

TEST_P(EachLoopTest, StepsEndWhenTheirTasksRaiseOrAreCancelledAndNotWhenTheyYield) {
  const std::vector<v1::Step> steps = MainSteps(Run({"--step", "attempt"}, Tasks("mishaps")));
  ASSERT_EQ(steps.size(), 12) << errors_;
  for (size_t i = 0; i < steps.size(); ++i) {
    const int64_t error = steps[i].boundary_error_ns();
    EXPECT_EQ(steps[i].status(), i % 4 == 1 || i % 4 == 2 ? v1::STATUS_FAILED : v1::STATUS_OK) << i;
    EXPECT_GE(steps[i].wall_ns() + error, (i % 4 == 1 ? 95 : 18) * kMillisecond) << i;
    if (i == 0) continue;
    EXPECT_LE(
        steps[i - 1].start_unix_ns() + steps[i - 1].wall_ns() - steps[i - 1].boundary_error_ns(),
        steps[i].start_unix_ns());
  }
}

TEST_P(EachLoopTest, ATaskThatAwaitsAnEventWhichNobodySetsHasItsWholeChain) {
  const auto counts = CountsByChain(WaitingIn(Tasks("stuck")));
  ASSERT_EQ(counts.size(), 1);
  EXPECT_THAT(counts.begin()->first,
              AllOf(HasSubstr("stuck;load_all;load_in_group;"),
                    testing::EndsWith(";load_shard;await_signal;Event.wait")));
}

Words DebianTasks(const std::string& scenario) {
  return {kDebianPython, Workload("tasks.py"), "asyncio", scenario};
}

TEST_F(TracksTest, ALoopThatIsNamedCountsForEachTask) {
  const std::string place = absl::StrCat("tasks.py:", LineOf("items", Workload("tasks.py")));
  ExpectStepsMatchSpans(MainSteps(Run({"--loop", place}, DebianTasks("workers"))),
                        v1::TRACK_KIND_TASK, /*are_calls=*/false);
}

TEST_F(TracksTest, ACallThatRaisesAtOnceIsNotTakenForTheNext) {
  const std::vector<v1::Step> steps =
      MainSteps(Run({"--step", "validate"}, DebianTasks("refusals")));
  ASSERT_EQ(steps.size(), 30) << errors_;
  for (size_t i = 0; i < steps.size(); ++i)
    EXPECT_EQ(steps[i].status(), i % 3 == 0 ? v1::STATUS_FAILED : v1::STATUS_OK) << i;
}

TEST_F(TracksTest, TheTaskThatBlocksTheLoopIsBlamed) {
  const v1::Report report = Run({"--step", "tick"}, DebianTasks("blocked"));
  EXPECT_THAT(Found(report, v1::Finding::KIND_SLOW_STEPS).text(),
              AllOf(HasSubstr("behind another task"), HasSubstr("rebuild_index")));
  int delayed = 0;
  for (const v1::Step& step : MainSteps(report)) {
    EXPECT_LT(step.cpu_ns(), 50 * kMillisecond);
    delayed += TimeFor(step, v1::REASON_BEHIND_TASK) > 120 * kMillisecond ? 1 : 0;
  }
  EXPECT_GE(delayed, 4);
}

TEST_F(TracksTest, TasksThatAreStartedForEachPieceOfWorkAreSteps) {
  const v1::Report report = Run({}, DebianTasks("crawl"));
  EXPECT_EQ(StepsNamed(report, "download").size(), 60) << errors_;
}

TEST_F(TracksTest, StepsThatAreTooManyToTimeAreAStatedSampleWithGapsForTheRest) {
  const v1::Report report = Run({"--step", "hurry"}, DebianTasks("busy"));
  const auto notice = std::ranges::find(report.typed_notices(),
                                        v1::Notice::CODE_STEPS_TIMED_IN_TURNS, &v1::Notice::code);
  ASSERT_NE(notice, report.typed_notices().end()) << errors_;
  const std::vector<int64_t> calls = Said("called");
  const auto timed = std::ranges::count_if(calls, [&](int64_t time_ns) {
    return std::ranges::none_of(report.gaps(), [&](const v1::Gap& gap) {
      return gap.start_unix_ns() <= time_ns && time_ns < gap.end_unix_ns();
    });
  });
  EXPECT_LT(timed, calls.size() / 2);
  // A call may lie across either end of a gap.
  EXPECT_NEAR(MainSteps(report).size(), timed, 2 * report.gaps_size());
}

TEST_F(TracksTest, ThePerfettoExportHasEachTasksAwaits) {
  Run({}, DebianTasks("workers"));
  Tool({Cli(), "export", Recording(), "--format", "perfetto", "-o", Path("trace")});
  const std::string trace = ReadFile(Path("trace")).value_or("");
  size_t count = 0;
  for (size_t at = 0; (at = trace.find("await in ask_replica", at + 1)) != std::string::npos;)
    ++count;
  EXPECT_EQ(count, 8);
}

TEST_F(TracksTest, NamedStepsOfTasksShareNoCpuTime) {
  ExpectNamedStepsKeepTheirCpu(DebianTasks("named"));
}

TEST_F(TracksTest, OneStuckTaskIsFoundAmongTenThousand) {
  EXPECT_THAT(CountsByChain(WaitingIn(DebianTasks("stuck") + Words{"10000"})),
              testing::UnorderedElementsAre(testing::Pair("doze;sleep", 10'000),
                                            testing::Pair(HasSubstr("await_signal"), 1)));
}

TEST_F(TracksTest, EachFiberHasItsOwnCalls) {
  Tool({"gcc", "-O2", Workload("fibers.c"), "-o", Path("fibers")});
  const v1::Report report = Run({"--step", "step"}, {Path("fibers")});
  const std::vector<v1::Step> steps = MainSteps(report);
  ASSERT_EQ(steps.size(), 100);
  EXPECT_EQ(std::ranges::count(steps, v1::STATUS_OK, &v1::Step::status), 98);
  EXPECT_EQ(std::ranges::count(steps, v1::STATUS_UNFINISHED, &v1::Step::status), 2);
  std::set<uint64_t> tracks;
  int64_t running_ns = 0;
  for (const v1::Step& step : steps) {
    EXPECT_EQ(step.track_kind(), v1::TRACK_KIND_FIBER);
    tracks.insert(step.track_id());
    running_ns += step.wall_ns() - TimeFor(step, v1::REASON_AWAIT);
  }
  EXPECT_EQ(tracks.size(), 2);
  EXPECT_LE(running_ns,
            steps.back().start_unix_ns() + steps.back().wall_ns() - steps[0].start_unix_ns());
}

class GreenletsTest : public TracksTest, public testing::WithParamInterface<EventLoop> {
 protected:
  static Words Greenlets(const std::string& scenario) {
    return {GetParam().python.path, Workload("greenlets.py"), scenario};
  }
};
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(GreenletsTest);
INSTANTIATE_TEST_SUITE_P(On, GreenletsTest, testing::ValuesIn(EventLoops("gevent")),
                         testing::PrintToStringParamName());

TEST_P(GreenletsTest, EachCallIsOneStepWithItsWaits) {
  ExpectStepsMatchSpans(MainSteps(Run({"--step", "run_job"}, Greenlets("workers"))),
                        v1::TRACK_KIND_GREENLET, /*are_calls=*/true);
}

TEST_P(GreenletsTest, WithNoFlagsEachGreenletsPassesAreSteps) {
  ExpectStepsMatchSpans(MainSteps(Run({}, Greenlets("workers"))), v1::TRACK_KIND_GREENLET,
                        /*are_calls=*/false);
}

TEST_P(GreenletsTest, NamedStepsShareNoCpuTime) {
  ExpectNamedStepsKeepTheirCpu(Greenlets("named"));
}

}  // namespace
}  // namespace stepscope
