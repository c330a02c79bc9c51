#include "tools/cli/held_child.h"

#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kMaxPrograms = 4;
constexpr size_t kMaxExpectedFiles = 400;

bool IsProgram(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         access(path.c_str(), X_OK) == 0;
}

std::vector<char*> Pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// The dynamic loader that an ELF program names, or else "".
std::string LoaderOf(const std::string& program) {
  const UniqueFd file(open(program.c_str(), O_RDONLY | O_CLOEXEC));
  Elf64_Ehdr header{};
  if (!ReadAt(file.get(), 0, &header, sizeof header) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return "";
  Elf64_Phdr segment{};
  for (int i = 0; i < header.e_phnum &&
                  ReadAt(file.get(), header.e_phoff + i * sizeof segment, &segment, sizeof segment);
       ++i) {
    char path[256] = {};
    if (segment.p_type == PT_INTERP && segment.p_filesz < sizeof path &&
        ReadAt(file.get(), segment.p_offset, path, segment.p_filesz)) {
      return path;
    }
  }
  return "";
}

// The output of "LOADER --list PROGRAM", which resolves libraries without running the program.
std::string ListLibraries(const std::string& program) {
  // A word of the command need not be something that it runs, so only the system's loaders are.
  const std::string loader = LoaderOf(program);
  int ends[2];
  if (!(loader.starts_with("/lib") && BaseName(loader).substr(0, 3) == "ld-" &&
        loader.find("..") == std::string::npos) ||
      pipe2(ends, O_CLOEXEC) != 0) {
    return "";
  }
  const UniqueFd output(ends[0]);
  UniqueFd input(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDERR_FILENO);
  const std::vector<std::string> command = {loader, "--list", program};
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, loader.c_str(), &actions, nullptr, Pointers(command).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return "";
  input.Reset();
  std::string text = ReadAll(output.get()).value_or("");
  waitpid(pid, nullptr, 0);
  return text;
}

}  // namespace

absl::StatusOr<std::string> FindProgram(const std::string& word) {
  if (word.find('/') != std::string::npos) {
    if (IsProgram(word)) return word;
    if (access(word.c_str(), F_OK) == 0) {
      return absl::PermissionDeniedError(
          absl::StrCat(word, " is not an executable file; check it with ls -l"));
    }
    return absl::NotFoundError(absl::StrCat("there is no file ", word, "; check the path"));
  }
  const char* path = std::getenv("PATH");
  for (const absl::string_view folder :
       absl::StrSplit(path == nullptr ? "/usr/bin:/bin" : path, ':')) {
    std::string candidate = absl::StrCat(folder.empty() ? "." : folder, "/", word);
    if (IsProgram(candidate)) return candidate;
  }
  return absl::NotFoundError(
      absl::StrCat("there is no command '", word, "' in PATH; give its path, as in ./", word));
}

std::vector<std::string> ExpectedFiles(const std::string& program,
                                       const std::vector<std::string>& command) {
  std::vector<std::string> files;
  const auto add = [&](const std::string& path) {
    std::error_code error;
    const std::string real = std::filesystem::canonical(path, error);
    const bool is_new = !error && Printable(real) == real && files.size() < kMaxExpectedFiles &&
                        std::ranges::count(files, real) == 0;
    if (is_new) files.push_back(real);
    return is_new;
  };
  std::vector<std::string> candidates = {program};
  for (size_t i = 1; i < command.size(); ++i) {
    for (const absl::string_view word :
         absl::StrSplit(command[i], absl::ByAnyChar(" ;&|"), absl::SkipEmpty())) {
      candidates.emplace_back(word);
    }
  }
  size_t programs = 0;
  for (const std::string& candidate : candidates) {
    const absl::StatusOr<std::string> found = FindProgram(candidate);
    if (!found.ok() || !add(*found)) continue;
    const std::string listing = ListLibraries(std::string(files.back()));
    for (absl::string_view line : absl::StrSplit(listing, '\n')) {
      const size_t arrow = line.find(" => ");
      line.remove_prefix(arrow == absl::string_view::npos ? std::min<size_t>(1, line.size())
                                                          : arrow + 4);
      add(std::string(line.substr(0, line.rfind(" (0x"))));
    }
    if (++programs == kMaxPrograms) break;
  }
  return files;
}

absl::StatusOr<HeldChild> HeldChild::Fork(const std::string& program,
                                          const std::vector<std::string>& command) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return ErrnoError("cannot make a socket");
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  const std::vector<char*> arguments = Pointers(command);
  // With SIGCHLD ignored the exit status would be thrown away. The command inherits it as it was.
  const auto inherited = std::signal(SIGCHLD, SIG_DFL);
  const pid_t pid = fork();
  if (pid < 0)
    return WithRemedy(ErrnoError("cannot fork"), "check the limit of processes (ulimit -u)");
  if (pid == 0) {
    ours.Reset();
    std::signal(SIGCHLD, inherited);
    if (char go = 0; TEMP_FAILURE_RETRY(read(theirs.get(), &go, 1)) == 1) {
      execvp(program.c_str(), arguments.data());
      const int error = errno;
      send(theirs.get(), &error, sizeof error, MSG_NOSIGNAL);
    }
    _exit(126);
  }
  ASSIGN_OR_RETURN(ProcessHandle process, ProcessHandle::Open(pid));
  return HeldChild(std::move(process), std::move(ours), program);
}

absl::Status HeldChild::Release() {
  send(channel_.get(), "", 1, MSG_NOSIGNAL);
  int error = 0;
  if (ReadUpTo(channel_.get(), &error, sizeof error).value_or(0) != sizeof error)
    return absl::OkStatus();
  return WithRemedy(absl::ErrnoToStatus(error, absl::StrCat("cannot run ", program_)),
                    "check that it, and any interpreter that it names, runs by itself");
}

int HeldChild::Wait() {
  channel_.Reset();
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(process_.pid(), &status, 0));
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace stepscope
