#ifndef STEPSCOPE_BASE_SIGNALS_H_
#define STEPSCOPE_BASE_SIGNALS_H_

#include <sys/signalfd.h>

#include <csignal>
#include <initializer_list>

#include "base/file.h"

namespace stepscope {

// Turns signals into reads of a descriptor. Make it before any thread, so that all block them.
class SignalReader {
 public:
  SignalReader(std::initializer_list<int> signals) {
    sigset_t set;
    sigemptyset(&set);
    for (const int signal : signals) sigaddset(&set, signal);
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
    fd_ = UniqueFd(signalfd(-1, &set, SFD_CLOEXEC));
  }

  int fd() const { return fd_.get(); }
  // Waits for the next one.
  signalfd_siginfo Read() const {
    signalfd_siginfo info{};
    ReadUpTo(fd_.get(), &info, sizeof info).IgnoreError();
    return info;
  }

 private:
  UniqueFd fd_;
};

// Makes a closed pipe or a file size limit an error of the write, and not the end of the process.
inline void IgnoreWriteSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_SIGNALS_H_
