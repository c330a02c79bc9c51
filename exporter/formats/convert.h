#ifndef STEPSCOPE_EXPORTER_FORMATS_CONVERT_H_
#define STEPSCOPE_EXPORTER_FORMATS_CONVERT_H_

#include <ostream>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "exporter/formats/writers.h"
#include "proto/batch.h"

namespace stepscope {

struct FileFormat {
  const char* name;
  const char* suffix;
  bool is_text;
  std::unique_ptr<FormatWriter> (*make)(const WriterSetting&);
};

std::span<const FileFormat> FileFormats();
// The error lists the formats.
absl::StatusOr<const FileFormat*> FindFileFormat(absl::string_view name);

absl::StatusOr<StepIndex> IndexSteps(const BatchSource& source, const StepRange& range);
// For an export of steps alone. See StepIndex::Skim.
absl::StatusOr<StepIndex> SkimSteps(const BatchSource& source, const StepRange& range);
// Gives each batch once a skimmed index knows the roots of its steps.
absl::Status VisitWithRoots(const BatchSource& source, StepIndex& index,
                            const std::function<void(const v1::Batch&)>& visit);
// Reads the source twice. Nothing is written if the range is wrong.
// Returns whether any sample has fallen in the range.
absl::StatusOr<bool> ConvertRun(const BatchSource& source, const StepRange& range,
                                const FileFormat& format, bool cpu_only, std::ostream& out);

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_FORMATS_CONVERT_H_
