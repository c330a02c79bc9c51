#ifndef STEPSCOPE_TOOLS_REPORT_STEP_ORDER_H_
#define STEPSCOPE_TOOLS_REPORT_STEP_ORDER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "proto/batch.h"

namespace stepscope {

// Nothing for a step that is to be left out.
using StepKey = std::function<std::optional<std::pair<int64_t, uint32_t>>(const v1::Step&)>;

// Gives a run's steps, with their functions' names, in the order of their keys. Steps with one key
// keep their order. It may read the source twice.
absl::Status VisitInOrder(const BatchSource& source, const StepKey& key_of,
                          const std::function<void(const v1::Step&)>& visit,
                          size_t window_bytes = 24 << 20);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_STEP_ORDER_H_
