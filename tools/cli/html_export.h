#ifndef STEPSCOPE_TOOLS_CLI_HTML_EXPORT_H_
#define STEPSCOPE_TOOLS_CLI_HTML_EXPORT_H_

#include <ostream>

#include "absl/status/status.h"
#include "exporter/formats/step_index.h"
#include "proto/batch.h"

namespace stepscope {

// One page that needs no server: the dashboard's findings, step chart and flame graph, with the
// orchestrator's answers for them.
absl::Status WriteHtml(const BatchSource& source, const StepRange& range, std::ostream& out);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_HTML_EXPORT_H_
