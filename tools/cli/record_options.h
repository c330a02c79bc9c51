#ifndef STEPSCOPE_TOOLS_CLI_RECORD_OPTIONS_H_
#define STEPSCOPE_TOOLS_CLI_RECORD_OPTIONS_H_

#include <string>

#include "base/flags.h"
#include "proto/control.pb.h"

namespace stepscope {

// What run and attach have in common.
struct RecordOptions {
  // The flags write into this object.
  void AddTo(FlagSet& flags);

  v1::AttachRequest request;
  std::string output;
  std::string socket;
  bool quiet = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_RECORD_OPTIONS_H_
