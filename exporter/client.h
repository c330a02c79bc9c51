#ifndef STEPSCOPE_EXPORTER_CLIENT_H_
#define STEPSCOPE_EXPORTER_CLIENT_H_

#include <grpcpp/grpcpp.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "exporter/client_options.h"

namespace stepscope {

// gRPC's own resolver ignores nsswitch.conf, and so misses names that every other program finds.
// Call it before there is a second thread.
void UseSystemResolver();

// The way to an orchestrator. It keeps to one address until that fails. Thread-safe.
class Client {
 public:
  // One call, with its token and deadline.
  class Call {
   public:
    // Without a deadline if `timeout_ns` is zero.
    Call(Client* client, int64_t timeout_ns);
    ~Call();

    grpc::ClientContext* context() { return &context_; }
    template <typename Service>
    auto Stub() const {
      return Service::NewStub(client_->channels_[choice_]);
    }
    // The call's result, with a cause and a remedy.
    absl::Status Finish(const grpc::Status& status);

   private:
    Client* client_;
    size_t choice_;
    absl::Status token_fault_;
    grpc::ClientContext context_;
  };

  // Checks the files, but does not connect yet.
  static absl::StatusOr<std::unique_ptr<Client>> Create(ClientOptions options);

  // Cancels the calls under way and all later ones.
  void Cancel();
  size_t address_count() const { return addresses_.size(); }

 private:
  Client() = default;
  absl::StatusOr<std::string> Token() const;

  ClientOptions options_;
  std::vector<std::string> addresses_;
  std::vector<std::shared_ptr<grpc::Channel>> channels_;
  std::atomic<size_t> choice_ = 0;  // Orders nothing else.
  std::mutex mutex_;                // Guards these two.
  std::set<grpc::ClientContext*> calls_;
  bool cancelled_ = false;
};

// Pauses that double from 0.1 to 5 s, at random within that so that a fleet does not keep time.
class Backoff {
 public:
  int64_t NextNs();
  void Reset() { failures_ = 0; }

 private:
  int failures_ = 0;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_CLIENT_H_
