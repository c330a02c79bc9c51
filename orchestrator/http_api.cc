#include "orchestrator/http_api.h"

#include <httplib.h>

#include <thread>

#include "absl/strings/numbers.h"
#include "base/flags.h"
#include "base/status.h"
#include "base/text.h"
#include "dashboard/front_page.h"
#include "proto/json.h"

namespace stepscope {
namespace {

using httplib::Request;
using httplib::Response;

void SendError(int code, absl::string_view message, Response& response) {
  v1::ErrorResponse error;
  error.set_error(Printable(message));
  response.status = code;
  response.set_content(ToJson(error) + "\n", "application/json");
}

template <typename Message>
void Send(const absl::StatusOr<Message>& result, Response& response) {
  if (result.ok()) return response.set_content(ToJson(*result) + "\n", "application/json");
  const absl::Status& status = result.status();
  SendError(absl::IsNotFound(status)          ? 404
            : absl::IsInvalidArgument(status) ? 400
                                              : 500,
            status.message(), response);
}

absl::StatusOr<Page> PageOf(const Request& request) {
  Page page;
  for (const auto& [name, value] : request.params) {
    if (name != "offset" && name != "limit") {
      return absl::InvalidArgumentError(
          absl::StrCat("unknown parameter '", name, "'; this route takes offset and limit"));
    }
    if (value.empty()) continue;
    int64_t number = 0;
    if (!absl::SimpleAtoi(value, &number) || (name == "limit" && number < 0)) {
      return absl::InvalidArgumentError(absl::StrCat("bad value '", value, "' for ", name,
                                                     "; give a whole number",
                                                     name == "limit" ? " from 0 up" : ""));
    }
    if (name == "offset") page.offset = number;
    if (name == "limit" && number > 0) page.limit = std::min<int64_t>(number, Page::kMaxLimit);
  }
  return page;
}

void AddRoutes(httplib::Server& server, Store* store) {
  server.Get("/", [](const Request&, Response& response) {
    response.set_content(kFrontPage, "text/html; charset=utf-8");
  });
  server.Get("/healthz", [store](const Request&, Response& response) {
    const absl::Status status = store->Check();
    status.ok() ? response.set_content("ok\n", "text/plain")
                : SendError(503, status.message(), response);
  });
  server.Get("/api/v1/runs/?", [store](const Request& request, Response& response) {
    const absl::StatusOr<Page> page = PageOf(request);
    Send<v1::ListRunsResponse>(page.ok() ? store->ListRuns(*page) : page.status(), response);
  });
  // The ids are bounded because std::regex recurses on each character.
  server.Get("/api/v1/runs/([^/]{1,64})", [store](const Request& request, Response& response) {
    Send(store->GetRun(request.matches[1]), response);
  });
  server.Get(
      "/api/v1/runs/([^/]{1,64})/steps", [store](const Request& request, Response& response) {
        const absl::StatusOr<Page> page = PageOf(request);
        Send<v1::ListStepsResponse>(
            page.ok() ? store->ListSteps(request.matches[1], *page) : page.status(), response);
      });
  server.set_error_handler([](const Request&, Response& response) {
    if (response.body.empty())
      SendError(response.status, "no such route or method; GET / lists the routes", response);
  });
}

class HttpServer final : public Server {
 public:
  HttpServer(const HostPort& address, Store* store) {
    AddRoutes(server_, store);
    server_.set_default_headers({{"X-Content-Type-Options", "nosniff"}});
    server_.set_payload_max_length(1024);
    server_.set_keep_alive_timeout(1);
    server_.set_tcp_nodelay(true);
    // The library's default, SO_REUSEPORT, would let two orchestrators share the port.
    server_.set_socket_options([](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    if (address.port == 0) {
      port_ = std::max(server_.bind_to_any_port(address.host), 0);
    } else if (server_.bind_to_port(address.host, address.port)) {
      port_ = address.port;
    }
    if (port_ == 0) return;
    thread_ = std::thread([this] { server_.listen_after_bind(); });
    // Until then, stop() would do nothing.
    while (!server_.is_running()) std::this_thread::yield();
  }
  ~HttpServer() override {
    server_.stop();
    if (thread_.joinable()) thread_.join();
  }

  int port() const override { return port_; }

 private:
  httplib::Server server_;
  int port_ = 0;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> StartHttpServer(const std::string& address, Store* store) {
  const std::optional<HostPort> parsed = ParseHostPort(address);
  auto server = parsed ? std::make_unique<HttpServer>(*parsed, store) : nullptr;
  if (server == nullptr || server->port() == 0) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen at ", address, "; give --http a free port on an address of this host"));
  }
  return server;
}

}  // namespace stepscope
