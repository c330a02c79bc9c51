#include "steps/named/named_steps.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "steps/named/mark.h"

namespace stepscope {
namespace {

using Kind = StepMark::Kind;

std::string Field(char tag, const std::string& name, const std::string& value) {
  return std::string{tag, static_cast<char>(name.size()), static_cast<char>(value.size()),
                     static_cast<char>(value.size() >> 8)} +
         name + value;
}

std::string Counter(const std::string& name, uint64_t count) {
  return Field('c', name, std::string(reinterpret_cast<const char*>(&count), sizeof count));
}

std::string Head(char kind, char token, char flags = 0) {
  return std::string{kind, flags, 0, 0, 0, 0, 0, 0, token, 0, 0, 0, 0, 0, 0, 0};
}

class NamedStepsTest : public testing::Test {
 protected:
  void Send(const std::string& bytes, int32_t tid = 1) {
    source_->OnMark(process_, {.tid = tid, .time_ns = now_ns_ += 1'000'000},
                    {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
  }
  template <typename Wanted>
  std::vector<Wanted> All() {
    std::ranges::move(output_.TakePlain(), std::back_inserter(events_));
    std::vector<Wanted> all;
    for (const Event& event : events_) {
      if (const auto* one = std::get_if<Wanted>(&event)) all.push_back(*one);
    }
    return all;
  }

  SeriesNames series_;
  RawEvents output_;
  std::unique_ptr<BoundarySource> source_ = MakeNamedSteps(&series_, &output_);
  TargetProcess process_{.pid = 1};
  uint64_t now_ns_ = 0;
  std::vector<Event> events_;
};

TEST_F(NamedStepsTest, GathersLabelsUntilTheEnd) {
  Send(Head('B', 1) + Field('n', "", "save\n\xff") + Field('t', "path", "old") +
       Field('?', "new", "field"));
  Send(Head('L', 1) + Counter("bytes", UINT64_MAX - 1) + Counter("bytes", 5) +
       Field('t', "path", "new"));
  Send(Head('E', 1, 1) + Field('x', "OSError", "full"), /*tid=*/2);
  EXPECT_EQ(All<SeriesFound>().at(0).name, "save\\x0a\\xff");
  const StepMark end = All<StepMark>().at(1);
  EXPECT_EQ(end.thread.tid, 1);
  EXPECT_TRUE(end.time_only);
  EXPECT_EQ(end.failure, "exception OSError");
  EXPECT_EQ(end.labels->exception_message, "full");
  EXPECT_EQ(end.labels->attributes,
            (std::vector<StepLabels::Attribute>{{"path", "new"}, {"bytes", UINT64_MAX}}));
}

TEST_F(NamedStepsTest, AnEndWithoutABeginningCountsOnlyIfNoneWasSent) {
  Send(Head('E', 1) + Field('n', "", "forked"));
  EXPECT_TRUE(All<StepMark>().empty());
  Send(Head('E', 1, 4) + Field('n', "", "long"));
  EXPECT_TRUE(All<StepMark>().at(0).began_before_attach);
  EXPECT_EQ(All<StepMark>().at(0).kind, Kind::kPast);
}

TEST_F(NamedStepsTest, KeepsClearOfOtherSeriesNames) {
  series_.Add({"window"});
  Send(Head('B', 1) + Field('n', "", "window"));
  Send(Head('B', 2));
  EXPECT_EQ(series_.all().at(1).name, "window (named)");
  EXPECT_EQ(series_.all().at(2).name, "unnamed");
}

TEST_F(NamedStepsTest, TakesAnyBytes) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 20'000; ++round) {
    std::string bytes =
        Head("BLEPX?"[random() % 6], static_cast<char>(random() % 9), static_cast<char>(random()));
    for (uint64_t fields = random() % 4; fields > 0; --fields) {
      bytes +=
          Field("ntifbcxwu"[random() % 9], std::string(random() % 200, static_cast<char>(random())),
                std::string(random() % 12, static_cast<char>(random())));
    }
    Send(bytes.substr(0, random() % 8 == 0 ? random() % bytes.size() : bytes.size()));
  }
  EXPECT_EQ(series_.all().size(), kMaxSeries);
  for (const StepMark& mark : All<StepMark>()) {
    ASSERT_LT(mark.series, kMaxSeries);
    ASSERT_GE(mark.past_wall_ns, 0);
    ASSERT_LE(mark.labels == nullptr ? 0 : mark.labels->attributes.size(),
              StepLabels::kMaxAttributes);
  }
}

}  // namespace
}  // namespace stepscope
