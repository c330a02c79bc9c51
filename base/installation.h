#ifndef STEPSCOPE_BASE_INSTALLATION_H_
#define STEPSCOPE_BASE_INSTALLATION_H_

#include <string>

#include "absl/strings/string_view.h"

namespace stepscope {

// Undoes what the launcher of the tarball and the wheel has had to change. Call it first in main.
void AdoptLaunch();

// A path that starts this same program again.
std::string OwnProgram();
// The absolute path of a file beside this program.
std::string PathBesideOwnProgram(absl::string_view name);
// "sudo PATH ARGUMENTS" of this copy of stepscope, to paste into a shell. sudo would not find its
// name.
std::string CommandAsRoot(absl::string_view arguments);
// The one command that starts a daemon on this host.
std::string CommandThatStartsDaemon();

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_INSTALLATION_H_
