// Writes a made-up recording to standard output, for the benchmark of reading.
//
// Usage: long_recording STEPS
#include <unistd.h>

#include <cstdlib>

#include "exporter/recording.h"
#include "tests/support/synthetic_run.h"

int main(int argc, char** argv) {
  constexpr int kStepsOfABatch = 1000;
  stepscope::SyntheticRun run("long", {.functions = 4});
  const auto writer = stepscope::MakeRecordingWriter(stepscope::UniqueFd(STDOUT_FILENO));
  for (int64_t left = argc > 1 ? std::strtoll(argv[1], nullptr, 10) : 0; left > 0;
       left -= kStepsOfABatch) {
    if (!writer->Write(run.Next(kStepsOfABatch)).ok()) return 1;
  }
  return 0;
}
