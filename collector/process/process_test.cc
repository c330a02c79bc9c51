#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/clock.h"
#include "collector/process/address_space.h"
#include "collector/process/cgroup_view.h"
#include "collector/process/module_cache.h"
#include "collector/process/perf_map.h"
#include "collector/process/procfs.h"

namespace stepscope {
namespace {

TEST(Maps, KeepsExecutableRangesAndWholePaths) {
  const auto ranges = ParseMaps(
      "1000-2000 r--p 00000000 fe:00 5 /a\n"
      "2000-3000 r-xp 00001000 fe:00 5      /my dir/a (deleted)\n"
      "3000-4000 rwxp 00000000 00:00 0 \n");
  ASSERT_EQ(ranges.size(), 2);
  EXPECT_EQ(ranges[0].path, "/my dir/a (deleted)");
  EXPECT_EQ(ranges[0].file_offset, 0x1000);
  EXPECT_EQ(ranges[1].inode, 0);
}

TEST(AddressSpace, ANewRegionCoversWhatWasThere) {
  AddressSpace space;
  space.Map({10, 50, 1});
  space.Map({60, 70, 2});
  space.Map({20, 30, 3});
  space.Map({45, 65, 4});
  std::string seen;
  for (uint64_t address = 5; address < 75; address += 5) {
    const CodeRegion* region = space.Find(address);
    seen += region == nullptr ? "-" : std::to_string(region->bias);
  }
  EXPECT_EQ(seen, "-113311144442-");
}

TEST(ModuleCache, NamesThisProgramsOwnCodeAndSharesItsFile) {
  ModuleCache cache(AllRights());
  AddressSpace space;
  for (const MappedRange& range : ReadMaps(getpid())) space.Map(cache.RegionFor(getpid(), range));
  const auto address = reinterpret_cast<uint64_t>(&ParseMaps);
  const CodeRegion* region = space.Find(address);
  ASSERT_NE(region, nullptr);
  const SymbolTable& symbols = region->module->symbols();
  EXPECT_NE(symbols.NameOf(*symbols.Covering(address - region->bias)).find("ParseMaps"),
            std::string::npos);
  EXPECT_EQ(cache.OpenPath(getpid(), region->module->path()), region->module);
  EXPECT_EQ(cache.OpenPath(getpid(), "/dev/null"), nullptr);
}

TEST(PerfMap, ALaterEntryReplacesThoseThatItOverlaps) {
  PerfMap map;
  map.AddLines("1000 100 old one\r\n0x1100 0x20 kept\nnot a line\n1080 10 new <one>\n");
  EXPECT_EQ(map.Find(0x1000), nullptr);
  EXPECT_EQ(map.Find(0x108f)->function->name, "new <one>");
  EXPECT_EQ(map.Find(0x1100)->function->name, "kept");
  EXPECT_EQ(map.Find(0x1120), nullptr);
}

TEST(PerfMap, FollowsAFileThatGrowsOrIsRewritten) {
  const TargetProcess self{.pid = getpid(), .inner_pid = getpid(), .rights = AllRights()};
  const std::string path = "/tmp/perf-" + std::to_string(getpid()) + ".map";
  PerfMap map;
  int64_t now_ns = 0;
  const auto name_at = [&](uint64_t address) {
    const FramePtr frame = map.FrameAt(self, address, now_ns += 1'000'000'000);
    return frame == nullptr ? "" : frame->function->name;
  };
  std::ofstream(path) << "10 10 first\n20 10 sec";
  EXPECT_EQ(name_at(0x20), "");
  std::ofstream(path, std::ios::app) << "ond\n";
  EXPECT_EQ(name_at(0x20), "second");
  std::ofstream(path) << "20 10 a longer name than all before it\n";
  EXPECT_EQ(name_at(0x20), "a longer name than all before it");
  EXPECT_EQ(name_at(0x10), "");
  map = PerfMap::AfterExec(MonotonicNow() + kSecond);
  EXPECT_EQ(name_at(0x20), "");
  map = PerfMap::AfterExec(MonotonicNow() - 100 * kSecond);
  EXPECT_NE(name_at(0x20), "");
  // In nanoseconds, this date would not fit 64 bits.
  const timespec far[] = {{.tv_sec = 10'000'000'000}, {.tv_sec = 10'000'000'000}};
  ASSERT_EQ(utimensat(AT_FDCWD, path.c_str(), far, 0), 0);
  map = PerfMap::AfterExec(MonotonicNow() - 100 * kSecond);
  EXPECT_NE(name_at(0x20), "");
  unlink(path.c_str());
}

TEST(Procfs, ACommandLineOutlastsTheMainThread) {
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    std::thread(pause).detach();
    syscall(SYS_exit, 0);
  }
  const std::string path = "/proc/" + std::to_string(child) + "/cmdline";
  while (!ReadFile(path).value_or("").empty()) usleep(1000);
  EXPECT_EQ(ReadProcStrings(child, "cmdline"), ReadProcStrings(getpid(), "cmdline"));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

TEST(CgroupView, AThreadThatExitsIsNotPutInOtherCgroups) {
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) _exit(pause());
  const std::string own = CgroupView::Own().CgroupsOf(child);
  EXPECT_NE(own, "");
  kill(child, SIGKILL);
  siginfo_t info;
  ASSERT_EQ(waitid(P_PID, child, &info, WEXITED | WNOWAIT), 0);
  EXPECT_THAT(CgroupView::Own().CgroupsOf(child), testing::AnyOf("", own));
  waitpid(child, nullptr, 0);
}

TEST(CgroupView, GivesTheHostsPathsInsideACgroupNamespace) {
  const std::string host = testing::TempDir() + "host-cgroups";
  for (const auto& [folder, members] :
       {std::pair("/pods/pod1/a", "9\n77\n"), {"/pods/pod2/b", "7\n"}}) {
    std::filesystem::create_directories(host + folder);
    std::ofstream(host + folder + "/cgroup.procs") << members;
  }
  const std::string own_mount = "1 0 0:1 / /sys/fs/cgroup ro - cgroup2 cgroup rw\n";
  const CgroupView view(own_mount + "2 0 0:1 /../../.. " + host + " ro - cgroup2 cgroup rw\n",
                        "0::/\n", 77);
  EXPECT_EQ(view.WithHostPaths("0::/../../pod2/b\n"), "0::/pods/pod2/b\n");
  EXPECT_EQ(view.WithHostPaths("0::/\n"), "0::/pods/pod1/a\n");
  EXPECT_EQ(view.WithHostPaths("0::/../../..\n"), "0::/\n");
  EXPECT_EQ(view.mounts(), "2 0 0:1 / " + host + " ro - cgroup2 cgroup rw\n");
  EXPECT_EQ(CgroupView(own_mount, "0::/\n", 77).WithHostPaths("0::/../b\n"), "0::/../b\n");
}

}  // namespace
}  // namespace stepscope
