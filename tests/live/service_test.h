#ifndef STEPSCOPE_TESTS_LIVE_SERVICE_TEST_H_
#define STEPSCOPE_TESTS_LIVE_SERVICE_TEST_H_

#include <memory>
#include <string>

#include "tests/live/live_test.h"

namespace stepscope {

// Ids that belong to nobody.
inline constexpr int kUser = 61001;
inline constexpr int kOtherUser = 61002;

// The command as another user would start it. Root's is left as it is.
Words As(int uid, const Words& command);

// Tests of ordinary users, who cannot reach the build's folder.
class UsersTest : public LiveTest {
 protected:
  void SetUp() override;

  // A copy of a built file that anyone may run.
  std::string Public(const std::string& path, const std::string& name = "");
  // A loop of steps that runs until the test ends.
  std::unique_ptr<Process> StartJob(int uid, const Words& environment = {},
                                    const std::string& name = "job");
};

// With a daemon that has a config file and no orchestrator.
class ServiceTest : public UsersTest {
 protected:
  void WriteConfig(const std::string& text);
  void StartDaemon(const std::string& config = "");
  // The output and the errors of a stepscope command that uses the daemon.
  std::string Call(int uid, const Words& arguments, int expected_exit = 0);
  // The first run id in `text`.
  static std::string RunIn(const std::string& text);
  // A kept recording, as far as it has got. Empty if it has no batch yet.
  v1::Report Fetch(const std::string& run, int uid = 0);
  // Waits until the daemon lists a run of the process.
  std::string RunOf(const Process& target);

  std::unique_ptr<Process> daemon_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TESTS_LIVE_SERVICE_TEST_H_
