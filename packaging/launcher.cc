// What the tarball and the wheel have in bin/, under the name of each program. It needs no library.
//
// A program names its dynamic loader by an absolute path, so one that may lie anywhere cannot name
// its own. This runs a loader by hand, and tells it where the bundled libraries are:
//
//   bin/NAME                       this launcher
//   libexec/stepscope/programs/    all, which acts as NAME says, and the static dump
//   libexec/stepscope/libraries/   all but glibc
//   libexec/stepscope/glibc/       only for a host whose own is older, or that has none
//
// The host's libraries, such as a GPU driver's, need at most the host's glibc. So they can be
// loaded beside whichever of the two is newer.
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/hidden_variables.h"

namespace {

constexpr char kHostLoader[] = "/lib64/ld-linux-x86-64.so.2";
constexpr char kUnpackAgain[] = "unpack stepscope again, on a file system that allows programs";

// The N of glibc 2.N, from the text that a loader prints for --version. Zero before 2.33.
int GlibcMinorOf(const std::string& loader) {
  constexpr std::string_view kBeforeMinor = "release version 2.";
  const std::unique_ptr<FILE, decltype(&std::fclose)> file(std::fopen(loader.c_str(), "re"),
                                                           std::fclose);
  std::string bytes(1 << 19, '\0');
  bytes.resize(file == nullptr ? 0 : std::fread(bytes.data(), 1, bytes.size(), file.get()));
  const size_t at = bytes.find(kBeforeMinor);
  return at == std::string::npos
             ? 0
             : static_cast<int>(std::strtol(&bytes[at + kBeforeMinor.size()], nullptr, 10));
}

int Fail(const std::string& path, const char* remedy) {
  std::fprintf(stderr, "stepscope: cannot use %s (%s); %s\n", path.c_str(), std::strerror(errno),
               remedy);
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  const std::unique_ptr<char, decltype(&std::free)> resolved(realpath("/proc/self/exe", nullptr),
                                                             std::free);
  if (resolved == nullptr) return Fail("/proc/self/exe", "mount /proc");
  const std::string self = resolved.get();
  const size_t slash = self.rfind('/');
  const std::string home = self.substr(0, self.rfind('/', slash - 1) + 1) + "libexec/stepscope/";
  const std::string program = home + "programs/all";
  if (access(program.c_str(), R_OK) != 0)
    return Fail(program, "keep bin/ and libexec/ together, and use a link in place of a copy");

  argv[0] = resolved.get();
  if (self.ends_with("/stepscope") && argc > 1 && std::string_view(argv[1]) == "dump") {
    const std::string dump = home + "programs/dump";
    execv(dump.c_str(), argv);
    return Fail(dump, kUnpackAgain);
  }

  std::string loader = home + "glibc/ld-linux-x86-64.so.2";
  // The loader knows $ORIGIN as the program's folder, whose own path may have a colon in it.
  std::string folders = "$ORIGIN/../libraries";
  const bool uses_own_glibc = GlibcMinorOf(kHostLoader) < GlibcMinorOf(loader);
  if (uses_own_glibc) folders += ":$ORIGIN/../glibc";
  if (const char* users = std::getenv("LD_LIBRARY_PATH"); users != nullptr && *users != '\0')
    folders.append(":").append(users);
  if (!uses_own_glibc) loader = kHostLoader;

  // What is preloaded for the job may not fit the bundled libraries.
  std::deque<std::string> hidden;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("LD_PRELOAD=") || text.starts_with("LD_AUDIT="))
      *entry = hidden.emplace_back(stepscope::kHiddenVariablePrefix).append(text).data();
  }

  std::vector<const char*> words = {self.c_str(),     "--argv0",       self.c_str(),
                                    "--library-path", folders.c_str(), program.c_str()};
  if (argc > 0) words.insert(words.end(), argv + 1, argv + argc);
  words.push_back(nullptr);
  execv(loader.c_str(), const_cast<char**>(words.data()));
  return Fail(loader, kUnpackAgain);
}
