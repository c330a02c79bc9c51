#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/command.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "exporter/formats/convert.h"
#include "exporter/otlp/client.h"
#include "proto/packing.h"
#include "tools/cli/commands.h"
#include "tools/cli/html_export.h"
#include "tools/cli/reading_options.h"
#include "tools/report/torchx_export.h"

namespace stepscope {
namespace {

constexpr int kOtlpTries = 4;
// A file of profiles is one request, since it has one dictionary. Protobuf's limit is 2 GiB.
constexpr size_t kLargestOtlpFile = 1 << 30;

struct ExportOptions {
  bool is_otlp() const { return format.starts_with("otlp-"); }
  bool is_trace() const { return format == "discovery-trace"; }
  OtlpSignal signal() const {
    return format == "otlp-traces" ? OtlpSignal::kTraces : OtlpSignal::kProfiles;
  }

  std::string format;
  std::string value;
  std::string output;
  std::string receiver;
  StepRange range;
  ReadingOptions reading;
};

// "9", "5-20" or "100-".
std::string ParseRange(const std::string& text, StepRange* range) {
  const std::vector<std::string> ends = absl::StrSplit(text, '-');
  uint64_t first = 0;
  uint64_t last = UINT64_MAX;
  if (ends.size() > 2 || !absl::SimpleAtoi(ends[0], &first) ||
      (!ends.back().empty() && !absl::SimpleAtoi(ends.back(), &last)) || last < first) {
    return "a step's index, or a rising range such as 5-20 or 100-";
  }
  range->first = first;
  range->last = last;
  return "";
}

absl::Status Encode(const BatchSource& source, const ExportOptions& options, size_t request_bytes,
                    const std::function<absl::Status(const std::string&)>& take) {
  const bool is_traces = options.signal() == OtlpSignal::kTraces;
  ASSIGN_OR_RETURN(StepIndex index, (is_traces ? SkimSteps : IndexSteps)(source, options.range));
  absl::Status taken;
  const auto encoder =
      OtlpEncoder::Create(options.signal(), request_bytes, [&](const std::string& request) {
        if (taken.ok()) taken = take(request);
      });
  const auto add = [&](const v1::Batch& batch) {
    if (taken.ok()) encoder->Add(batch, index);
  };
  RETURN_IF_ERROR(is_traces ? VisitWithRoots(source, index, add) : source(add));
  encoder->Flush();
  return taken;
}

absl::Status Send(const BatchSource& source, const ExportOptions& options) {
  IgnoreWriteSignals();
  ASSIGN_OR_RETURN(const auto client, OtlpClient::Create(options.receiver, options.signal()));
  return Encode(source, options, kOtlpRequestBytes, [&](const std::string& request) {
    for (int tries = 1;; ++tries) {
      const OtlpReply reply = client->Send(request);
      if (reply.kind == OtlpReply::Kind::kAccepted) {
        if (!reply.message.empty()) Say(reply.message);
        return absl::OkStatus();
      }
      if (reply.kind == OtlpReply::Kind::kRefused || tries == kOtlpTries)
        return absl::UnavailableError(reply.message);
      std::this_thread::sleep_for(std::chrono::nanoseconds(reply.PauseNs(tries)));
    }
  });
}

absl::Status WriteTorchx(const BatchSource& source, const StepRange& range, std::ostream& out) {
  ASSIGN_OR_RETURN(const StepIndex index, SkimSteps(source, range));
  RunData run;
  RETURN_IF_ERROR(run.Load(source));
  return WriteTorchxEvents(run, index, out);
}

absl::Status WriteDiscoveryTrace(const BatchSource& source, std::ostream& out) {
  std::string trace;
  RETURN_IF_ERROR(source([&](const v1::Batch& batch) { trace += batch.discovery_trace(); }));
  if (trace.empty()) {
    return absl::NotFoundError(
        "the run has no discovery trace; record it again with --trace-discovery, and without "
        "--step, --loop or --window");
  }
  out << PackBytes(trace);
  return absl::OkStatus();
}

absl::Status Write(const BatchSource& source, const ExportOptions& options, std::ostream& out) {
  if (options.is_trace()) return WriteDiscoveryTrace(source, out);
  if (options.format == "html") return WriteHtml(source, options.range, out);
  if (options.format == "torchx") return WriteTorchx(source, options.range, out);
  if (options.format == "otlp-traces") {
    // Requests that follow each other read as one.
    return Encode(source, options, kOtlpRequestBytes, [&out](const std::string& request) {
      out << request;
      return absl::OkStatus();
    });
  }
  if (options.is_otlp()) {
    return Encode(source, options, kLargestOtlpFile,
                  [&out, count = 0](const std::string& request) mutable {
                    if (++count > 1)
                      return absl::OutOfRangeError(
                          "the run is too large for one OTLP request; use --to or --steps");
                    out << request;
                    return absl::OkStatus();
                  });
  }
  ASSIGN_OR_RETURN(const FileFormat* format, FindFileFormat(options.format));
  ASSIGN_OR_RETURN(const bool has_samples,
                   ConvertRun(source, options.range, *format, options.value == "cpu", out));
  if (!has_samples)
    Say("no sample fell in those steps, so the export has no stack; choose more steps, or record "
        "with a higher --hz");
  return absl::OkStatus();
}

// Takes whole pieces of output to a descriptor, and keeps the first error.
class DescriptorBuffer final : public std::streambuf {
 public:
  explicit DescriptorBuffer(int fd) : fd_(fd) {
    setp(bytes_.data(), bytes_.data() + bytes_.size());
  }
  absl::Status Flush() {
    if (status_.ok()) status_ = WriteAll(fd_, {pbase(), static_cast<size_t>(pptr() - pbase())});
    setp(pbase(), epptr());
    return status_;
  }

