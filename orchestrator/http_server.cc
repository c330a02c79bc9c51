// One thread reads and writes all connections, so a slow client holds no more than its socket. Only
// a whole request goes to a worker.
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/ssl.hpp>
#include <optional>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "orchestrator/http_guards.h"
#include "orchestrator/http_routes.h"
#include "orchestrator/http_tls.h"
#include "orchestrator/net/acceptor.h"
#include "orchestrator/server.h"

namespace stepscope {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::awaitable;
using asio::use_awaitable;
using std::chrono::seconds;

// docs/security.md states these.
constexpr size_t kMaxConnections = 4096;
constexpr size_t kWorkers = 64;
constexpr size_t kMaxHeaderBytes = 16 << 10;
constexpr size_t kMaxBodyBytes = 64 << 10;
constexpr size_t kMaxUnsentBytes = 256 << 20;
constexpr seconds kTimeForARequest(10);
constexpr seconds kTimeForAReply(120);
// Closing a socket that has unread bytes resets it, and the client may then miss the reply.
constexpr seconds kLingering(1);
// A reply of this size goes straight into the socket's buffer, and gains little from gzip.
constexpr size_t kSmallReplyBytes = 1400;
// Even if a job's text became markup, it could neither run nor reach another host.
constexpr char kPagePolicy[] =
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'";

using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;

std::string Gzipped(const std::string& plain) {
  namespace io = google::protobuf::io;
  std::string packed;
  {
    io::StringOutputStream out(&packed);
    io::GzipOutputStream gzip(&out);
    io::CodedOutputStream(&gzip).WriteString(plain);
  }
  return packed;
}

Response ResponseOf(HttpReply reply, bool takes_gzip = false) {
  Response response;
  response.result(reply.status);
  if (reply.status == 401) response.set("WWW-Authenticate", "Bearer");
  response.set("Content-Type", reply.content_type);
  response.set("X-Content-Type-Options", "nosniff");
  response.set("Cache-Control", "no-store");
  response.set("Content-Security-Policy", kPagePolicy);
  if (!reply.file_name.empty()) {
    response.set("Content-Disposition", "attachment; filename=" + reply.file_name);
  } else if (takes_gzip && reply.body.size() > kSmallReplyBytes) {
    response.set("Content-Encoding", "gzip");
    reply.body = Gzipped(reply.body);
  }
  response.body() = std::move(reply.body);
  return response;
}

// Nothing if the client has gone or has run out of time.
std::optional<HttpReply> RefusalOf(const beast::error_code& error) {
  if (error == http::error::header_limit)
    return ErrorReply(431, "the address and headers are over 16 KiB; shorten them");
  if (error == http::error::body_limit)
    return ErrorReply(413, "the body is over 64 KiB; shorten it");
  if (error == http::error::end_of_stream ||
      error.category() != make_error_code(http::error::bad_method).category()) {
    return std::nullopt;
  }
  return ErrorReply(400, "the request is malformed; GET /api/v1 lists the routes");
}

class HttpServer final : public Server {
 public:
  HttpServer(std::unique_ptr<Acceptor> acceptor, std::unique_ptr<asio::ssl::context> tls,
             bool only_local_names, Api* api)
      : api_(api),
        only_local_names_(only_local_names),
        tls_(std::move(tls)),
        acceptor_(std::move(acceptor)),
        thread_([this] {
          const auto waiting = asio::make_work_guard(connections_);
          connections_.run();
        }) {
    acceptor_->Start([this](UniqueFd socket, std::optional<uint32_t> user) {
      asio::co_spawn(connections_, Serve(std::move(socket), user), asio::detached);
    });
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory makes `post` throw.
  ~HttpServer() override {
    acceptor_->Stop();
    workers_.stop();
    workers_.join();
    // After the workers' last replies.
    asio::post(connections_, std::bind_front(&asio::io_context::stop, &connections_));
    thread_.join();
  }

  int port() const override { return acceptor_->port(); }

 private:
  // An error of the network ends it with an exception, which co_spawn drops.
  awaitable<void> Serve(UniqueFd socket, std::optional<uint32_t> user) {
    // The family matters only for asking a socket its addresses.
    beast::tcp_stream plain(connections_, asio::ip::tcp::v6(), socket.Release());
    if (tls_ == nullptr) {
      co_await Converse(plain, user);
    } else {
      beast::ssl_stream<beast::tcp_stream&> secure(plain, *tls_);
      plain.expires_after(kTimeForARequest);
      co_await secure.async_handshake(asio::ssl::stream_base::server, use_awaitable);
      co_await Converse(secure, user);
      plain.expires_after(kLingering);
      co_await secure.async_shutdown(use_awaitable);
    }
    plain.socket().shutdown(asio::socket_base::shutdown_send);
    plain.expires_after(kLingering);
    char unread[4096];
    while (true) co_await plain.async_read_some(asio::buffer(unread), use_awaitable);
  }

  // A refusal ends the conversation, so that no unread body is taken for the next request.
  template <typename Stream>
  awaitable<void> Converse(Stream& stream, std::optional<uint32_t> user) {
    beast::flat_buffer buffer;
    for (bool goes_on = true; goes_on;) {
      http::request_parser<http::string_body> parser;
      parser.header_limit(kMaxHeaderBytes);
      parser.body_limit(kMaxBodyBytes);
      beast::get_lowest_layer(stream).expires_after(kTimeForARequest);
      beast::error_code error;
      co_await http::async_read(stream, buffer, parser, asio::redirect_error(use_awaitable, error));
      const Request request = parser.release();
      const auto header = [&](const char* name) { return std::string(request[name]); };
      std::optional<HttpReply> refusal =
          error ? RefusalOf(error)
                : RefusalByHeaders(request.method_string(), header, only_local_names_);
      if (error && !refusal) co_return;
      goes_on = !refusal && request.keep_alive();
      Response response;
      if (refusal) {
        response = ResponseOf(*std::move(refusal));
      } else {
        response = co_await asio::co_spawn(workers_, Work(request, user), use_awaitable);
      }
      if (response.body().size() > kSmallReplyBytes && unsent_bytes_ > kMaxUnsentBytes)
        response = ResponseOf(ErrorReply(429, "too many replies are unread; try again later"));
      response.keep_alive(goes_on);
      response.content_length(response.body().size());
      if (request.method() == http::verb::head) response.body().clear();
      unsent_bytes_ += response.body().size();
      const absl::Cleanup sent = [&] { unsent_bytes_ -= response.body().size(); };
      beast::get_lowest_layer(stream).expires_after(kTimeForAReply);
      co_await http::async_write(stream, response, use_awaitable);
    }
  }

  awaitable<Response> Work(const Request& request, std::optional<uint32_t> user) {
    co_return ResponseOf(Answer(*api_, {request.method_string(),
                                        request.target(),
                                        {request["Authorization"], user},
                                        request.body()}),
                         absl::StrContains(std::string(request["Accept-Encoding"]), "gzip"));
  }

  Api* const api_;
  const bool only_local_names_;
  const std::unique_ptr<asio::ssl::context> tls_;
  size_t unsent_bytes_ = 0;  // Of the connections' thread.
  asio::io_context connections_;
  asio::thread_pool workers_{kWorkers};  // Its queue owns connections, so it is destroyed first.
  const std::unique_ptr<Acceptor> acceptor_;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> StartHttpServer(const ServerOptions& options, Api* api) {
  std::unique_ptr<asio::ssl::context> tls;
  if (!options.tls.certificate.empty()) {
    tls = std::make_unique<asio::ssl::context>(asio::ssl::context::tls_server);
    if (!SetUpTls(options.tls, tls->native_handle()))
      return absl::InvalidArgumentError("OpenSSL refuses the certificate; use a stronger key");
  }
  std::unique_ptr<Acceptor> acceptor = Acceptor::Listen(options.address, kMaxConnections);
  if (acceptor == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen at ", options.address,
                     "; give --http a free port on an address of this host"));
  }
  return std::make_unique<HttpServer>(std::move(acceptor), std::move(tls),
                                      api->access().goes_by_local_user(), api);
}

}  // namespace stepscope
