// Clients that are slow, many or malformed.
#include <netinet/in.h>
#include <sys/socket.h>

#include "absl/strings/str_cat.h"
#include "base/signals.h"
#include "collector/process/procfs.h"
#include "tests/live/orchestrator_test.h"

namespace stepscope {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class ServerLimitsTest : public LiveTest {
 protected:
  void SetUp() override {
    LiveTest::SetUp();
    if (IsSkipped()) return;
    RaiseDescriptorLimit();
    server_ = std::make_unique<Orchestrator>(Path("db"));
  }

  // Sends as much of `bytes` as the server takes.
  static UniqueFd Connect(const std::string& address, const std::string& bytes = "") {
    UniqueFd connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in to{.sin_family = AF_INET,
                         .sin_port = htons(std::stoi(address.substr(address.rfind(':') + 1))),
                         .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(connection.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to), 0);
    send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return connection;
  }
  // All that the server says until it closes.
  static std::string RepliesOn(const UniqueFd& connection) {
    std::string replies;
    char part[4096];
    for (ssize_t size = 1; size > 0;) {
      if (!WaitReadable(connection.get(), 60'000)) return "the server never closed";
      size = read(connection.get(), part, sizeof part);
      replies.append(part, std::max<ssize_t>(size, 0));
    }
    return replies;
  }
  std::string Exchange(const std::string& request) {
    return RepliesOn(Connect(server_->http(), request));
  }
  uint64_t PeakKb() { return ProcStatus(server_->process().pid()).Numbers("VmHWM").at(0); }

  std::unique_ptr<Orchestrator> server_;
};

TEST_F(ServerLimitsTest, TheBodyOfARefusedRequestIsNeverAnswered) {
  const std::string inner = "GET /api/v1/runs HTTP/1.1\r\nHost: localhost\r\n\r\n";
  const std::string length = absl::StrCat("Content-Length: ", inner.size(), "\r\n");
  const std::string json = "Content-Type: application/json\r\n";
  const std::string both = json + length;
  for (const auto& [headers, status] : std::vector<std::pair<std::string, std::string>>{
           {"Host: rebound.example\r\n" + both, "403"},
           {"Host: localhost\r\nOrigin: http://page.example\r\n" + both, "403"},
           {"Host: localhost\r\nOrigin: null\r\n" + both, "403"},
           {"Host: localhost\r\nContent-Type: text/plain\r\n" + length, "415"},
           {"Host: localhost\r\n" + json, "411"},
           {"Host: localhost\r\nContent-Length: 70000\r\n" + json, "413"},
           {"Host: localhost\r\nContent-Length: 0\r\n" + both, "400"},
           {"Host: localhost\r\nTransfer-Encoding: chunked\r\n" + both, "400"}}) {
    const std::string replies =
        Exchange(absl::StrCat("POST /api/v1/nodes/a/attach HTTP/1.1\r\n", headers, "\r\n", inner));
    EXPECT_THAT(replies, StartsWith("HTTP/1.1 " + status)) << headers;
    EXPECT_EQ(replies.rfind("HTTP/1.1"), 0) << replies;
  }
  server_->Get("/api/v1/runs", "200", {"-H", "Origin: " + server_->http()});
}

TEST_F(ServerLimitsTest, HugeHeadersAreRefusedUnread) {
  server_->Get("/healthz");
  const uint64_t before_kb = PeakKb();
  std::string request = "GET /healthz HTTP/1.1\r\n";
  while (request.size() < 30'000'000)
    request += "X-Filler: 0123456789012345678901234567890123456789\r\n";
  EXPECT_THAT(Exchange(request), StartsWith("HTTP/1.1 431"));
  EXPECT_LT(PeakKb() - before_kb, 10'000);
}

TEST_F(ServerLimitsTest, IdleAndSlowClientsHoldUpNoOneAndAreCutOff) {
  std::vector<UniqueFd> http;
  std::vector<UniqueFd> grpc;
  for (int i = 0; i < 1100; ++i) {
    http.push_back(Connect(server_->http(), i < 1000 ? "" : "GET /healthz HTTP/1.1\r\nHo"));
    grpc.push_back(Connect(server_->grpc()));
  }
  server_->Get("/healthz");
  server_->Store(SyntheticRun("run", {}).Next(1));
  EXPECT_FALSE(WaitReadable(http.back().get(), 0))
      << "the answers came only once it had been cut off";
  EXPECT_EQ(RepliesOn(http.front()), "");
  EXPECT_EQ(RepliesOn(http.back()), "");
  EXPECT_THAT(RepliesOn(grpc.back()), testing::Not(HasSubstr("never closed")));
}

TEST_F(ServerLimitsTest, OneUserGetsHalfOfTheConnections) {
  std::vector<UniqueFd> held;
  held.reserve(2048);
  for (int i = 0; i < 2048; ++i) held.push_back(Connect(server_->http()));
  server_->Get("/healthz", "000");
  Process other({"setpriv", "--reuid", "61001", "curl", "-s", "--noproxy", "*",
                 server_->http() + "/healthz"});
  other.Wait();
  EXPECT_EQ(other.out(), "ok\n");
  held.clear();
  EXPECT_TRUE(Eventually([&] { return server_->Get("/healthz", "") == "ok\n"; }));
}

}  // namespace
}  // namespace stepscope
