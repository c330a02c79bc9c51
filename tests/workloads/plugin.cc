// A library for the cases in shapes.cc, built several times with different names.
#include "tests/workloads/work.h"

extern "C" FRAME void PLUGIN_STEP(int ms) {
  Burn(ms);
  sink = 1;
}
