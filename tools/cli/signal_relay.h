#ifndef STEPSCOPE_TOOLS_CLI_SIGNAL_RELAY_H_
#define STEPSCOPE_TOOLS_CLI_SIGNAL_RELAY_H_

#include <sys/types.h>

#include "base/file.h"
#include "base/signals.h"

namespace stepscope {

// Passes the signals that are sent to stepscope on to its command, but not those sent to their
// whole process group: the command has these already, and many programs take a second SIGINT or
// SIGTERM as "quit without saving". A signal does not say how it was addressed, so a witness
// process waits in the group, and is asked whether it got the signal too. Make it before any
// thread.
class SignalRelay {
 public:
  // `command` must not be reaped while this is in use.
  explicit SignalRelay(pid_t command);
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  const SignalReader& signals() const { return signals_; }
  void PassOn(const signalfd_siginfo& signal) const;

 private:
  const pid_t command_;
  const SignalReader signals_{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
  pid_t witness_ = -1;
  UniqueFd channel_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_SIGNAL_RELAY_H_
