#include "collector/memory/page_map.h"

#include <fcntl.h>

#include "absl/strings/str_cat.h"
#include "model/thread_clock.h"

namespace stepscope {

PageMap::PageMap(int32_t tid, const Rights& rights)
    : file_(open(absl::StrCat("/proc/", tid, "/pagemap").c_str(), O_RDONLY | O_CLOEXEC)) {
  if (!rights.MayTrace(tid)) file_.Reset();
}

PageMap::Page PageMap::At(uint64_t address) const {
  uint64_t entry = 0;
  if (!ReadAt(file_.get(), address / kPageBytes * sizeof entry, &entry, sizeof entry))
    return Page::kUnreadable;
  const auto has_bit = [entry](int bit) { return (entry >> bit & 1) != 0; };
  if (has_bit(61)) return Page::kFileOrShared;
  if (has_bit(62)) return Page::kSwapped;
  return has_bit(63) ? Page::kPrivate : Page::kAbsent;
}

}  // namespace stepscope
