#include "tests/live/service_test.h"

#include <filesystem>
#include <fstream>
#include <regex>

namespace stepscope {

namespace fs = std::filesystem;

Words As(int uid, const Words& command) {
  const std::string id = std::to_string(uid);
  if (uid == 0) return command;
  return Words{"/usr/bin/setpriv", "--reuid",     id,    "--regid", id,
               "--clear-groups",   "--pdeathsig", "KILL"} +
         command;
}

void UsersTest::SetUp() {
  LiveTest::SetUp();
  if (!IsSkipped()) fs::permissions(Path(""), fs::perms::all);
}

std::string UsersTest::Public(const std::string& path, const std::string& name) {
  std::string copy = Path(name.empty() ? fs::path(path).filename().string() : name);
  if (fs::copy_file(path, copy, fs::copy_options::skip_existing))
    fs::permissions(copy, fs::perms(0755));
  return copy;
}

std::unique_ptr<Process> UsersTest::StartJob(int uid, const Words& environment,
                                             const std::string& name) {
  auto job = std::make_unique<Process>(As(
      uid, Words{"env"} + environment + Words{Public(Workload("native_steps"), name), "100000"}));
  EXPECT_TRUE(job->Says("index"));
  return job;
}

void ServiceTest::WriteConfig(const std::string& text) { std::ofstream(Path("config")) << text; }

void ServiceTest::StartDaemon(const std::string& config) {
  // The tests then mean the same on a host with Yama.
  WriteConfig(config + "\n[users]\nyama = no\n");
  daemon_.reset();
  daemon_ =
      std::make_unique<Process>(Words{Built("daemon/stepscoped"), "--socket", Path("socket"),
                                      "--state-dir", Path("state"), "--config", Path("config")},
                                options_);
  ASSERT_TRUE(daemon_->Says("listening")) << daemon_->err();
}

std::string ServiceTest::Call(int uid, const Words& arguments, int expected_exit) {
  Process cli(As(uid, Words{Public(Cli()), arguments[0], "--socket", Path("socket")} +
                          Words(arguments.begin() + 1, arguments.end())));
  EXPECT_EQ(cli.Wait(), expected_exit) << cli.err();
  return cli.out() + cli.err();
}

std::string ServiceTest::RunIn(const std::string& text) {
  std::smatch match;
  return std::regex_search(text, match, std::regex("\\b[0-9a-f]{16}\\b")) ? match.str() : "";
}

v1::Report ServiceTest::Fetch(const std::string& run, int uid) {
  fs::remove(Recording());  // It may be another user's.
  Call(uid, {"fetch", run, "-o", Recording()});
  return fs::file_size(Recording()) == 0 ? v1::Report() : ReportOf(Recording());
}

std::string ServiceTest::RunOf(const Process& target) {
  std::string run;
  EXPECT_TRUE(Eventually([&] {
    const std::string list = Call(0, {"list"});
    std::smatch match;
    if (std::regex_search(list, match, std::regex("\\b" + target.id() + " +([0-9a-f]{16})")))
      run = match[1];
    return !run.empty();
  })) << daemon_->err();
  return run;
}

}  // namespace stepscope
