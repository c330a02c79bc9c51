#ifndef STEPSCOPE_TOOLS_TOP_SCREEN_H_
#define STEPSCOPE_TOOLS_TOP_SCREEN_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tools/top/live_text.h"

namespace stepscope {

struct ScreenLine {
  enum class Style : uint8_t { kPlain, kTitle, kHeading, kChart, kDim };

  std::string text;  // Printable. The terminal cuts it at its edge.
  Style style = Style::kPlain;
};

struct ScreenSize {
  size_t columns = 80;
  size_t rows = 24;
};

// At most `size.rows` lines.
std::vector<ScreenLine> LayOutScreen(const v1::Progress& progress, ScreenSize size,
                                     FunctionOrder order);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_TOP_SCREEN_H_
