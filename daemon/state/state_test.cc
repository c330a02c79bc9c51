#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "daemon/state/state_dir.h"
#include "exporter/recording.h"
#include "proto/batch.h"
#include "tests/support/protos.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

class StateTest : public testing::Test {
 protected:
  ~StateTest() override { fs::remove_all(path_); }

  std::unique_ptr<BatchSink> Keep(const Rights& owner, const std::string& id,
                                  int64_t max_bytes = 1 << 20) {
    std::unique_ptr<BatchSink> sink = *state_.kept.Write(owner, id, max_bytes);
    EXPECT_TRUE(sink->Write(OneStepBatch(0, id)).ok());
    return sink;
  }

  const std::string path_ = testing::TempDir() + "/state" + std::to_string(getpid());
  const StateDir state_ = *StateDir::Claim(path_);
  const Rights user_{.everything = false, .uid = 1000};
};

TEST_F(StateTest, ASavedRunKnowsItsNextBatchAndStep) {
  v1::SavedAttachment saved;
  *saved.mutable_run() = OneStepBatch(0).run();
  const std::unique_ptr<BatchSink> tracker = state_.saved.Track(saved);
  for (const uint64_t sequence : {0, 1, 2})
    ASSERT_TRUE(tracker->Write(OneStepBatch(sequence)).ok());
  ASSERT_EQ(state_.saved.Load().size(), 1);
  saved = *state_.saved.Load()[0];
  EXPECT_EQ(saved.position().next_indexes(0), 3);
  const v1::Batch last = LastBatchOf(saved, v1::RunEnd::REASON_TARGET_EXITED, "", 5);
  EXPECT_EQ(last.sequence(), 3);
  EXPECT_TRUE(ValidateBatch(last).ok());
  ASSERT_TRUE(tracker->Write(last).ok());
  EXPECT_THAT(state_.saved.Load(), testing::IsEmpty());
}

TEST_F(StateTest, ADamagedFileGoesAndANewerOneStays) {
  std::ofstream(path_ + "/attachments/damaged") << "\xff\xff";
  std::ofstream(path_ + "/attachments/newer")
      << FromText<v1::SavedAttachment>("format_version: 2").SerializeAsString();
  EXPECT_EQ(state_.saved.Load().size(), 2);
  EXPECT_TRUE(absl::IsUnimplemented(state_.saved.Load().at(0).status()));
  EXPECT_FALSE(fs::exists(path_ + "/attachments/damaged"));
}

TEST_F(StateTest, AUserGetsOnlyTheirOwnRecordings) {
  Keep(user_, "mine");
  Keep(Rights(), "roots");
  const Rights contained_root{.everything = false, .uid = 0};
  EXPECT_TRUE(state_.kept.Open(user_, "mine").ok());
  for (const char* id : {"roots", "../root/roots"}) {
    EXPECT_FALSE(state_.kept.Open(user_, id).ok() || state_.kept.Open(contained_root, id).ok());
  }
  EXPECT_EQ(state_.kept.List(user_, 10).size(), 1);
  EXPECT_EQ(state_.kept.List(Rights(), 10).size(), 2);
}

TEST_F(StateTest, EndedRecordingsMakeRoomAndLiveOnesDoNot) {
  Keep(user_, "old");
  const int64_t bytes = state_.kept.List(user_, 1).at(0).bytes();
  const std::unique_ptr<BatchSink> live = Keep(user_, "new", bytes * 3 / 2);
  EXPECT_FALSE(state_.kept.Open(user_, "old").ok());
  EXPECT_TRUE(absl::IsResourceExhausted(live->Write(OneStepBatch(1, "new"))));
  EXPECT_TRUE(state_.kept.Open(user_, "new").ok());
}

TEST_F(StateTest, ARecordingGoesOnAfterABatchThatACrashHasCut) {
  ASSERT_TRUE(Keep(user_, "run")->Write(OneStepBatch(1, "run")).ok());
  const std::string file = path_ + "/runs/1000/run.steps";
  fs::resize_file(file, fs::file_size(file) - 9);
  ASSERT_TRUE((*state_.kept.Write(user_, "run", 1 << 20))->Write(OneStepBatch(2, "run")).ok());
  std::vector<uint64_t> sequences;
  const auto read =
      ReadRecording(state_.kept.Open(user_, "run")->get(), "run",
                    [&](const v1::Batch& batch) { sequences.push_back(batch.sequence()); });
  EXPECT_FALSE(read->damaged);
  EXPECT_THAT(sequences, testing::ElementsAre(0, 2));
}

}  // namespace
}  // namespace stepscope
