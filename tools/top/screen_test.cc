#include "tools/top/screen.h"

#include "base/text.h"
#include "gmock/gmock.h"
#include "tests/support/protos.h"
#include "tools/top/plain_lines.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

v1::Progress BusyRun() {
  auto progress = FromText<v1::Progress>(R"pb(
    run { pid: 7 command: "python3" command: "\033[2Jtrain.py" }
    summary { series { name: "train.py:3" kind: KIND_LOOP step_count: 2 wall_ns: 50 } }
    live {
      window_ns: 1000
      functions { name: "load" self_wall_ns: 600 wall_ns: 600 }
      functions { name: "compute" self_wall_ns: 300 wall_ns: 300 self_cpu_ns: 300 cpu_ns: 300 }
      threads { tid: 7 name: "main" }
      thread_count: 1
      steps { index: 0 job_index: 41 wall_ns: 10 status: STATUS_OK }
      steps { index: 1 job_index: 42 wall_ns: 40 status: STATUS_OK }
      findings { id: "a" }
    })pb");
  for (int i = 0; i < 100; ++i)
    progress.mutable_live()->mutable_findings(0)->mutable_text()->append("slow ");
  return progress;
}

std::string ScreenText(ScreenSize size, FunctionOrder order) {
  std::string text;
  for (const ScreenLine& line : LayOutScreen(BusyRun(), size, order)) text += line.text + "\n";
  return text;
}

TEST(ScreenTest, FitsAnySize) {
  for (const size_t rows : {0, 1, 3, 5, 10, 24, 70}) {
    for (const size_t columns : {0, 5, 40, 80, 200}) {
      const std::vector<ScreenLine> lines =
          LayOutScreen(BusyRun(), {columns, rows}, FunctionOrder::kByWall);
      EXPECT_EQ(lines.size(), rows);
      for (const ScreenLine& line : lines) {
        if (columns >= 80) EXPECT_LE(CharacterCount(line.text), columns) << line.text;
      }
    }
  }
}

TEST(ScreenTest, SortsFunctionsAndKeepsControlCharactersOut) {
  const std::string by_wall = ScreenText({}, FunctionOrder::kByWall);
  EXPECT_LT(by_wall.find("load"), by_wall.find("compute"));
  EXPECT_THAT(by_wall, AllOf(HasSubstr("step 42"), Not(HasSubstr("\033"))));
  EXPECT_THAT(ScreenText({}, FunctionOrder::kByCpu),
              AllOf(HasSubstr("compute"), Not(HasSubstr("load"))));
}

TEST(PlainLinesTest, SaysEachStepAndFindingOnce) {
  PlainLines lines;
  v1::Progress progress = BusyRun();
  EXPECT_THAT(lines.News(progress),
              AllOf(HasSubstr("step 41"), HasSubstr("finding: slow"), HasSubstr("wall: load 60%")));
  EXPECT_EQ(lines.News(progress), "");
  progress.mutable_live()->add_steps()->set_index(2);
  EXPECT_THAT(lines.News(progress), AllOf(HasSubstr("step 2"), Not(HasSubstr("step 42"))));
}

}  // namespace
}  // namespace stepscope
