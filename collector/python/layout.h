#ifndef STEPSCOPE_COLLECTOR_PYTHON_LAYOUT_H_
#define STEPSCOPE_COLLECTOR_PYTHON_LAYOUT_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "collector/bpf/python_records.h"

namespace stepscope {

inline constexpr int kOldestPythonMinor = 9;
inline constexpr int kNewestPythonMinor = 15;
// The layout of a later free-threaded build has not been checked against one.
inline constexpr int kNewestFreeThreadedMinor = 14;

struct PythonVersion {
  int major = 0;  // Zero if it is not known.
  int minor = 0;
  bool free_threaded = false;
};

// A row of the table of layouts, as tools/dev/python_tables.py prints it for each version.
struct LayoutField {
  const char* name;
  __s16 python_layout::* member;
  std::array<int16_t, 9> values;
};
std::span<const LayoutField> LayoutFields();

// Nothing for a version that the table lacks.
std::optional<python_layout> LayoutFor(const PythonVersion& version);

// From 3.13 the runtime begins with the offsets of its larger structs, which a patch release may
// move. Returns false, and changes nothing, if `published` cannot be such a list.
bool AdoptPublishedOffsets(std::span<const uint8_t> published, python_layout* layout);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_LAYOUT_H_
