#include "collector/feed/kernel_version.h"

#include <sys/utsname.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/file.h"

namespace stepscope {

std::optional<KernelVersion> KernelVersion::Parse(absl::string_view text) {
  const std::vector<absl::string_view> numbers =
      absl::StrSplit(text.substr(0, text.find_first_not_of("0123456789.")), '.');
  KernelVersion version;
  const bool is_version = numbers.size() >= 2 && absl::SimpleAtoi(numbers[0], &version.major) &&
                          absl::SimpleAtoi(numbers[1], &version.minor) &&
                          (numbers.size() == 2 || absl::SimpleAtoi(numbers[2], &version.patch));
  return is_version ? std::optional(version) : std::nullopt;
}

KernelVersion KernelVersion::Of(absl::string_view release, absl::string_view build,
                                absl::string_view signature) {
  KernelVersion version = Parse(release).value_or(KernelVersion());
  // "#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01)", "Ubuntu 6.2.0-39.40-generic 6.2.16"
  for (const absl::string_view text : {build, signature}) {
    for (const absl::string_view word : absl::StrSplit(text, ' ')) {
      const KernelVersion named = Parse(word).value_or(KernelVersion());
      if (version.patch == 0 && named.major == version.major && named.minor == version.minor)
        version = named;
    }
  }
  return version;
}

KernelVersion KernelVersion::Running() {
  utsname system{};
  uname(&system);
  return Of(system.release, system.version, ReadFile("/proc/version_signature").value_or(""));
}

bool KernelVersion::FreezesInUserCopies() const {
  return (*this >= KernelVersion{5, 19} && *this < KernelVersion{6, 1, 36}) ||
         (*this >= KernelVersion{6, 2} && *this < KernelVersion{6, 3, 10});
}

}  // namespace stepscope
