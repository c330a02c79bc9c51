#include <string>
#include <vector>

#include "daemon/daemon_main.h"

int main(int argc, char** argv) {
  return stepscope::DaemonMain(std::vector<std::string>(argv + 1, argv + argc));
}
