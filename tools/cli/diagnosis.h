#ifndef STEPSCOPE_TOOLS_CLI_DIAGNOSIS_H_
#define STEPSCOPE_TOOLS_CLI_DIAGNOSIS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "proto/control.pb.h"

namespace stepscope {

struct Check {
  enum class Verdict : uint8_t { kFine, kOfNoUse, kLimits, kPrevents };

  std::string name;
  std::string state;
  Verdict verdict = Verdict::kFine;
  std::string effect;  // These two are empty unless it limits or prevents.
  std::string fix;
};

// What a host's facts mean for profiling, by the daemon or by a command of its own.
std::vector<Check> Diagnose(const v1::HostFacts& host, bool of_daemon);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_DIAGNOSIS_H_
