#include "orchestrator/api/access.h"

#include <gmock/gmock.h>

namespace stepscope {
namespace {

using testing::HasSubstr;

TEST(Access, EachTokenHasItsOwnRights) {
  Access access(false);
  EXPECT_TRUE(access.Check("", Right::kAttach).ok());
  ASSERT_TRUE(access
                  .SetTokens("# a comment\r\n\r\nnodes\twrite  nnnnnnnnnnnnnnnn\r\n"
                             " ops Read, attach oooooooooooooooo # and another")
                  .ok());
  EXPECT_EQ(*access.Check("Bearer nnnnnnnnnnnnnnnn", Right::kWrite), "nodes");
  EXPECT_EQ(*access.Check("bearer  oooooooooooooooo", Right::kAttach), "ops");
  EXPECT_TRUE(
      absl::IsPermissionDenied(access.Check("Bearer nnnnnnnnnnnnnnnn", Right::kRead).status()));
  EXPECT_TRUE(
      absl::IsPermissionDenied(access.Check("Bearer oooooooooooooooo", Right::kWrite).status()));
  for (const char* header : {"", "Bearer ", "Bearer nnnnnnnnnnnnnnn", "nnnnnnnnnnnnnnnn"})
    EXPECT_TRUE(absl::IsUnauthenticated(access.Check(header, Right::kWrite).status())) << header;
}

TEST(Access, AFaultNamesItsLineButNoTokenAndChangesNothing) {
  Access access(false);
  ASSERT_TRUE(access.SetTokens("old read oooooooooooooooo").ok());
  for (const char* line : {"secretsecretsecret", "a secretsecretsecret read", "a read secret",
                           "a fly secretsecretsecret", "b read aaaaaaaaaaaaaaaa"}) {
    const std::string error(
        access.SetTokens(std::string("a read aaaaaaaaaaaaaaaa\n") + line).message());
    EXPECT_THAT(error, testing::AllOf(HasSubstr("line 2"), testing::Not(HasSubstr("secret"))));
  }
  EXPECT_FALSE(access.SetTokens("# none\n").ok());
  EXPECT_TRUE(access.Check("Bearer oooooooooooooooo", Right::kRead).ok());
}

TEST(Access, ANodesCertificateCannotAttachElsewhere) {
  const Access access(true);
  EXPECT_TRUE(access.Check("", Right::kWrite).ok());
  EXPECT_TRUE(absl::IsPermissionDenied(access.Check("", Right::kAttach).status()));
}

}  // namespace
}  // namespace stepscope
