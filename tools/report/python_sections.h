#ifndef STEPSCOPE_TOOLS_REPORT_PYTHON_SECTIONS_H_
#define STEPSCOPE_TOOLS_REPORT_PYTHON_SECTIONS_H_

#include <span>
#include <string>

#include "tools/report/run_data.h"
#include "tools/report/series_steps.h"

namespace stepscope {

// From the outermost Python frame to the innermost. Empty if the stack has none.
std::span<const v1::Function* const> PythonPart(std::span<const v1::Function* const> stack);

// Each is empty where it has nothing to say.

// The lines that a series' Python code was at, by wall time.
std::string PythonLines(const RunData& run, const SeriesSteps& steps);
// How much of a series' time went to the GIL and to garbage collection.
std::string GilAndGarbage(const RunData& run, const SeriesSteps& steps);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_PYTHON_SECTIONS_H_
