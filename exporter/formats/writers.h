#ifndef STEPSCOPE_EXPORTER_FORMATS_WRITERS_H_
#define STEPSCOPE_EXPORTER_FORMATS_WRITERS_H_

#include <memory>
#include <ostream>

#include "exporter/formats/step_index.h"

namespace stepscope {

// Turns one run's batches into a file of another tool. Only its share of the index's range counts.
class FormatWriter {
 public:
  virtual ~FormatWriter() = default;
  virtual void Add(const v1::Batch& batch) = 0;
  virtual void Finish() = 0;
};

// Both pointers outlive the writer.
struct WriterSetting {
  const StepIndex* index = nullptr;
  bool cpu_only = false;
  std::ostream* out = nullptr;
};

// A line for each stack: its functions from the root, joined by semicolons, and its nanoseconds.
std::unique_ptr<FormatWriter> MakeFoldedWriter(const WriterSetting& setting);
// It has both kinds of time; `cpu_only` chooses the one that is shown first.
std::unique_ptr<FormatWriter> MakePprofWriter(const WriterSetting& setting);
std::unique_ptr<FormatWriter> MakePerfettoWriter(const WriterSetting& setting);
std::unique_ptr<FormatWriter> MakeSpeedscopeWriter(const WriterSetting& setting);
// A flame graph of all threads.
std::unique_ptr<FormatWriter> MakeSvgWriter(const WriterSetting& setting);

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_FORMATS_WRITERS_H_
