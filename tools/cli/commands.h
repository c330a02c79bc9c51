#ifndef STEPSCOPE_TOOLS_CLI_COMMANDS_H_
#define STEPSCOPE_TOOLS_CLI_COMMANDS_H_

#include <ostream>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "collector/process/procfs.h"
#include "tools/cli/output_file.h"
#include "tools/cli/record_options.h"
#include "tools/cli/recording_file.h"

namespace stepscope {

// Each takes the arguments after its name, and returns the exit code.
int RunMain(std::span<const std::string> arguments);
int AttachMain(std::span<const std::string> arguments);
int DiagnoseMain(std::span<const std::string> arguments);
int TopMain(std::span<const std::string> arguments);
int InstallMain(std::span<const std::string> arguments);
int ListMain(std::span<const std::string> arguments);
int DetachMain(std::span<const std::string> arguments);
int FetchMain(std::span<const std::string> arguments);
int NodesMain(std::span<const std::string> arguments);
int DoctorMain(std::span<const std::string> arguments);
int ReportMain(std::span<const std::string> arguments);
int DiffMain(std::span<const std::string> arguments);
int ExportMain(std::span<const std::string> arguments);
int ViewMain(std::span<const std::string> arguments);

// For when what was readable has been printed. A file that merely has no end is no error: that is
// what a running or killed profiler leaves.
absl::Status EndReading(const RecordingState& state);

// Settles a run's -o file and prints the report. A failed run replaces no file, and has a report
// only if there are steps to show. `outcome` is the profiler's own, and is returned with any
// further error.
absl::Status ConcludeRecording(OutputFile& file, const RecordOptions& options, absl::Status outcome,
                               bool job_has_failed, std::ostream& out);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_COMMANDS_H_
