#include "daemon/hooks/unprivileged.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/installation.h"
#include "base/status.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kKeptOutputBytes = 300;

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
};

// Root in a container may lack these. Without CAP_KILL, a hook would outlast its timeout.
absl::StatusOr<std::optional<Account>> IfSwitchable(Account account) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct own[2] = {};
  constexpr uint32_t kNeeded = 1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_KILL;
  if (syscall(SYS_capget, &header, own) == 0 && (own[0].effective & kNeeded) == kNeeded)
    return account;
  if (account.uid == 0) return std::nullopt;
  return absl::PermissionDeniedError(
      absl::StrCat("the daemon may not run it as user ", account.uid,
                   "; give the daemon the capabilities SETUID, SETGID and KILL"));
}

// Nothing if the command stays the daemon's user.
absl::StatusOr<std::optional<Account>> AccountFor(const std::string& user) {
  if (geteuid() != 0 && user.empty()) return std::nullopt;
  passwd entry{};
  passwd* found = nullptr;
  char strings[4096];
  getpwnam_r(user.empty() ? "nobody" : user.c_str(), &entry, strings, sizeof strings, &found);
  if (found == nullptr && user.empty()) return IfSwitchable({65534, 65534});
  if (found == nullptr)
    return absl::NotFoundError(absl::StrCat("there is no user ", user, "; correct its key user"));
  if (geteuid() == 0) return IfSwitchable({entry.pw_uid, entry.pw_gid});
  if (entry.pw_uid == geteuid()) return std::nullopt;
  return absl::PermissionDeniedError(
      "only a daemon that is root can change user; remove its key user");
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& one : strings) pointers.push_back(const_cast<char*>(one.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// The rest runs between fork and exec, and so keeps to system calls.
bool DropPrivileges(const std::optional<Account>& account) {
  // This is refused under the systemd unit. With no new privileges, the bounding set gives nothing.
  for (int capability = 0; capability < 64; ++capability)
    prctl(PR_CAPBSET_DROP, capability, 0, 0, 0);
  if (account && (syscall(SYS_setgroups, 0, nullptr) != 0 ||
                  syscall(SYS_setresgid, account->gid, account->gid, account->gid) != 0 ||
                  syscall(SYS_setresuid, account->uid, account->uid, account->uid) != 0)) {
    return false;
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct none[2] = {};
  return prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0) == 0 &&
         syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

[[noreturn]] void Become(char* const* words, char* const* environment,
                         const std::optional<Account>& account, int input, int output, int errors) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  if (setsid() >= 0 && dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
      dup2(output, STDERR_FILENO) >= 0 && chdir("/") == 0 &&
      close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0 && DropPrivileges(account) &&
      prctl(PR_SET_PDEATHSIG, SIGKILL) == 0) {
    execve(words[0], words, environment);
  }
  const int error = errno;
  _exit(write(errors, &error, sizeof error) < 0 ? 126 : 127);
}

absl::StatusOr<std::pair<UniqueFd, UniqueFd>> Pipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe");
  return std::pair(UniqueFd(ends[0]), UniqueFd(ends[1]));
}

// Returns whether the process ended by itself.
bool Await(int process, UniqueFd output, int stop_fd, int64_t deadline_ns, std::string* tail) {
  for (int64_t now = MonotonicNow(); now < deadline_ns; now = MonotonicNow()) {
    const int ready = FirstReadable({stop_fd, output.get(), process},
                                    static_cast<int>((deadline_ns - now) / kMillisecond) + 1);
    if (ready == process || ready == stop_fd) return ready == process;
    if (ready < 0) continue;
    char bytes[4096];
    const ssize_t count = read(ready, bytes, sizeof bytes);
    if (count <= 0) output.Reset();
    tail->append(bytes, std::max<ssize_t>(count, 0));
    tail->erase(0, tail->size() - std::min(tail->size(), kKeptOutputBytes));
  }
  return false;
}

}  // namespace

absl::Status CheckRunnable(const UnprivilegedCommand& command) {
  ASSIGN_OR_RETURN(const std::optional<Account> account, AccountFor(command.user));
  const std::string& program = command.words[0];
  if (!program.starts_with('/') || program.starts_with("/proc/")) return absl::OkStatus();
  struct stat file{};
  if (stat(program.c_str(), &file) != 0)
    return WithRemedy(ErrnoError("cannot run ", program), "correct its command");
  const auto [uid, gid] = account.value_or(Account{geteuid(), getegid()});
  const auto may_enter = [&](const struct stat& one) {
    return uid == 0 || (one.st_mode & (one.st_uid == uid   ? S_IXUSR
                                       : one.st_gid == gid ? S_IXGRP
                                                           : S_IXOTH)) != 0;
  };
  if (!may_enter(file) || (file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0)
    return absl::PermissionDeniedError(
        absl::StrCat("user ", uid, " may not run ", program, "; change its mode"));
  for (size_t end = program.find('/', 1); end != std::string::npos;
       end = program.find('/', end + 1)) {
    const std::string folder = program.substr(0, end);
    if (stat(folder.c_str(), &file) != 0 || may_enter(file)) continue;
    return absl::PermissionDeniedError(
        absl::StrCat("user ", uid, " may not enter ", folder, " to run ", program,
                     "; move it to a public folder",
                     program == OwnProgram() ? ", as stepscope install does" : ""));
  }
  return absl::OkStatus();
}

absl::Status RunUnprivileged(const UnprivilegedCommand& command, int stop_fd) {
  ASSIGN_OR_RETURN(const std::optional<Account> account, AccountFor(command.user));
  const UniqueFd input(memfd_create("hook", MFD_CLOEXEC));
  if (!input.valid()) return ErrnoError("cannot hold its input");
  RETURN_IF_ERROR(WriteAll(input.get(), command.input));
  lseek(input.get(), 0, SEEK_SET);
  ASSIGN_OR_RETURN(auto output, Pipe());
  ASSIGN_OR_RETURN(auto errors, Pipe());
  const std::vector<char*> words = Pointers(command.words);
  const std::vector<char*> environment = Pointers(command.environment);
  const pid_t pid = _Fork();
  if (pid < 0) return ErrnoError("cannot start a process");
  if (pid == 0)
    Become(words.data(), environment.data(), account, input.get(), output.second.get(),
           errors.second.get());
  output.second.Reset();
  errors.second.Reset();

  const UniqueFd process(syscall(SYS_pidfd_open, pid, 0));
  std::string tail;
  const bool ended = Await(process.get(), std::move(output.first), stop_fd,
                           MonotonicNow() + command.timeout_ns, &tail);
  // Until it is waited for, its number is no other's.
  kill(-pid, SIGKILL);
  kill(pid, SIGKILL);
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
  if (int error = 0;
      WaitReadable(errors.first.get(), 0) && read(errors.first.get(), &error, sizeof error) > 0) {
    errno = error;
    return WithRemedy(ErrnoError("cannot run ", command.words[0]),
                      "give a program that the hook's user may run");
  }
  if (!ended && WaitReadable(stop_fd, 0))
    return absl::CancelledError("it was killed as the daemon stopped");
  if (!ended) {
    return absl::DeadlineExceededError(absl::StrCat("it was killed after ",
                                                    FormatDuration(command.timeout_ns),
                                                    "; make it quicker, or raise its timeout"));
  }
  if (status == 0) return absl::OkStatus();
  absl::StripAsciiWhitespace(&tail);
  return absl::AbortedError(absl::StrCat(WIFEXITED(status) ? "exit status " : "signal ",
                                         WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status),
                                         tail.empty() ? "" : ": ", tail));
}

}  // namespace stepscope
