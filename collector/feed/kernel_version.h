#ifndef STEPSCOPE_COLLECTOR_FEED_KERNEL_VERSION_H_
#define STEPSCOPE_COLLECTOR_FEED_KERNEL_VERSION_H_

#include <compare>
#include <optional>

#include "absl/strings/string_view.h"

namespace stepscope {

// The upstream release that a kernel is built from.
struct KernelVersion {
  // Of a text that begins as "6.1.36" or "6.2-rc1" does.
  static std::optional<KernelVersion> Parse(absl::string_view text);
  // From `uname -r`, `uname -v` and /proc/version_signature. Debian and Ubuntu have a patch level
  // of 0 in the first, and the true one in the second or the third.
  static KernelVersion Of(absl::string_view release, absl::string_view build,
                          absl::string_view signature);
  static KernelVersion Running();

  // Whether copying user memory in an interrupt can deadlock the host. Linux commit d319f344561d
  // has fixed that.
  bool FreezesInUserCopies() const;

  auto operator<=>(const KernelVersion&) const = default;

  int major = 0;
  int minor = 0;
  int patch = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_FEED_KERNEL_VERSION_H_
