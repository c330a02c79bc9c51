#include "exporter/spool.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "proto/batch.h"
#include "proto/packing.h"
#include "proto/summary.h"
#include "tests/support/protos.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class SpoolTest : public testing::Test {
 protected:
  SpoolTest() { fs::create_directory(folder_); }
  ~SpoolTest() override { fs::remove_all(folder_); }

  void Reopen(Spool::Limits limits = {1 << 20}) {
    spool_ = std::make_unique<Spool>(folder_, limits, &complaints_);
  }
  void Write(uint64_t first, uint64_t end) {
    for (; first < end; ++first) ASSERT_TRUE(spool_->Write(OneStepBatch(first)).ok());
  }
  std::vector<v1::Batch> Drain() {
    std::vector<v1::Batch> batches;
    while (spool_->counts().waiting > 0) {
      const auto front = spool_->Front(3, 1 << 20, 0).value_or(std::vector<std::string>());
      for (const std::string& packed : front)
        EXPECT_TRUE(Unpack(packed, 1 << 20, &batches.emplace_back()));
      spool_->PopFront(front.size(), true);
    }
    return batches;
  }
  std::vector<uint64_t> Sequences() {
    std::vector<uint64_t> sequences;
    for (const v1::Batch& batch : Drain()) sequences.push_back(batch.sequence());
    return sequences;
  }
  uint64_t BytesOnDisk() {
    uint64_t bytes = 0;
    for (const auto& entry : fs::directory_iterator(folder_)) bytes += entry.file_size();
    return bytes;
  }

  const std::string folder_ = testing::TempDir() + "/spool";
  const std::string first_file_ = folder_ + "/0000000000000001";
  std::vector<std::string> complaints_;
  std::unique_ptr<Spool> spool_;
};

TEST_F(SpoolTest, BatchesOutliveItInOrderAndLeaveNothingOnceDelivered) {
  Reopen();
  Write(0, 2);
  Reopen();
  Write(2, 5);
  EXPECT_THAT(Sequences(), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_TRUE(fs::is_empty(folder_));
  EXPECT_THAT(complaints_, ElementsAre());
}

TEST_F(SpoolTest, AFileCutAnywhereKeepsItsWholeBatches) {
  Reopen();
  Write(0, 1);
  const uint64_t one = fs::file_size(first_file_);
  Write(1, 2);
  const std::string whole = *ReadFile(first_file_);
  for (size_t size = 0; size < whole.size(); ++size) {
    std::ofstream(first_file_) << whole.substr(0, size);
    Reopen();
    Write(7, 8);
    ASSERT_EQ(Sequences(), size < one ? std::vector<uint64_t>{7} : (std::vector<uint64_t>{0, 7}))
        << size;
  }
  // But for the cuts after the header and after the first batch.
  EXPECT_EQ(complaints_.size(), whole.size() - 2);
}

TEST_F(SpoolTest, ANewerFileIsLeftAloneAndADamagedOneIsNamed) {
  std::ofstream(first_file_) << std::string("STEPSPOOL\r\n\x1a\x02\0\0\0later", 21);
  std::ofstream(folder_ + "/0000000000000002") << "something else entirely";
  Reopen();
  Write(0, 1);
  EXPECT_THAT(Sequences(), ElementsAre(0));
  EXPECT_THAT(complaints_, ElementsAre(HasSubstr("newer stepscoped"), HasSubstr("damaged")));
  EXPECT_EQ(fs::file_size(first_file_), 21);
}

TEST_F(SpoolTest, WhatDoesNotFitIsCountedInAGapAndTheRunStillEnds) {
  constexpr uint64_t kLimit = 100'000;
  Reopen({kLimit});
  SyntheticRun run("run", {});
  for (int i = 0; i < 100; ++i) {
    v1::Batch batch = run.Next(10);
    if (i == 99) batch.mutable_end()->set_reason(v1::RunEnd::REASON_DETACHED);
    ASSERT_TRUE(spool_->Write(batch).ok());
  }
  // It is not flushed, as if the daemon were killed.
  EXPECT_LE(BytesOnDisk(), kLimit);
  const uint64_t dropped = spool_->counts().dropped;
  Reopen({kLimit});
  const std::vector<v1::Batch> batches = Drain();
  v1::Summary summary;
  for (const v1::Batch& batch : batches) {
    ASSERT_TRUE(ValidateBatch(batch).ok());
    AddToSummary(batch, &summary);
  }
  EXPECT_GT(dropped, 50);
  EXPECT_EQ(summary.dropped_batch_count(), dropped);
  EXPECT_EQ(summary.step_count() + summary.lost_step_count(), 1000);
  EXPECT_EQ(summary.sample_count() + summary.lost_sample_count(), 1000);
  EXPECT_EQ(summary.missing_batch_count(), 0);
  EXPECT_EQ(batches.back().gaps(0).cause(), v1::Gap::CAUSE_SPOOL_FULL);
  EXPECT_TRUE(batches.back().has_end());
  EXPECT_TRUE(fs::is_empty(folder_));
}

TEST_F(SpoolTest, WhileTheDiskFailsBatchesWaitInBoundedMemory) {
  Reopen({.bytes = 1 << 20, .memory_bytes = 2000});
  fs::remove(folder_);
  Write(0, 100);
  spool_->SetFailure("down");
  EXPECT_THAT(spool_->Problem(), HasSubstr("cannot write"));
  EXPECT_LE(spool_->counts().bytes, 2000);
  const uint64_t kept = spool_->counts().waiting;
  fs::create_directory(folder_);
  Write(100, 101);
  Reopen();
  const std::vector<v1::Batch> batches = Drain();
  ASSERT_EQ(batches.size(), kept + 2);
  EXPECT_EQ(batches[kept].dropped_batch_count(), 100 - kept);
  EXPECT_EQ(batches.back().sequence(), 100);
}

TEST_F(SpoolTest, AFileThatIsRemovedUnderItDoesNotHoldUpTheRest) {
  Reopen();
  Write(0, 2);
  Reopen();
  Write(2, 3);
  fs::remove(first_file_);
  EXPECT_THAT(Sequences(), ElementsAre(2));
  EXPECT_EQ(spool_->counts().dropped, 2);
}

}  // namespace
}  // namespace stepscope
