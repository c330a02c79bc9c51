#ifndef STEPSCOPE_BASE_SYSTEMD_H_
#define STEPSCOPE_BASE_SYSTEMD_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/strings/string_view.h"
#include "base/file.h"

namespace stepscope {

// By syslog's numbers.
enum class Severity : uint8_t { kError = 3, kWarning = 4, kInfo = 6 };

// One printable line on standard error, with its severity if that is the journal.
void Log(Severity severity, absl::string_view message);

// A service's words with systemd. Without it they do nothing.
namespace systemd {

void SayReady(absl::string_view status);
void SayReloading();
void SayStopping();

// How often FeedWatchdog must be called; -1 if never.
int WatchdogMs();
void FeedWatchdog();

// systemd holds a descriptor until it is dropped or the service is stopped, and so across a
// restart.
void Hold(const std::string& name, int fd);
void Drop(const std::string& name);
// By name. Call it once, before any descriptor is opened.
std::map<std::string, UniqueFd> TakeHeld();

}  // namespace systemd
}  // namespace stepscope

#endif  // STEPSCOPE_BASE_SYSTEMD_H_
