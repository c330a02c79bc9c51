#include "daemon/admission.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/caller.h"
#include "daemon/memory_account.h"
#include "render/notices.h"

namespace stepscope {
namespace {

using testing::HasSubstr;

Holding Of(uint32_t uid, uint32_t hz) { return {{.everything = uid == 0, .uid = uid}, hz}; }

std::string Answer(const Config& config, const Holding& wanted,
                   const std::vector<Holding>& others = {}, int64_t memory = 0) {
  const absl::StatusOr<Grant> grant = Admit(config, wanted, others, memory);
  if (!grant.ok()) return std::string(grant.status().message());
  return grant->warnings.empty() ? std::to_string(grant->hz) : Render(grant->warnings[0]).text();
}

TEST(Admit, AUsersAttachmentsShareOneRate) {
  const Config config;
  EXPECT_EQ(Answer(config, Of(1, 999), {Of(1, 999), Of(2, 2000), Of(0, 9999)}), "999");
  EXPECT_THAT(Answer(config, Of(1, 999), {Of(1, 1500)}), HasSubstr("at 500 Hz and not 999"));
  EXPECT_THAT(Answer(config, Of(1, 99), {Of(1, 2000)}), HasSubstr("all of your 2000 Hz"));
  EXPECT_EQ(Answer(config, Of(0, 9999), {Of(0, 9999)}), "9999");
}

TEST(Admit, KeepsToTheOperatorsLimits) {
  Config config;
  config.budget.max_hz = 500;
  config.users.max_attachments = 1;
  EXPECT_THAT(Answer(config, Of(0, 999)), HasSubstr("at 500 Hz"));
  EXPECT_THAT(Answer(config, Of(1, 99), {Of(1, 99)}), HasSubstr("you have 1 attachment"));
  EXPECT_THAT(Answer(config, Of(0, 99), {}, config.daemon.memory), HasSubstr("ceiling of 2 GB"));
  const std::vector<Holding> crowd(28, Of(2, 99));
  EXPECT_THAT(Answer(config, Of(1, 99), crowd), HasSubstr("for users"));
  EXPECT_EQ(Answer(config, Of(0, 99), crowd), "99");
  config.users.allow = false;
  EXPECT_THAT(Answer(config, Of(1, 99)), HasSubstr("root only"));
}

TEST(Admit, RulesLeaveRoomForUsers) {
  const Holding of_rule{.hz = 99, .by_rule = true};
  const std::vector<Holding> crowd(20, of_rule);
  EXPECT_THAT(Answer(Config(), of_rule, crowd), HasSubstr("rules have 20 runs"));
  EXPECT_EQ(Answer(Config(), Of(1, 99), crowd), "99");
}

TEST(ChooseToEnd, TakesFromTheUserWhoHasTheMost) {
  Config config;
  std::vector<Holding> holdings = {Of(1, 99), Of(2, 99), Of(2, 99)};
  holdings[0].memory_bytes = 50;
  holdings[1].memory_bytes = 30;
  holdings[2].memory_bytes = 40;
  config.daemon.memory = 120;
  EXPECT_EQ(ChooseToEnd(config, holdings, 0), std::nullopt);
  EXPECT_EQ(ChooseToEnd(config, holdings, 1), 2);
}

TEST(Yama, LetsAUserTraceDescendantsAtMost) {
  EXPECT_TRUE(CheckYama(0, /*is_descendant=*/false).ok());
  EXPECT_TRUE(CheckYama(1, /*is_descendant=*/true).ok());
  EXPECT_FALSE(CheckYama(1, /*is_descendant=*/false).ok());
  EXPECT_FALSE(CheckYama(2, /*is_descendant=*/true).ok());
}

TEST(MemoryAccount, CountsWhatItsScopeAllocatesUntilThatIsFreed) {
  const MemoryAccount account;
  const std::string outside(30 << 20, 'x');
  {
    const MemoryAccount::Scope scope(account);
    const std::string inside(20 << 20, 'x');
    EXPECT_NEAR(account.bytes(), inside.size(), 5 << 20);
  }
  EXPECT_LT(account.bytes(), 1 << 20);
  EXPECT_GT(MemoryAccount::SharedBytes(), outside.size());
}

}  // namespace
}  // namespace stepscope
