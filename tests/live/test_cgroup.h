#ifndef STEPSCOPE_TESTS_LIVE_TEST_CGROUP_H_
#define STEPSCOPE_TESTS_LIVE_TEST_CGROUP_H_

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/live/live_test.h"

namespace stepscope {

// A cgroup of the test's own, in whichever version has the controller.
class TestCgroup {
 public:
  explicit TestCgroup(const std::string& controller)
      : is_unified_(std::filesystem::exists("/sys/fs/cgroup/cgroup.controllers")),
        folder_(absl::StrCat("/sys/fs/cgroup/", is_unified_ ? "" : controller + "/",
                             "stepscope-test-", getpid())) {
    std::error_code error;
    std::filesystem::create_directory(folder_, error);
  }
  // One below another, which must outlive it.
  TestCgroup(const TestCgroup& parent, const std::string& name)
      : is_unified_(parent.is_unified_), folder_(parent.folder_ + "/" + name) {
    if (is_unified_) parent.Set("cgroup.subtree_control", "+cpu");
    std::error_code error;
    std::filesystem::create_directory(folder_, error);
  }
  ~TestCgroup() {
    Eventually([this] { return rmdir(folder_.c_str()) == 0 || errno != EBUSY; });
  }

  bool is_unified() const { return is_unified_; }
  std::string name() const { return std::filesystem::path(folder_).filename(); }
  bool Set(const std::string& file, const std::string& value) const {
    return (std::ofstream(folder_ + "/" + file) << value << std::flush).good();
  }
  Words Inside(const Words& command) const {
    return Words{"sh", "-c", R"(echo $$ > "$0"/cgroup.procs && exec "$@")", folder_} + command;
  }

 private:
  const bool is_unified_;
  const std::string folder_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TESTS_LIVE_TEST_CGROUP_H_
