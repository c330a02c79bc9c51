#include <deque>
#include <mutex>

#include "base/grpc_util.h"
#include "orchestrator/grpc_services.h"
#include "proto/fleet.grpc.pb.h"
#include "proto/ingest.grpc.pb.h"

namespace stepscope {
namespace {

// It takes the request as bytes, so that none is parsed for a caller without the right, and so
// that one which does not parse gets a message.
class IngestService final
    : public v1::IngestService::WithRawCallbackMethod_Ingest<v1::IngestService::Service> {
 public:
  IngestService(Api* api, const Acceptor* acceptor) : api_(api), acceptor_(acceptor) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the other is for sync servers.
  grpc::ServerUnaryReactor* Ingest(grpc::CallbackServerContext* context, const grpc::ByteBuffer* in,
                                   grpc::ByteBuffer* out) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    const auto done = [reactor, out](const absl::StatusOr<v1::IngestResponse>& response) {
      const grpc::Slice bytes(response.ok() ? response->SerializeAsString() : "");
      *out = grpc::ByteBuffer(&bytes, 1);
      reactor->Finish(ToGrpc(response.status()));
    };
    v1::IngestRequest request;
    grpc::ByteBuffer bytes = *in;
    if (const auto permit =
            api_->access().Check(CredentialsOf(*context, *acceptor_), Right::kWrite);
        !permit.ok()) {
      done(permit.status());
    } else if (!grpc::SerializationTraits<v1::IngestRequest>::Deserialize(&bytes, &request).ok()) {
      done(absl::InvalidArgumentError(
          "the request does not parse; send a stepscope.v1.IngestRequest, with text in UTF-8"));
    } else {
      api_->Ingest(std::move(request), done);
    }
    return reactor;
  }

 private:
  Api* api_;
  const Acceptor* acceptor_;
};

class ControlStream final : public grpc::ServerBidiReactor<v1::NodeMessage, v1::NodeCommand>,
                            private Switchboard::Line {
 public:
  ControlStream(Api* api, grpc::CallbackServerContext* context, Credentials credentials)
      : api_(api), context_(context), credentials_(std::move(credentials)) {
    id_ = api->switchboard().Open(this);
    ReadUnless(CheckRight());
  }

  void OnReadDone(bool ok) override {
    absl::Status status =
        ok ? CheckRight() : absl::UnavailableError("the stream has ended; connect again");
    if (status.ok()) status = api_->switchboard().Receive(id_, message_);
    ReadUnless(status);
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    commands_.pop_front();
    is_writable_ &= ok;
    if (is_writable_ && !commands_.empty()) StartWrite(&commands_.front());
  }

  void OnDone() override {
    api_->switchboard().Close(id_);
    delete this;
  }

 private:
  absl::Status CheckRight() const {
    return api_->access().Check(credentials_, Right::kWrite).status();
  }

  void ReadUnless(const absl::Status& fault) {
    if (fault.ok()) return StartRead(&message_);
    {
      const std::lock_guard lock(mutex_);
      is_writable_ = false;
    }
    Finish(ToGrpc(fault));
  }

  void CheckToken() override {
    if (!CheckRight().ok()) context_->TryCancel();
  }

  void Send(const v1::NodeCommand& command) override {
    const std::lock_guard lock(mutex_);
    if (!is_writable_ || !CheckRight().ok()) return;
    commands_.push_back(command);
    if (commands_.size() == 1) StartWrite(&commands_.front());
  }

  Api* api_;
  grpc::CallbackServerContext* context_;
  const Credentials credentials_;
  v1::NodeMessage message_;
  std::mutex mutex_;                      // Guards these two.
  std::deque<v1::NodeCommand> commands_;  // The first is being written.
  bool is_writable_ = true;
  int64_t id_ = 0;
};

class NodeService final : public v1::NodeService::CallbackService {
 public:
  NodeService(Api* api, const Acceptor* acceptor) : api_(api), acceptor_(acceptor) {}

  ControlStream* Control(grpc::CallbackServerContext* context) override {
    return new ControlStream(api_, context, CredentialsOf(*context, *acceptor_));
  }

 private:
  Api* api_;
  const Acceptor* acceptor_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeIngestService(Api* api, const Acceptor* acceptor) {
  return std::make_unique<IngestService>(api, acceptor);
}
std::unique_ptr<grpc::Service> MakeNodeService(Api* api, const Acceptor* acceptor) {
  return std::make_unique<NodeService>(api, acceptor);
}

}  // namespace stepscope
