#include "exporter/otlp/client.h"

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/flags.h"
#include "base/grpc_util.h"
#include "base/http_post.h"
#include "base/status.h"
#include "exporter/otlp/otlp.pb.h"

namespace stepscope {
namespace {

using Kind = OtlpReply::Kind;

constexpr std::chrono::milliseconds kPatience(10'000);
constexpr int64_t kLongestPauseSeconds = 3600;

struct Receiver {
  std::string origin;  // Without the path, which may hold a secret.
  std::string host_port;
  std::string path;
  bool is_secure = false;
  OtlpClient::Headers headers;
  std::string ca_file;
};

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::StatusOr<OtlpClient::Headers> ReadHeaders() {
  OtlpClient::Headers headers;
  for (const absl::string_view entry :
       absl::StrSplit(Variable("OTEL_EXPORTER_OTLP_HEADERS"), ',', absl::SkipWhitespace())) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(parts.first));
    const std::string value = PercentDecoded(absl::StripAsciiWhitespace(parts.second));
    if (name.empty() || value.empty() || !std::ranges::all_of(value, absl::ascii_isprint) ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos) {
      return absl::InvalidArgumentError(
          "OTEL_EXPORTER_OTLP_HEADERS is malformed; write it as name=value,name=value");
    }
    headers[name] = value;
  }
  return headers;
}

// A partial success is never sent again.
OtlpReply Accepted(const Receiver& to, const std::string& body) {
  otlp::Response response;
  if (!response.ParseFromString(body)) return {};
  const otlp::Response::PartialSuccess& part = response.partial_success();
  const std::string said = ValidUtf8(part.error_message(), 300);
  if (part.rejected() > 0)
    return {Kind::kRefused, absl::StrCat(to.origin, " rejected ", part.rejected(), " items (", said,
                                         "); see its log")};
  return {Kind::kAccepted, said.empty() ? "" : absl::StrCat(to.origin, " warns: ", said)};
}

class HttpSender final : public OtlpClient {
 public:
  explicit HttpSender(Receiver to)
      : to_(std::move(to)),
        post_{to_.origin + to_.path,
              {to_.headers.begin(), to_.headers.end()},
              to_.ca_file,
              kPatience.count()} {
    post_.headers["content-type"] = "application/x-protobuf";
  }

  OtlpReply Send(const std::string& bytes) override {
    const absl::StatusOr<HttpPost::Reply> reply = post_.Send(bytes);
    if (!reply.ok()) {
      return {Kind::kTryAgain,
              absl::StrCat(to_.origin, " cannot be reached (", reply.status().message(),
                           "); check the address, and write grpc:// for a gRPC port")};
    }
    const int status = reply->status;
    if (status / 100 == 2) return Accepted(to_, reply->body);
    otlp::RpcStatus details;
    const bool explains = details.ParseFromString(reply->body) && !details.message().empty();
    return {status == 429 || (status >= 502 && status <= 504) ? Kind::kTryAgain : Kind::kRefused,
            absl::StrCat(to_.origin, " answered ", status, explains ? ": " : "",
                         ValidUtf8(details.message(), 300),
                         "; check the address, the headers and the receiver's log"),
            std::clamp<int64_t>(reply->retry_after_seconds, 0, kLongestPauseSeconds) * kSecond};
  }

 private:
  const Receiver to_;
  HttpPost post_;
};

// Negative if the status names no delay.
int64_t RetryDelayNs(const grpc::Status& status) {
  otlp::RpcStatus details;
  details.ParseFromString(status.error_details());
  for (const otlp::RpcStatus::Detail& detail : details.details()) {
    otlp::RpcStatus::RetryInfo info;
    if (!detail.type_url().ends_with("/google.rpc.RetryInfo") ||
        !info.ParseFromString(detail.value()))
      continue;
    return std::clamp<int64_t>(info.retry_delay().seconds(), 0, kLongestPauseSeconds) * kSecond +
           std::max(info.retry_delay().nanos(), 0);
  }
  return -1;
}

class GrpcSender final : public OtlpClient {
 public:
  GrpcSender(Receiver to, const std::string& ca) : to_(std::move(to)), stub_(Dial(to_, ca)) {}

