// All three programs in one file, for the tarball and the wheel: most of their code is the same.
#include <cerrno>
#include <string>
#include <string_view>
#include <vector>

#include "base/installation.h"
#include "daemon/daemon_main.h"
#include "orchestrator/orchestrator_main.h"
#include "tools/cli/command_main.h"

int main(int argc, char** argv) {
  stepscope::AdoptLaunch();
  const std::string_view name = program_invocation_short_name;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (name == "stepscoped") return stepscope::DaemonMain(arguments);
  if (name == "stepscope-orchestrator") return stepscope::OrchestratorMain(arguments);
  return stepscope::CommandMain(arguments);
}
