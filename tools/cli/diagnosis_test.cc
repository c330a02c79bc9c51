#include "tools/cli/diagnosis.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/protos.h"

namespace stepscope {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

// What is wrong with a good host after `change`, as "NAME: FIX".
std::vector<std::string> Fixes(const std::string& change, bool of_daemon = false) {
  auto host = FromText<v1::HostFacts>(R"pb(
    kernel_release: "6.1.0-18"
    capabilities: 0x1ffffffffff
    cpu_count: 8
    paranoid: 2
    max_sample_rate: 100000
    perf_events: true
    btf: true
    uprobes: true
    watchpoints: true
    hardware_counters: true
    kernel_names: true
    descriptor_limit: 65536
  )pb");
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(change, &host));
  std::vector<std::string> fixes;
  for (const Check& check : Diagnose(host, of_daemon)) {
    if (!check.fix.empty()) fixes.push_back(check.name + ": " + check.fix);
  }
  return fixes;
}

TEST(Diagnose, EachLackHasOneFix) {
  EXPECT_THAT(Fixes(""), testing::IsEmpty());
  // A vendor's old kernel may have all that the programs need.
  EXPECT_THAT(Fixes("kernel_release: '5.4.0'"), testing::IsEmpty());
  EXPECT_THAT(Fixes("watchpoints: false"), ElementsAre(HasSubstr("debug registers")));
  EXPECT_THAT(Fixes("kernel_names: false kptr_restrict: 2"),
              ElementsAre(HasSubstr("sysctl kernel.kptr_restrict=1")));
  EXPECT_THAT(Fixes("descriptor_limit: 1024", true), ElementsAre(HasSubstr("LimitNOFILE=4096")));
  EXPECT_THAT(Fixes("ptrace_scope: 1", true), ElementsAre(HasSubstr("yama = no")));
}

TEST(Diagnose, TheFixDependsOnWhoProfiles) {
  const std::string bare = "capabilities: 0 paranoid: 3 perf_events: false bpf_error: 'no' ";
  EXPECT_THAT(Fixes(bare + "uid: 1000"),
              Contains(HasSubstr("Perf events: sudo sysctl kernel.perf_event_paranoid=2")));
  EXPECT_THAT(Fixes(bare + "uid: 1000"), Contains(HasSubstr("BPF: sudo ")));
  EXPECT_THAT(Fixes(bare), Contains(HasSubstr("BPF: start the container with CAP_BPF")));
  EXPECT_THAT(Fixes(bare, true), Contains(HasSubstr("AmbientCapabilities=CAP_BPF CAP_PERFMON")));
  EXPECT_THAT(Fixes(bare), Contains(HasSubstr("--memlock=2162688")));
}

}  // namespace
}  // namespace stepscope
