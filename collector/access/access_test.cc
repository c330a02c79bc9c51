#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/capability.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "collector/access/target_root.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr uint64_t kHost = 1;

Rights User() { return {.everything = false, .uid = 1000, .gid = 100, .user_namespace = kHost}; }

TraceFacts OwnJob() {
  return {.uids = {1000, 1000, 1000},
          .gids = {100, 100, 100},
          .file_owner = 1000,
          .namespaces = {{kHost, 0}}};
}

TEST(Rights, FollowTheKernelsRuleForPtrace) {
  const auto why = [](const auto& change) {
    TraceFacts facts = OwnJob();
    change(facts);
    return User().WhyNotTrace(facts);
  };
  EXPECT_EQ(why([](TraceFacts&) {}), "");
  EXPECT_THAT(why([](TraceFacts& job) { job.uids = {0, 0, 0}; }), HasSubstr("another user"));
  EXPECT_THAT(why([](TraceFacts& job) { job.uids[2] = 0; }), HasSubstr("setuid"));
  EXPECT_THAT(why([](TraceFacts& job) { job.gids[1] = 5; }), HasSubstr("group"));
  EXPECT_THAT(why([](TraceFacts& job) { job.capabilities = 1; }), HasSubstr("capabilities"));
  EXPECT_THAT(why([](TraceFacts& job) { job.file_owner = 0; }), HasSubstr("not to be traced"));
  EXPECT_EQ(Rights().WhyNotTrace(OwnJob()), "");
}

TEST(Rights, CoverOnesOwnRootlessContainerAndNoOther) {
  TraceFacts contained{.uids = {100'000, 100'000, 100'000},
                       .capabilities = UINT32_MAX,
                       .file_owner = 100'000,
                       .namespaces = {{3, 100'000}, {2, 1000}, {kHost, 0}}};
  EXPECT_EQ(User().WhyNotTrace(contained), "");
  contained.namespaces[1].owner = 1001;
  EXPECT_NE(User().WhyNotTrace(contained), "");

  Rights inside = User();
  inside.user_namespace = 2;
  inside.capabilities = uint64_t{1} << CAP_SYS_PTRACE;
  EXPECT_EQ(inside.WhyNotTrace(contained), "");
  EXPECT_THAT(inside.WhyNotTrace(OwnJob()), HasSubstr("namespace"));
}

TEST(TargetRoot, OpensOnlyWhatTheUserCouldRead) {
  const fs::path top = "/tmp/access-test." + std::to_string(getpid());
  fs::create_directories(top / "closed/open");
  for (const char* name : {"public", "secret", "closed/open/file"}) {
    std::ofstream(top / name) << name;
    fs::permissions(top / name, fs::perms(name[0] == 's' ? 0600 : 0644));
  }
  fs::permissions(top, fs::perms(0755));
  fs::permissions(top / "closed", fs::perms(0700));
  fs::create_symlink("public", top / "to_public");
  fs::create_symlink(top / "closed/open/file", top / "to_closed");
  fs::create_symlink("loop", top / "loop");
  ASSERT_EQ(mkfifo((top / "pipe").c_str(), 0666), 0);

  const TargetRoot all = TargetRoot::Of(getpid(), AllRights());
  const auto stranger = std::make_shared<Rights>(Rights{false, getuid() + 1, getgid() + 1});
  EXPECT_FALSE(TargetRoot::Of(getpid(), stranger).valid());
  const TargetRoot limited = TargetRoot::Of(getpid(), stranger).Own();
  for (const char* name : {"public", "to_public"}) EXPECT_TRUE(limited.Open(top / name).valid());
  for (const char* name : {"secret", "closed/open/file", "to_closed"}) {
    EXPECT_TRUE(all.Open(top / name).valid()) << name;
    EXPECT_FALSE(limited.Open(top / name).valid()) << name;
  }
  for (const char* name : {"pipe", "loop", "none"}) {
    EXPECT_FALSE(all.Open(top / name).valid() || limited.Open(top / name).valid()) << name;
  }
  fs::remove_all(top);
}

}  // namespace
}  // namespace stepscope
