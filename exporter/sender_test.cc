#include "exporter/sender.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "proto/ingest.grpc.pb.h"
#include "proto/packing.h"
#include "tests/support/protos.h"

namespace stepscope {
namespace {

using testing::ElementsAre;

class SenderTest : public testing::Test, public v1::IngestService::Service {
 protected:
  SenderTest() { std::filesystem::create_directory(folder_); }
  ~SenderTest() override { std::filesystem::remove_all(folder_); }

  grpc::Status Ingest(grpc::ServerContext*, const v1::IngestRequest* request,
                      v1::IngestResponse*) override {
    const std::lock_guard lock(mutex_);
    if (!failures_.empty()) {
      const grpc::StatusCode code = failures_.back();
      failures_.pop_back();
      return {code, "not now; wait"};
    }
    std::vector<std::string> names;
    for (const std::string& packed : request->packed_batches()) {
      v1::Batch batch;
      if (!Unpack(packed, 1 << 20, &batch) || !batch.notices().empty())
        return {grpc::INVALID_ARGUMENT, "bad"};
      names.push_back((batch.gaps().empty() ? "" : "gap ") + std::to_string(batch.sequence()));
    }
    received_.insert(received_.end(), names.begin(), names.end());
    return grpc::Status::OK;
  }

  std::vector<std::string> Deliver() {
    const auto client = *Client::Create({"127.0.0.1:" + std::to_string(port_)});
    const Sender sender(&spool_, client.get(), [](const std::string&) {});
    while (spool_.counts().waiting > 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    const std::lock_guard lock(mutex_);
    return received_;
  }

  const std::string folder_ = testing::TempDir() + "/sender";
  std::vector<std::string> complaints_;
  Spool spool_{folder_, {1 << 20}, &complaints_};
  std::mutex mutex_;
  std::vector<grpc::StatusCode> failures_;
  std::vector<std::string> received_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_ =
      grpc::ServerBuilder()
          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_)
          .RegisterService(this)
          .BuildAndStart();
};

TEST_F(SenderTest, NoErrorButARefusalLosesABatch) {
  failures_ = {grpc::UNAVAILABLE, grpc::UNAUTHENTICATED, grpc::FAILED_PRECONDITION, grpc::UNKNOWN};
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(spool_.Write(OneStepBatch(i)).ok());
  EXPECT_THAT(Deliver(), ElementsAre("0", "1", "2"));
  EXPECT_EQ(spool_.Problem(), "");
}

TEST_F(SenderTest, ARefusedBatchBecomesAGapAndHoldsUpNoOther) {
  for (int i = 0; i < 3; ++i) {
    v1::Batch batch = OneStepBatch(i);
    if (i == 1) batch.add_notices("refuse me");
    ASSERT_TRUE(spool_.Write(batch).ok());
  }
  EXPECT_THAT(Deliver(), ElementsAre("0", "gap 1", "2"));
  EXPECT_EQ(spool_.counts().dropped, 1);
}

TEST(Backoff, GrowsToALimitAndStartsAgain) {
  Backoff backoff;
  EXPECT_LE(backoff.NextNs(), 100'000'000);
  for (int i = 0; i < 100; ++i) EXPECT_LE(backoff.NextNs(), 5'000'000'000);
  EXPECT_GE(backoff.NextNs(), 2'500'000'000);
  backoff.Reset();
  EXPECT_LE(backoff.NextNs(), 100'000'000);
}

}  // namespace
}  // namespace stepscope
