// `stepscope dump` as a static program, which the launcher of the tarball and the wheel runs in
// place of the whole command. Loading that one's libraries takes five times as long as a dump.
#include <algorithm>
#include <string>
#include <vector>

#include "base/installation.h"
#include "tools/cli/dump_command.h"

// It takes the words of `stepscope dump ...`.
int main(int argc, char** argv) {
  stepscope::AdoptLaunch();
  return stepscope::DumpMain(std::vector<std::string>(argv + std::min(argc, 2), argv + argc));
}
