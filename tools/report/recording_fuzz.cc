#include <sstream>

#include "exporter/formats/convert.h"
#include "exporter/otlp/encoder.h"
#include "exporter/recording.h"
#include "tests/support/disturbed_run.h"
#include "tools/report/json_report.h"
#include "tools/report/step_detail.h"
#include "tools/report/text_report.h"

namespace stepscope {
namespace {

void Report(const BatchSource& source) {
  RunData run;
  if (!run.Load(source).ok()) return;
  Require(TextReport(run).find('\x1b') == std::string::npos);
  std::ostringstream out;
  WriteJsonReport(run, {.index = 1}, out).IgnoreError();
  StepChoice{.index = 1}
      .Visit(run, [&](const v1::Step& step) { StepDetail(step, run.outline().run(), ""); })
      .IgnoreError();
}

void Export(const BatchSource& source, size_t choice) {
  std::ostringstream out;
  ConvertRun(source, {}, FileFormats()[choice % FileFormats().size()], /*cpu_only=*/false, out)
      .IgnoreError();
  const absl::StatusOr<StepIndex> index = IndexSteps(source, {});
  if (!index.ok()) return;
  const auto encoder =
      OtlpEncoder::Create(choice % 2 == 0 ? OtlpSignal::kTraces : OtlpSignal::kProfiles, 1 << 16,
                          [](const std::string&) {});
  source([&](const v1::Batch& batch) { encoder->Add(batch, *index); }).IgnoreError();
  encoder->Flush();
}

// The input is a file as it is, or else the changes to make to a recording.
void Fuzz(std::span<const uint8_t> bytes) {
  const bool is_file = !bytes.empty() && bytes[0] == 'S';
  const UniqueFd file = FileOf(is_file ? bytes : bytes.first(0));
  if (!is_file) {
    FuzzedDataProvider input(bytes.data(), std::min<size_t>(bytes.size(), 256));
    const auto writer = MakeRecordingWriter(UniqueFd(dup(file.get())));
    for (const v1::Batch& batch : DisturbedRun(input)) Require(writer->Write(batch).ok());
  }
  lseek(file.get(), 0, SEEK_SET);
  std::vector<v1::Batch> batches;
  if (!ReadRecording(file.get(), "", [&](const v1::Batch& batch) {
         batches.push_back(batch);
       }).ok())
    return;
  const BatchSource source = [&](const std::function<void(const v1::Batch&)>& visit) {
    std::ranges::for_each(batches, visit);
    return absl::OkStatus();
  };
  Report(source);
  Export(source, bytes.size());
}

}  // namespace
}  // namespace stepscope

STEPSCOPE_FUZZ_WITH(stepscope::Fuzz)