 private:
  int_type overflow(int_type next) override {
    if (!Flush().ok()) return traits_type::eof();
    return next == traits_type::eof() ? 0 : sputc(traits_type::to_char_type(next));
  }

  const int fd_;
  std::string bytes_ = std::string(1 << 16, '\0');
  absl::Status status_;
};

absl::Status WriteFile(const RecordingFile& recording, const BatchSource& source,
                       const ExportOptions& options) {
  ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(options.output));
  DescriptorBuffer buffer(file.fd());
  std::ostream out(&buffer);
  RETURN_IF_ERROR(Write(source, options, out));
  if (const absl::Status written = buffer.Flush(); !written.ok())
    return WithRemedy(written, "make room, or give -o a file elsewhere");
  if (!recording.state().damaged || !file.would_replace()) return file.Commit();
  ASSIGN_OR_RETURN(const std::string name, file.KeepAsFailed());
  Say(absl::StrCat(options.output, " is unchanged; what could be read is in ", name));
  return absl::OkStatus();
}

absl::Status Check(const std::string& path, const ExportOptions& options) {
  if (options.format.empty())
    return absl::InvalidArgumentError("give a --format; stepscope export --help lists them");
  if (std::error_code ignored; std::filesystem::equivalent(path, options.output, ignored))
    return absl::InvalidArgumentError("-o names the recording itself; give it another file");
  if (!options.receiver.empty()) {
    if (options.is_otlp() && options.output.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError(
        "--to sends OTLP; use it with --format otlp-traces or otlp-profiles, and without -o");
  }
  const absl::StatusOr<const FileFormat*> format = FindFileFormat(options.format);
  if (options.output.empty() && isatty(STDOUT_FILENO) == 1 &&
      (options.is_otlp() || options.is_trace() || (format.ok() && !(*format)->is_text)))
    return absl::InvalidArgumentError(
        "that format is binary, and the output is a terminal; give -o FILE");
  if (options.output.empty() && isatty(STDOUT_FILENO) == 1 &&
      IsOneOf(options.format, {"html", "svg"}))
    return absl::InvalidArgumentError(
        "that format is for a browser, and the output is a terminal; give -o FILE");
  return absl::OkStatus();
}

absl::Status Export(const std::string& path, ExportOptions& options) {
  RETURN_IF_ERROR(Check(path, options));
  ASSIGN_OR_RETURN(RecordingFile recording, RecordingFile::Open(path));
  const BatchSource source = options.reading.Apply(recording.source());
  RETURN_IF_ERROR(!options.receiver.empty() ? Send(source, options)
                  : options.output.empty()  ? Write(source, options, std::cout)
                                            : WriteFile(recording, source, options));
  if (recording.lost_samples() != 0) {
    Say(absl::StrCat(
        "the run lost ", Plural(recording.lost_samples(), "sample"),
        ", which no stack stands for; the steps that this touches are marked incomplete"));
  }
  return EndReading(recording.state());
}

}  // namespace

int ExportMain(std::span<const std::string> arguments) {
  ExportOptions options;
  std::vector<std::string> formats;
  for (const FileFormat& format : FileFormats()) formats.emplace_back(format.name);
  formats.insert(formats.end(),
                 {"html", "torchx", "otlp-traces", "otlp-profiles", "discovery-trace"});
  FlagSet flags(
      "stepscope export FILE --format FORMAT [OPTIONS]\n\nConverts a recording for other tools.");
  flags.AddChoice(
      "--format FORMAT",
      "html, svg, folded, pprof, perfetto, speedscope, torchx, otlp-traces, otlp-profiles or "
      "discovery-trace",
      formats, &options.format);
  flags.AddChoice("--value cpu|wall", "the time that is counted, in nanoseconds (wall)",
                  {"cpu", "wall"}, &options.value);
  flags.Add("--steps RANGE", "only these steps: 9, 5-20 or 100-",
            [&](const std::string& text) { return ParseRange(text, &options.range); });
  flags.AddString("--name STEP", "the steps that are meant, if the run has several kinds",
                  &options.range.name);
  flags.AddString("--to URL", "send OTLP to http://HOST:4318 or grpc://HOST:4317",
                  &options.receiver);
  flags.AddString("-o, --output FILE", "write there, and not to standard output", &options.output);
  options.reading.AddTo(flags);
  return RunCommand(flags, arguments, {"FILE"},
                    [&](const auto& operands) { return ExitCodeOf(Export(operands[0], options)); });
}

}  // namespace stepscope
