#ifndef STEPSCOPE_TOOLS_CLI_HELD_CHILD_H_
#define STEPSCOPE_TOOLS_CLI_HELD_CHILD_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "collector/process/procfs.h"

namespace stepscope {

// The file that a command's first word names, as a shell would find it. NotFound or
// PermissionDenied if it cannot be run.
absl::StatusOr<std::string> FindProgram(const std::string& word);

// The programs that a command names, and the libraries that the dynamic loader would give them.
// Later words count too, for commands such as "env A=1 ./job" and "taskset -c 0 ./job".
std::vector<std::string> ExpectedFiles(const std::string& program,
                                       const std::vector<std::string>& command);

// A forked child that execs its command when it is released, so that probes can be set first. If it
// never is, it exits without having run anything. Make it before any thread or change to signals.
class HeldChild {
 public:
  static absl::StatusOr<HeldChild> Fork(const std::string& program,
                                        const std::vector<std::string>& command);

  const ProcessHandle& process() const { return process_; }
  // Returns once the exec has succeeded or failed.
  absl::Status Release();
  // Waits for its end. A death by signal N gives 128 + N, as in a shell.
  int Wait();

 private:
  HeldChild(ProcessHandle process, UniqueFd channel, std::string program)
      : process_(std::move(process)), channel_(std::move(channel)), program_(std::move(program)) {}

  ProcessHandle process_;
  UniqueFd channel_;
  std::string program_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_HELD_CHILD_H_
