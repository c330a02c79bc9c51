#include <string>
#include <vector>

#include "tools/cli/command_main.h"

int main(int argc, char** argv) {
  return stepscope::CommandMain(std::vector<std::string>(argv + 1, argv + argc));
}
