#include "orchestrator/ingest_server.h"

#include <grpc/support/log.h>
#include <grpcpp/grpcpp.h>

#include <chrono>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "proto/ingest.grpc.pb.h"

namespace stepscope {
namespace {

class IngestServer final : public Server, private v1::IngestService::Service {
 public:
  IngestServer(const std::string& address, Store* store) : store_(store) {
    // With SO_REUSEPORT a second orchestrator would silently take half of the batches.
    server_ = grpc::ServerBuilder()
                  .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
                  .AddListeningPort(address, grpc::InsecureServerCredentials(), &port_)
                  .RegisterService(this)
                  .BuildAndStart();
  }
  ~IngestServer() override {
    if (server_ != nullptr)
      server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2));
  }

  int port() const override { return server_ == nullptr ? 0 : port_; }

 private:
  grpc::Status Ingest(grpc::ServerContext*, const v1::IngestRequest* request,
                      v1::IngestResponse* response) override {
    const absl::StatusOr<bool> added = store_->Add(request->batch());
    if (!added.ok()) {
      Say(absl::StrCat("a batch was not stored: ", added.status().message()));
      // Abseil's codes are gRPC's.
      return {static_cast<grpc::StatusCode>(added.status().code()),
              std::string(added.status().message())};
    }
    response->set_duplicate(!*added);
    return grpc::Status::OK;
  }

  Store* store_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> StartIngestServer(const std::string& address,
                                                          Store* store) {
  // gRPC would add a screenful to the one line below.
  if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
  auto server = std::make_unique<IngestServer>(address, store);
  if (server->port() == 0) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen at ", address, "; give --grpc a free port on an address of this host"));
  }
  return server;
}

}  // namespace stepscope
