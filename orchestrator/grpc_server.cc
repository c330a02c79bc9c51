#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>

#include <chrono>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/grpc_util.h"
#include "orchestrator/grpc_services.h"
#include "orchestrator/server.h"

namespace stepscope {
namespace {

// docs/security.md states these.
constexpr size_t kMaxGrpcConnections = 16384;
constexpr int kMaxStreamsOfAConnection = 100;
constexpr int kMaxCallThreads = 1024;
constexpr size_t kMaxBufferedBytes = 512 << 20;
constexpr int kHandshakeMs = 10'000;
constexpr int kIdleMs = 300'000;

std::shared_ptr<grpc::ServerCredentials> TlsOf(const TlsFiles& tls) {
  if (tls.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls.ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                     : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.ca;
  options.pem_key_cert_pairs.push_back({tls.key, tls.certificate});
  return grpc::SslServerCredentials(options);
}

class GrpcServer final : public Server {
 public:
  GrpcServer(std::unique_ptr<Acceptor> acceptor, const TlsFiles& tls, Api* api)
      : acceptor_(std::move(acceptor)) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.SetResourceQuota(
        grpc::ResourceQuota().Resize(kMaxBufferedBytes).SetMaxThreads(kMaxCallThreads));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxStreamsOfAConnection);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMs);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleMs);
    // A node that has vanished is noticed within about a minute.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 45'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    // gRPC's own listener can neither limit connections nor show their sockets.
    intake_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, TlsOf(tls));
    for (const auto make : {MakeQueryService, MakeViewService, MakeFleetService, MakeIngestService,
                            MakeNodeService}) {
      builder.RegisterService(services_.emplace_back(make(api, acceptor_.get())).get());
    }
    server_ = builder.BuildAndStart();
    if (!has_started()) return;
    acceptor_->Start([this](UniqueFd socket, std::optional<uint32_t> /*user*/) {
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
      connection.fd = socket.Release();
      intake_->HandleNewConnection(&connection);
    });
  }

  // Control streams never end by themselves, so it always takes the whole time.
  ~GrpcServer() override {
    acceptor_->Stop();
    if (has_started())
      server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(500));
  }

  bool has_started() const { return server_ != nullptr; }
  int port() const override { return acceptor_->port(); }
  void SetHealthy(bool healthy) override {
    server_->GetHealthCheckService()->SetServingStatus(healthy);
  }

 private:
  const std::unique_ptr<Acceptor> acceptor_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> intake_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

Credentials CredentialsOf(const grpc::ServerContextBase& context, const Acceptor& acceptor) {
  // As in "ipv6:%5B::1%5D:40000".
  const std::string peer = absl::StrReplaceAll(context.peer(), {{"%5B", "["}, {"%5D", "]"}});
  Credentials credentials{.user = acceptor.UserAt(peer.substr(peer.find(':') + 1))};
  const auto header = context.client_metadata().find("authorization");
  if (header != context.client_metadata().end())
    credentials.authorization.assign(header->second.begin(), header->second.end());
  return credentials;
}

absl::StatusOr<std::unique_ptr<Server>> StartGrpcServer(const ServerOptions& options, Api* api) {
  QuietGrpc();
  std::unique_ptr<Acceptor> acceptor = Acceptor::Listen(options.address, kMaxGrpcConnections);
  if (acceptor == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen at ", options.address,
                     "; give --grpc a free port on an address of this host"));
  }
  auto server = std::make_unique<GrpcServer>(std::move(acceptor), options.tls, api);
  if (!server->has_started())
    return absl::InvalidArgumentError(
        "gRPC refuses the certificate; check --tls-cert and --tls-key");
  return server;
}

}  // namespace stepscope
