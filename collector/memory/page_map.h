#ifndef STEPSCOPE_COLLECTOR_MEMORY_PAGE_MAP_H_
#define STEPSCOPE_COLLECTOR_MEMORY_PAGE_MAP_H_

#include <cstdint>

#include "base/file.h"
#include "collector/access/rights.h"

namespace stepscope {

// A program's page table, through /proc/PID/pagemap. Reading it changes nothing in the process. As
// with ProgramMemory, it cannot come to show another program.
class PageMap {
 public:
  enum class Page : uint8_t { kUnreadable, kAbsent, kPrivate, kSwapped, kFileOrShared };

  // Reads nothing unless `rights` may trace the thread.
  PageMap(int32_t tid, const Rights& rights);

  Page At(uint64_t address) const;
  bool is_open() const { return file_.valid(); }

 private:
  UniqueFd file_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_MEMORY_PAGE_MAP_H_
