#include "orchestrator/net/local_user.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"

namespace stepscope {
namespace {

TEST(LocalUserOf, ACallerThatHasHungUpIsNobodyAndNotRoot) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const UniqueFd listener(socket(AF_INET, SOCK_STREAM, 0));
  ASSERT_EQ(bind(listener.get(), name, size), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  ASSERT_EQ(getsockname(listener.get(), name, &size), 0);
  UniqueFd caller(socket(AF_INET, SOCK_STREAM, 0));
  ASSERT_EQ(connect(caller.get(), name, size), 0);
  const UniqueFd connection(accept(listener.get(), nullptr, nullptr));
  EXPECT_EQ(LocalUserOf(connection.get()), geteuid());
  caller.Reset();
  EXPECT_EQ(LocalUserOf(connection.get()), std::nullopt);
}

}  // namespace
}  // namespace stepscope
