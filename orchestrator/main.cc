#include <string>
#include <vector>

#include "orchestrator/orchestrator_main.h"

int main(int argc, char** argv) {
  return stepscope::OrchestratorMain(std::vector<std::string>(argv + 1, argv + argc));
}
