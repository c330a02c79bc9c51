#ifndef STEPSCOPE_TOOLS_REPORT_TORCHX_EXPORT_H_
#define STEPSCOPE_TOOLS_REPORT_TORCHX_EXPORT_H_

#include <ostream>

#include "exporter/formats/step_index.h"
#include "tools/report/run_data.h"

namespace stepscope {

// Writes each step that has ended as a TorchxEvent: one line of JSON, in the order of their ends.
absl::Status WriteTorchxEvents(const RunData& run, const StepIndex& index, std::ostream& out);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_TORCHX_EXPORT_H_
