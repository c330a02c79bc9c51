#include "collector/feed/kernel_version.h"

#include <gtest/gtest.h>

namespace stepscope {
namespace {

TEST(KernelVersion, KnowsTheKernelsThatCanFreeze) {
  for (const char* release :
       {"5.19.0-50-generic", "6.0.12", "6.1.35-58.amzn2023", "6.2-rc1", "6.2.16", "6.3.9"})
    EXPECT_TRUE(KernelVersion::Of(release, "#1 SMP", "").FreezesInUserCopies()) << release;
  for (const char* release :
       {"5.14.0-427.el9", "5.18.19", "6.1.36", "6.3.10", "6.4.0", "7.3.0", "odd"})
    EXPECT_FALSE(KernelVersion::Of(release, "#1 SMP", "").FreezesInUserCopies()) << release;
}

TEST(KernelVersion, FindsThePatchLevelThatADistributionHides) {
  EXPECT_EQ(KernelVersion::Of("6.1.0-18-amd64",
                              "#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01)", ""),
            KernelVersion(6, 1, 76));
  EXPECT_EQ(KernelVersion::Of("6.1.0-1036-oem", "#36~22.04.1-Ubuntu SMP",
                              "Ubuntu 6.1.0-1036.36-oem 6.1.78\n"),
            KernelVersion(6, 1, 78));
}

}  // namespace
}  // namespace stepscope
