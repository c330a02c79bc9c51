#include "exporter/grpc_sink.h"

#include <gmock/gmock.h>
#include <grpcpp/grpcpp.h>

#include <atomic>
#include <chrono>

#include "proto/ingest.grpc.pb.h"
#include "tests/support/protos.h"

namespace stepscope {
namespace {

class GrpcSinkTest : public testing::Test, public v1::IngestService::Service {
 protected:
  grpc::Status Ingest(grpc::ServerContext*, const v1::IngestRequest* request,
                      v1::IngestResponse*) override {
    if (!up_) return {grpc::UNAVAILABLE, "down"};
    if (request->batch().run().id() == "bad") return {grpc::INVALID_ARGUMENT, "bad"};
    const std::lock_guard lock(mutex_);
    received_.push_back(request->batch().sequence());
    return grpc::Status::OK;
  }
  std::string Address() const { return "127.0.0.1:" + std::to_string(port_); }
  std::vector<uint64_t> ReceivedOnceIdle(const GrpcSink& sink) {
    while (sink.counts().waiting > 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    const std::lock_guard lock(mutex_);
    return received_;
  }

  std::atomic<bool> up_ = true;
  std::mutex mutex_;
  std::vector<uint64_t> received_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_ =
      grpc::ServerBuilder()
          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_)
          .RegisterService(this)
          .BuildAndStart();
};

TEST_F(GrpcSinkTest, AnOutageDropsOnlyWhatDoesNotFitAndCountsIt) {
  up_ = false;
  GrpcSink sink(Address(), 10 * OneStepBatch(1).ByteSizeLong());
  for (int i = 0; i < 50; ++i) ASSERT_TRUE(sink.Write(OneStepBatch(i)).ok());
  sink.Flush(30'000'000'000);
  EXPECT_THAT(sink.Problem(), testing::HasSubstr("down"));
  up_ = true;
  const std::vector<uint64_t> received = ReceivedOnceIdle(sink);
  EXPECT_TRUE(std::ranges::is_sorted(received));
  EXPECT_EQ(received.back(), 49);
  EXPECT_GE(sink.counts().dropped, 40);
  EXPECT_EQ(received.size() + sink.counts().dropped, 50);
  EXPECT_EQ(sink.Problem(), "");
}

TEST_F(GrpcSinkTest, ARefusedBatchDoesNotHoldUpTheRest) {
  GrpcSink sink(Address());
  ASSERT_TRUE(sink.Write(OneStepBatch(0, "bad")).ok());
  ASSERT_TRUE(sink.Write(OneStepBatch(1)).ok());
  EXPECT_THAT(ReceivedOnceIdle(sink), testing::ElementsAre(1));
}

}  // namespace
}  // namespace stepscope
