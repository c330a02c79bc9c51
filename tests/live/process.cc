#include "tests/live/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/clock.h"

namespace stepscope {
namespace {

UniqueFd OutputFile() {
  UniqueFd file(memfd_create("output", MFD_CLOEXEC));
  fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

}  // namespace

Words operator+(Words a, const Words& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

bool Eventually(const std::function<bool()>& condition) {
  for (const int64_t deadline = MonotonicNow() + 120 * kSecond; MonotonicNow() < deadline;
       usleep(10'000)) {
    if (condition()) return true;
  }
  return false;
}

Process::Process(const Words& command, const Options& options)
    : out_(OutputFile()), err_(OutputFile()) {
  int ends[2];
  EXPECT_EQ(pipe2(ends, O_CLOEXEC), 0);
  const UniqueFd read_end(ends[0]);
  input_ = UniqueFd(ends[1]);
  pid_ = fork();
  if (pid_ != 0) return;
  dup2(read_end.get(), STDIN_FILENO);
  dup2(out_.get(), STDOUT_FILENO);
  dup2(err_.get(), STDERR_FILENO);
  std::vector<char*> arguments;
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  for (const std::string& entry : options.environment) putenv(const_cast<char*>(entry.c_str()));
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  execvp(arguments[0], arguments.data());
  dprintf(STDERR_FILENO, "cannot run %s\n", arguments[0]);
  _exit(127);
}

Process::~Process() {
  Signal(SIGKILL);
  Wait();
}

std::string Process::out() const { return ReadFile(DescriptorPath(out_.get())).value_or(""); }
std::string Process::err() const { return ReadFile(DescriptorPath(err_.get())).value_or(""); }

bool Process::Says(const std::string& text) const {
  return Eventually([&] { return (out() + err()).find(text) != std::string::npos; });
}

void Process::Signal(int signal) const {
  if (!reaped_ && pid_ > 0) kill(pid_, signal);
}

int Process::Wait(const std::string& input) {
  if (reaped_) return result_;
  EXPECT_TRUE(WriteAll(input_.get(), input).ok());
  input_.Reset();
  int status = 0;
  if (!Eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; })) {
    ADD_FAILURE() << "process " << pid_ << " did not end\n" << err();
    Signal(SIGKILL);
    waitpid(pid_, &status, 0);
  }
  reaped_ = true;
  return result_ = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace stepscope
