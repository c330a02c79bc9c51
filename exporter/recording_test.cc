#include "exporter/recording.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/protos.h"

namespace stepscope {
namespace {

using testing::HasSubstr;

class RecordingTest : public testing::Test {
 protected:
  RecordingTest() {
    const UniqueFd file(memfd_create("recording", 0));
    const auto writer = MakeRecordingWriter(file.Duplicate());
    for (uint64_t i = 0; i < 3; ++i) {
      v1::Batch batch = OneStepBatch(i);
      if (i == 2) batch.mutable_end();
      EXPECT_TRUE(writer->Write(batch).ok());
      ends_.push_back(lseek(file.get(), 0, SEEK_CUR));
    }
    bytes_ = *ReadFile(DescriptorPath(file.get()));
  }

  static absl::StatusOr<RecordingState> Read(const std::string& bytes) {
    const UniqueFd file(memfd_create("recording", 0));
    EXPECT_TRUE(WriteAll(file.get(), bytes).ok());
    lseek(file.get(), 0, SEEK_SET);
    return ReadRecording(file.get(), "f", [](const v1::Batch& batch) {
      EXPECT_EQ(batch.steps(0).SerializeAsString(),
                OneStepBatch(batch.sequence()).steps(0).SerializeAsString());
    });
  }

  std::string bytes_;
  std::vector<size_t> ends_;
};

TEST_F(RecordingTest, CutAnywhereItGivesItsWholeBatches) {
  for (size_t size = 0; size <= bytes_.size(); ++size) {
    const auto state = Read(bytes_.substr(0, size));
    const auto whole = std::ranges::count_if(ends_, [&](size_t end) { return end <= size; });
    ASSERT_EQ(state.ok(), whole > 0) << size;
    if (!state.ok()) continue;
    EXPECT_EQ(state->batch_count, whole);
    EXPECT_EQ(state->remark.empty(), size == bytes_.size());
    EXPECT_EQ(state->damaged, std::ranges::count(ends_, size) == 0);
  }
}

TEST_F(RecordingTest, AChangedByteNeverGivesAWrongBatch) {
  size_t noticed = 0;
  for (size_t at = 0; at < bytes_.size(); ++at) {
    std::string changed = bytes_;
    changed[at] = static_cast<char>(~changed[at]);
    const auto state = Read(changed);
    noticed += !state.ok() || state->damaged ? 1 : 0;
  }
  EXPECT_GT(noticed, bytes_.size() * 95 / 100);
}

TEST_F(RecordingTest, OtherFilesAreNamedForWhatTheyAre) {
  EXPECT_THAT(std::string(Read("PERFILE2........").status().message()),
              HasSubstr("not a stepscope recording"));
  bytes_[12] = 2;
  EXPECT_THAT(std::string(Read(bytes_).status().message()), HasSubstr("use a newer stepscope"));
}

}  // namespace
}  // namespace stepscope
