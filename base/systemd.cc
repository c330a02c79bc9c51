#include "base/systemd.h"

#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace stepscope {
namespace {

bool LogsToJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status{};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         absl::StrCat(status.st_dev, ":", status.st_ino) == stream;
}

void Notify(const std::string& state) { sd_notify(0, state.c_str()); }

}  // namespace

void Log(Severity severity, absl::string_view message) {
  static const bool to_journal = LogsToJournal();
  if (!to_journal) return Say(message);
  absl::FPrintF(stderr, "<%d>%s\n", static_cast<int>(severity), Printable(message));
}

namespace systemd {

void SayReady(absl::string_view status) { Notify("READY=1\nSTATUS=" + Printable(status)); }
void SayReloading() { Notify("RELOADING=1"); }
void SayStopping() { Notify("STOPPING=1"); }

int WatchdogMs() {
  uint64_t microseconds = 0;
  if (sd_watchdog_enabled(0, &microseconds) <= 0) return -1;
  return static_cast<int>(std::clamp<uint64_t>(microseconds / 3000, 1, 60'000));
}

void FeedWatchdog() { Notify("WATCHDOG=1"); }

void Hold(const std::string& name, int fd) {
  sd_pid_notify_with_fds(0, 0, ("FDSTORE=1\nFDNAME=" + name).c_str(), &fd, 1);
}

void Drop(const std::string& name) { Notify("FDSTOREREMOVE=1\nFDNAME=" + name); }

std::map<std::string, UniqueFd> TakeHeld() {
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(/*unset_environment=*/1, &names);
  std::map<std::string, UniqueFd> held;
  for (int i = 0; i < count; ++i) {
    held[names[i]] = UniqueFd(SD_LISTEN_FDS_START + i);
    std::free(names[i]);
  }
  std::free(static_cast<void*>(names));
  return held;
}

}  // namespace systemd
}  // namespace stepscope
