#include "tools/cli/record_options.h"

#include "daemon/config/attach_options.h"
#include "tools/cli/daemon_link.h"

namespace stepscope {

void RecordOptions::AddTo(FlagSet& flags) {
  AddAttachFlags(flags, &request);
  flags.AddString("-o, --output FILE", "keep the recording, replacing any file there", &output);
  flags.AddSwitch("-q, --quiet", "print no progress and no report", &quiet);
  AddSocketFlag(flags, &socket);
}

}  // namespace stepscope
