#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "base/bounded_queue.h"
#include "base/flags.h"
#include "base/text.h"

namespace stepscope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Text, BadBytesAndControlsAreEscaped) {
  EXPECT_EQ(Printable("a\x1b[2J\n\xff\xc2\x9b é"), "a\\x1b[2J\\x0a\\xff\\xc2\\x9b é");
  EXPECT_EQ(ValidUtf8("\xed\xa0\x80\n", 99), "\\xed\\xa0\\x80\n");
}

TEST(Text, ACutNeverSplitsACharacter) {
  EXPECT_EQ(ValidUtf8("ééééé", 8), "éé...");
  EXPECT_EQ(ValidUtf8("éééé", 8), "éééé");
}

TEST(Text, Durations) {
  EXPECT_EQ(ParseDuration("500ms"), 500'000'000);
  EXPECT_EQ(ParseDuration("1m30s"), 90'000'000'000);
  EXPECT_EQ(ParseDuration("1.5d"), ParseDuration("36h"));
  EXPECT_EQ(ParseBytes("1.5 GB"), 1'500'000'000);
  EXPECT_EQ(ParseBytes("64MiB"), 64 << 20);
  EXPECT_FALSE(ParseBytes("250"));
  for (const char* bad : {"10", "-1s", "inf", "ten", "1h1d", ""})
    EXPECT_FALSE(ParseDuration(bad)) << bad;
  EXPECT_EQ(FormatDuration(26'210'000), "26.2 ms");
  EXPECT_EQ(FormatDuration(999'900), "1.00 ms");
  EXPECT_EQ(FormatCount(1234567), "1,234,567");
}

TEST(Text, NearNamesPreferMisspellings) {
  NearNames near("trainstep");
  for (const char* name : {"main", "run_one_trainstep_now", "train_step", "train_step"})
    near.Offer(name);
  EXPECT_THAT(near.Best(), ElementsAre("train_step"));
  EXPECT_EQ(NearNames("x").Suggestion("look it up"), "look it up");
}

class FlagsTest : public testing::Test {
 protected:
  FlagsTest() {
    flags_.AddInteger("--hz N", "", 1, 100, [this](int64_t hz) { hz_ = hz; });
    flags_.AddString("-o, --output FILE", "", &output_);
  }
  auto Parse(const std::vector<std::string>& words) { return flags_.Parse(words); }
  std::string Error(const std::vector<std::string>& words) {
    return std::string(Parse(words).status().message());
  }

  FlagSet flags_{"run", /*command_follows=*/true};
  int64_t hz_ = 0;
  std::string output_;
};

TEST_F(FlagsTest, TheCommandKeepsItsOwnOptions) {
  EXPECT_THAT(Parse({"--hz=9", "-o", "f", "ls", "--hz", "-o"})->words,
              ElementsAre("ls", "--hz", "-o"));
  EXPECT_EQ(hz_, 9);
  EXPECT_EQ(output_, "f");
}

TEST_F(FlagsTest, ErrorsNameTheRemedy) {
  EXPECT_THAT(Error({"--hz", "101"}), HasSubstr("from 1 to 100"));
  EXPECT_THAT(Error({"--outptu", "f"}), HasSubstr("did you mean --output?"));
  EXPECT_THAT(Error({"-o", "--", "ls"}), HasSubstr("-o needs a value"));
}

TEST(HostPort, Forms) {
  EXPECT_EQ(ParseHostPort("[::1]:80").value_or(HostPort()).host, "::1");
  for (const char* bad : {"host", ":80", "a:99999", "http://a:1"})
    EXPECT_FALSE(ParseHostPort(bad)) << bad;
}

TEST(BoundedQueue, DeliversAllInOrderThroughASmallQueue) {
  BoundedQueue<int> queue(2);
  const std::jthread producer([&] {
    for (int i = 0; i < 1000; ++i) queue.Push(i);
    queue.Close();
  });
  int expected = 0;
  while (const std::optional<int> value = queue.Pop()) EXPECT_EQ(*value, expected++);
  EXPECT_EQ(expected, 1000);
}

}  // namespace
}  // namespace stepscope
