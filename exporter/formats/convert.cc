#include "exporter/formats/convert.h"

#include <deque>

#include "base/status.h"
#include "base/text.h"

namespace stepscope {

std::span<const FileFormat> FileFormats() {
  static constexpr FileFormat kFormats[] = {
      {"folded", ".folded", true, MakeFoldedWriter},
      {"pprof", ".pb.gz", false, MakePprofWriter},
      {"perfetto", ".pftrace", false, MakePerfettoWriter},
      {"speedscope", ".speedscope.json", true, MakeSpeedscopeWriter},
      {"svg", ".svg", true, MakeSvgWriter},
  };
  return kFormats;
}

absl::StatusOr<const FileFormat*> FindFileFormat(absl::string_view name) {
  std::string names;
  for (const FileFormat& format : FileFormats()) {
    if (name == format.name) return &format;
    absl::StrAppend(&names, names.empty() ? "" : ", ", format.name);
  }
  return absl::InvalidArgumentError(absl::StrCat("there is no format '", ValidUtf8(name, 60),
                                                 "'; give format as one of ", names));
}

absl::StatusOr<StepIndex> IndexSteps(const BatchSource& source, const StepRange& range) {
  StepIndex index;
  RETURN_IF_ERROR(source([&](const v1::Batch& batch) { index.Add(batch); }));
  RETURN_IF_ERROR(index.Finish(range));
  return index;
}

absl::StatusOr<StepIndex> SkimSteps(const BatchSource& source, const StepRange& range) {
  StepIndex index;
  RETURN_IF_ERROR(source([&](const v1::Batch& batch) { index.Skim(batch, range); }));
  RETURN_IF_ERROR(index.Finish(range));
  return index;
}

absl::Status VisitWithRoots(const BatchSource& source, StepIndex& index,
                            const std::function<void(const v1::Batch&)>& visit) {
  std::deque<std::string> waiting;  // A parsed batch is many times as large.
  uint64_t bytes = 0;
  v1::Batch first;
  const auto give_first = [&] {
    first.ParseFromString(waiting.front());
    bytes -= waiting.front().size();
    waiting.pop_front();
    visit(first);
    index.ancestry().Remove(first);
  };
  RETURN_IF_ERROR(source([&](const v1::Batch& batch) {
    index.ancestry().Add(batch);
    bytes += waiting.emplace_back(batch.SerializeAsString()).size();
    while (bytes - waiting.front().size() >= StepAncestry::kLookaheadBytes) give_first();
  }));
  while (!waiting.empty()) give_first();
  return absl::OkStatus();
}

absl::StatusOr<bool> ConvertRun(const BatchSource& source, const StepRange& range,
                                const FileFormat& format, bool cpu_only, std::ostream& out) {
  ASSIGN_OR_RETURN(const StepIndex index, IndexSteps(source, range));
  const std::unique_ptr<FormatWriter> writer = format.make({&index, cpu_only, &out});
  bool has_samples = false;
  RETURN_IF_ERROR(source([&](const v1::Batch& batch) {
    writer->Add(batch);
    for (auto sample = batch.samples().begin(); !has_samples && sample != batch.samples().end();
         ++sample)
      index.Split(*sample, [&](const StepIndex::Piece& piece) {
        has_samples |= (cpu_only ? piece.cpu_ns : piece.wall_ns) > 0;
      });
  }));
  writer->Finish();
  return has_samples;
}

}  // namespace stepscope