  OtlpReply Send(const std::string& bytes) override {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kPatience);
    for (const auto& [name, value] : to_.headers) context.AddMetadata(name, value);
    const grpc::Slice slice(bytes);
    grpc::CompletionQueue queue;
    grpc::ByteBuffer reply;
    grpc::Status status;
    const auto call =
        stub_.PrepareUnaryCall(&context, to_.path, grpc::ByteBuffer(&slice, 1), &queue);
    call->StartCall();
    call->Finish(&reply, &status, this);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    if (grpc::Slice body; status.ok())
      return reply.DumpToSingleSlice(&body).ok() ? Accepted(to_, {body.begin(), body.end()})
                                                 : OtlpReply();
    const int64_t delay_ns = RetryDelayNs(status);
    constexpr grpc::StatusCode kPassing[] = {grpc::CANCELLED,   grpc::DEADLINE_EXCEEDED,
                                             grpc::ABORTED,     grpc::OUT_OF_RANGE,
                                             grpc::UNAVAILABLE, grpc::DATA_LOSS};
    const bool passes = std::ranges::count(kPassing, status.error_code()) > 0 ||
                        (status.error_code() == grpc::RESOURCE_EXHAUSTED && delay_ns >= 0);
    return {
        passes ? Kind::kTryAgain : Kind::kRefused,
        absl::StrCat(to_.origin, " gives ",
                     absl::StatusCodeToString(static_cast<absl::StatusCode>(status.error_code())),
                     " (", ValidUtf8(status.error_message(), 300),
                     "); check the address, the headers and the receiver's log"),
        std::max<int64_t>(delay_ns, 0)};
  }

 private:
  static std::shared_ptr<grpc::Channel> Dial(const Receiver& to, const std::string& ca) {
    QuietGrpc();
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 5000);
    return grpc::CreateCustomChannel("dns:///" + to.host_port,
                                     to.is_secure ? grpc::SslCredentials({.pem_root_certs = ca})
                                                  : grpc::InsecureChannelCredentials(),
                                     arguments);
  }

  const Receiver to_;
  grpc::GenericStub stub_;
};

}  // namespace

int64_t OtlpReply::PauseNs(int failures) const {
  std::random_device random;
  const int64_t longest_ns = kSecond << std::clamp(failures - 1, 0, 5);
  return std::max(pause_ns, std::uniform_int_distribution(longest_ns / 2, longest_ns)(random));
}

absl::StatusOr<std::unique_ptr<OtlpClient>> OtlpClient::Create(const std::string& address,
                                                               OtlpSignal signal) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(address, absl::MaxSplits("://", 1));
  const auto& [scheme, rest] = parts;
  const size_t slash = std::min(rest.find('/'), rest.size());
  Receiver to{scheme + "://" + rest.substr(0, slash), rest.substr(0, slash), rest.substr(slash),
              scheme.ends_with('s')};
  const bool is_http = scheme == "http" || scheme == "https";
  const bool is_grpc = (scheme == "grpc" || scheme == "grpcs") && to.path.size() <= 1;
  const bool names_host =
      ParseHostPort(to.host_port) || (is_http && ParseHostPort(to.host_port + ":80"));
  if (!(is_http || is_grpc) || !names_host ||
      to.host_port.find_first_of("@?#") != std::string::npos ||
      !std::ranges::all_of(address, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        "the OTLP address is malformed; give http://HOST:4318 or grpc://HOST:4317, or https:// or "
        "grpcs:// for TLS");
  }
  ASSIGN_OR_RETURN(to.headers, ReadHeaders());
  to.ca_file = Variable("OTEL_EXPORTER_OTLP_CERTIFICATE");
  const absl::StatusOr<std::string> ca = to.ca_file.empty() ? "" : ReadFile(to.ca_file);
  if (!ca.ok()) return WithRemedy(ca.status(), "set OTEL_EXPORTER_OTLP_CERTIFICATE to a PEM file");
  const bool is_traces = signal == OtlpSignal::kTraces;
  if (is_http) {
    if (to.path.size() <= 1) to.path = is_traces ? "/v1/traces" : "/v1development/profiles";
    return std::make_unique<HttpSender>(std::move(to));
  }
  to.path = is_traces
                ? "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
                : "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export";
  return std::make_unique<GrpcSender>(std::move(to), *ca);
}

}  // namespace stepscope
