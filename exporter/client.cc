#include "exporter/client.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/clock.h"
#include "base/grpc_util.h"
#include "base/status.h"

namespace stepscope {
namespace {

constexpr int64_t kFirstPauseNs = 100 * kMillisecond;
constexpr int64_t kLongestPauseNs = 5 * kSecond;

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  // A proxy set for the host's web traffic has no business with this, nor have DNS TXT records.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kFirstPauseNs / kMillisecond);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kLongestPauseNs / kMillisecond);
  // A connection that was cut without a word is given up within a minute.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

// gRPC's own words end with the cause. The orchestrator's have a remedy, after a semicolon.
std::string ExplainTransport(const grpc::Status& status, const std::string& address, bool tls) {
  const std::string& text = status.error_message();
  constexpr absl::string_view kLast = "last error: ";
  const size_t last = text.find(kLast.data());
  if (status.error_code() == grpc::DEADLINE_EXCEEDED && !absl::StrContains(text, ';')) {
    return absl::StrCat("the orchestrator at ", address,
                        " did not answer in time; check it and its database");
  }
  if (status.error_code() != grpc::UNAVAILABLE ||
      (last == std::string::npos && absl::StrContains(text, ';'))) {
    return text;
  }
  const std::string cause = last == std::string::npos ? text : text.substr(text.rfind(": ") + 2);
  return absl::StrCat("cannot reach the orchestrator at ", address, " (", cause,
                      "); check that this is its gRPC address, that it runs, and ",
                      tls ? "both sides' certificates" : "whether it wants TLS");
}

}  // namespace

void UseSystemResolver() { setenv("GRPC_DNS_RESOLVER", "native", /*overwrite=*/0); }

absl::StatusOr<std::unique_ptr<Client>> Client::Create(ClientOptions options) {
  QuietGrpc();
  std::unique_ptr<Client> client(new Client());
  client->addresses_ = SplitAddresses(options.addresses);
  if (client->addresses_.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", options.addresses, "' is no address; give ", kAddressesWanted));
  }
  ASSIGN_OR_RETURN(const TlsFiles pem, ReadTlsFiles(options.tls_files));
  options.tls |= options.tls_files != TlsFiles();
  const auto credentials = options.tls ? grpc::SslCredentials({pem.ca, pem.key, pem.certificate})
                                       : grpc::InsecureChannelCredentials();
  for (const std::string& address : client->addresses_) {
    client->channels_.push_back(
        grpc::CreateCustomChannel("dns:///" + address, credentials, Arguments()));
  }
  client->choice_ = std::random_device()() % client->addresses_.size();
  client->options_ = std::move(options);
  RETURN_IF_ERROR(client->Token().status());
  return client;
}

absl::StatusOr<std::string> Client::Token() const {
  const std::string& file = options_.token_file;
  ASSIGN_OR_RETURN(std::string token, file.empty() ? options_.token : ReadSecretFile(file));
  absl::StripAsciiWhitespace(&token);
  if (std::ranges::all_of(token, absl::ascii_isgraph) && token.size() <= 1024 &&
      (file.empty() || !token.empty())) {
    return token;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      file.empty() ? "the token" : file, " is not one word of ASCII; give the token alone"));
}

void Client::Cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  for (grpc::ClientContext* call : calls_) call->TryCancel();
}

Client::Call::Call(Client* client, int64_t timeout_ns) : client_(client), choice_(client->choice_) {
  const absl::StatusOr<std::string> token = client->Token();
  token_fault_ = token.status();
  if (token.ok() && !token->empty()) context_.AddMetadata("authorization", "Bearer " + *token);
  if (timeout_ns != 0)
    context_.set_deadline(std::chrono::system_clock::now() + std::chrono::nanoseconds(timeout_ns));
  const std::lock_guard lock(client->mutex_);
  client->calls_.insert(&context_);
  if (client->cancelled_) context_.TryCancel();
}

Client::Call::~Call() {
  const std::lock_guard lock(client_->mutex_);
  client_->calls_.erase(&context_);
}

absl::Status Client::Call::Finish(const grpc::Status& status) {
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  if (code == absl::StatusCode::kCancelled) return absl::CancelledError("interrupted");
  if (code == absl::StatusCode::kUnauthenticated && !token_fault_.ok())
    return {code, token_fault_.message()};
  if (code == absl::StatusCode::kUnavailable || code == absl::StatusCode::kDeadlineExceeded) {
    size_t expected = choice_;
    client_->choice_.compare_exchange_strong(expected, (choice_ + 1) % client_->addresses_.size());
  }
  return {code, ExplainTransport(status, client_->addresses_[choice_], client_->options_.tls)};
}

int64_t Backoff::NextNs() {
  const int64_t most_ns = std::min(kFirstPauseNs << failures_, kLongestPauseNs);
  if (most_ns < kLongestPauseNs) ++failures_;
  return std::uniform_int_distribution(most_ns / 2, most_ns)(random_);
}

}  // namespace stepscope
