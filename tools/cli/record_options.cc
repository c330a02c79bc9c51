#include "tools/cli/record_options.h"

#include "absl/strings/str_cat.h"
#include "daemon/config/attach_options.h"
#include "daemon/control_socket.h"

namespace stepscope {

void AddSocketFlag(FlagSet& flags, std::string* socket) {
  flags.AddString("--socket PATH", absl::StrCat("the daemon to use (", kDefaultSocket, ")"),
                  socket);
}

void RecordOptions::AddTo(FlagSet& flags) {
  AddAttachFlags(flags, &request);
  flags.AddString("-o, --output FILE", "keep the recording, replacing any file there", &output);
  flags.AddSwitch("-q, --quiet", "print no progress and no report", &quiet);
  AddSocketFlag(flags, &socket);
}

}  // namespace stepscope
