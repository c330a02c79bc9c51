// The daemon with the namespaces, mounts, arguments and capabilities of the DaemonSet's manifest.
#include <filesystem>
#include <fstream>
#include <regex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "proto/fleet.pb.h"
#include "proto/hooks.pb.h"
#include "tests/live/findings_test.h"
#include "tests/live/orchestrator_test.h"
#include "tests/live/service_test.h"
#include "tests/live/test_cgroup.h"

namespace stepscope {
namespace {

using testing::HasSubstr;

constexpr char kPodUid[] = "2c48913c-b29f-11e7-9350-020968147796";

// What a container runtime does, in new namespaces: the container gets its own name, the manifest's
// host paths, and a /sys/fs/cgroup that shows nothing outside it. /host is not ours to create, so
// its paths lie in $0.
constexpr char kEnterPod[] = R"sh(set -e
hostname stepscope-x7k2p
if [ -n "$1" ]; then mkdir -p "$0$1" && mount --rbind /sys/fs/cgroup "$0$1"; fi
umount -l /sys/fs/cgroup
mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs none /var/log
if [ -n "$2" ]; then mkdir -p "$2" && mount --bind -o ro "$0/pods" "$2"; fi
shift 2
exec "$@")sh";

class KubernetesTest : public UsersTest {
 protected:
  std::string InManifest(const std::string& pattern) const {
    std::smatch match;
    return std::regex_search(manifest_, match, std::regex(pattern)) ? match.str(1) : "";
  }
  Words ListInManifest(const std::string& key) const {
    return absl::StrSplit(InManifest(key + R"(: \[(.*)\])"), ", ");
  }
  std::string MountOf(const std::string& host_path) const {
    const std::string volume = InManifest(R"(name: (\w+)\s+hostPath: \{path: )" + host_path + ",");
    return volume.empty() ? "" : InManifest("name: " + volume + R"(, mountPath: ([^,}]+))");
  }

  Words DaemonInPod(const Words& without_capabilities = {}) {
    std::string capabilities = "-all";
    for (const std::string& name : ListInManifest("add")) {
      if (std::ranges::count(without_capabilities, name) == 0)
        capabilities += ",+" + absl::AsciiStrToLower(name);
    }
    const std::string node_variable = InManifest(R"(name: (\w+), valueFrom.*spec\.nodeName)");
    Words command = {"unshare",
                     "--cgroup",
                     "--uts",
                     "--mount",
                     "--ipc",
                     "sh",
                     "-c",
                     kEnterPod,
                     Path(""),
                     MountOf("/sys/fs/cgroup"),
                     MountOf("/var/log/pods"),
                     "setpriv",
                     "--bounding-set",
                     capabilities,
                     Public(Built("daemon/stepscoped")),
                     "--socket",
                     Path("socket"),
                     "--state-dir",
                     Path("state")};
    for (const std::string& word : ListInManifest("args")) {
      command.push_back(
          absl::StrReplaceAll(word, {{"/etc/stepscope/stepscoped.conf", Path("config")},
                                     {"$(" + node_variable + ")", "gpu-7"}}));
    }
    return command;
  }

  void SetUp() override {
    UsersTest::SetUp();
    if (!IsSkipped()) std::filesystem::create_directories(Path("pods/ml_train-0_") + kPodUid);
  }

  const std::string manifest_ = ReadFile(Built("packaging/kubernetes/daemonset.yaml")).value_or("");
};

TEST_F(KubernetesTest, AnotherPodIsMatchedNamedAndFoundThrottled) {
  const TestCgroup node("cpu");
  const TestCgroup pods(node, "kubepods");
  const TestCgroup own_pod(pods, "pod11111111-1111-1111-1111-111111111111");
  const TestCgroup own_container(own_pod, "a");
  const TestCgroup pod(pods, std::string("pod") + kPodUid);
  const TestCgroup container(pod, "b");
  // So that the quota holds it back, and not the host's other work.
  node.is_unified() ? node.Set("cpu.weight", "10000") : node.Set("cpu.shares", "102400");
  if (!pod.Set(pod.is_unified() ? "cpu.max" : "cpu.cfs_quota_us", "50000"))
    GTEST_SKIP() << "needs a cgroup with the CPU controller";
  Orchestrator server(Path("db"));
  const std::string cgroup = absl::StrCat("/", node.name(), "/kubepods/", pod.name());
  std::ofstream(Path("hook")) << "id -u >" << Path("uid") << "; cat >" << Path("event")
                              << "; sleep 600";
  std::ofstream(Path("config")) << "[daemon]\nenvironment = no\n[orchestrator]\naddress = "
                                << server.grpc() << "\n[rule pod]\ncgroup = " << cgroup
                                << "\ncommand = *throttled_job*\nduration = 4s"
                                << "\n[hook file]\nevents = run\ntimeout = 1s\ncommand = /bin/sh "
                                << Path("hook") << "\n";
  const Process daemon(own_container.Inside(DaemonInPod()));
  ASSERT_TRUE(daemon.Says("listening")) << daemon.err();
  const Process job(container.Inside({kDebianPython, "-c", R"(
def train_step(): sum(range(1_000_000))
for step in range(10**6): train_step())",
                                      "throttled_job"}));
  // The hook has run, as another user, and could be ended.
  ASSERT_TRUE(daemon.Says("killed after")) << daemon.err();
  EXPECT_EQ(ReadFile(Path("uid")).value_or(""), "65534\n");
  const auto event = FromJson<v1::HookEvent>(ReadFile(Path("event")).value_or(""));
  EXPECT_EQ(event.run().pid(), job.pid());
  EXPECT_EQ(event.run().host(), "gpu-7");
  EXPECT_EQ(event.run().pod().namespace_() + "/" + event.run().pod().name(), "ml/train-0");
  ASSERT_GE(event.finished().findings_size(), 1);
  EXPECT_EQ(event.finished().findings(0).reason(), v1::REASON_THROTTLED);
  EXPECT_THAT(event.finished().findings(0).text(),
              HasSubstr(cgroup + " has a CPU quota of 0.5 CPU"));
  EXPECT_EQ(server.Read<v1::ListNodesResponse>("nodes").nodes().at(0).status().name(), "gpu-7");
  EXPECT_EQ(server.Read<v1::ListRunsResponse>("runs?search=ml/train-0").runs_size(), 1);
}

TEST_F(KubernetesTest, AHookThatLacksItsCapabilitiesSaysWhich) {
  std::ofstream(Path("config")) << "[hook file]\ncommand = /bin/cat\n";
  Process check(DaemonInPod({"SETUID"}) + Words{"--check"});
  EXPECT_EQ(check.Wait(), 1);
  EXPECT_THAT(check.err(), HasSubstr("the capabilities SETUID, SETGID and KILL"));
}

}  // namespace
}  // namespace stepscope
