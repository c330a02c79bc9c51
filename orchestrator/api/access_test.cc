#include "orchestrator/api/access.h"

#include <gmock/gmock.h>

namespace stepscope {
namespace {

using testing::HasSubstr;

TEST(Access, EachTokenHasItsOwnRights) {
  Access access(Access::Callers::kAnyone);
  EXPECT_TRUE(access.Check({""}, Right::kAttach).ok());
  ASSERT_TRUE(access
                  .SetTokens("# a comment\r\n\r\nnodes\twrite  nnnnnnnnnnnnnnnn\r\n"
                             " ops Read, attach oooooooooooooooo # and another")
                  .ok());
  EXPECT_EQ(access.Check({"Bearer nnnnnnnnnnnnnnnn"}, Right::kWrite)->name, "nodes");
  EXPECT_EQ(access.Check({"bearer  oooooooooooooooo"}, Right::kAttach)->name, "ops");
  EXPECT_TRUE(
      absl::IsPermissionDenied(access.Check({"Bearer nnnnnnnnnnnnnnnn"}, Right::kRead).status()));
  EXPECT_TRUE(
      absl::IsPermissionDenied(access.Check({"Bearer oooooooooooooooo"}, Right::kWrite).status()));
  for (const char* header : {"", "Bearer ", "Bearer nnnnnnnnnnnnnnn", "nnnnnnnnnnnnnnnn"})
    EXPECT_TRUE(absl::IsUnauthenticated(access.Check({header}, Right::kWrite).status())) << header;
}

TEST(Access, AFaultNamesItsLineButNoTokenAndChangesNothing) {
  Access access(Access::Callers::kAnyone);
  ASSERT_TRUE(access.SetTokens("old read oooooooooooooooo").ok());
  for (const char* line : {"secretsecretsecret", "a secretsecretsecret read", "a read secret",
                           "a fly secretsecretsecret", "b read aaaaaaaaaaaaaaaa"}) {
    const std::string error(
        access.SetTokens(std::string("a read aaaaaaaaaaaaaaaa\n") + line).message());
    EXPECT_THAT(error, testing::AllOf(HasSubstr("line 2"), testing::Not(HasSubstr("secret"))));
  }
  EXPECT_FALSE(access.SetTokens("# none\n").ok());
  EXPECT_TRUE(access.Check({"Bearer oooooooooooooooo"}, Right::kRead).ok());
}

TEST(Access, WithoutTokensALocalUserGetsOnlyWhatIsTheirs) {
  const Access access(Access::Callers::kLocalUsers, {61002});
  EXPECT_EQ(access.Check({.user = 0}, Right::kAttach)->only_user, std::nullopt);
  EXPECT_EQ(access.Check({.user = 61001}, Right::kRead)->only_user, 61001);
  EXPECT_EQ(access.Check({.user = 61002}, Right::kRead)->only_user, std::nullopt);
  EXPECT_FALSE(access.Check({.user = 61002}, Right::kWrite).ok());
  EXPECT_FALSE(access.Check({.user = 61002}, Right::kAttach).ok());
  EXPECT_FALSE(access.Check({}, Right::kRead).ok());
}

TEST(Access, ANodesCertificateCannotAttachElsewhere) {
  const Access access(Access::Callers::kCertified);
  EXPECT_TRUE(access.Check({""}, Right::kWrite).ok());
  EXPECT_TRUE(absl::IsPermissionDenied(access.Check({""}, Right::kAttach).status()));
}

}  // namespace
}  // namespace stepscope
