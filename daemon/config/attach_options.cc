#include "daemon/config/attach_options.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "steps/step_spec.h"

namespace stepscope {
namespace {

constexpr size_t kLongestVariable = 4096;

// Protobuf strings must be UTF-8.
FlagSet::Setter TextSetter(std::function<void(const std::string&)> store) {
  return [store = std::move(store)](const std::string& value) {
    if (value.empty() || Printable(value) != value) return "a name in printable text";
    store(value);
    return "";
  };
}

FlagSet::Setter SeriesSetter(v1::Series::Kind kind, v1::AttachRequest* request) {
  return [=](const std::string& name) -> std::string {
    if (std::string wanted = StepSpec::Check(name, kind == v1::Series::KIND_LOOP);
        !wanted.empty()) {
      return wanted;
    }
    v1::Series* added = request->add_series();
    added->set_name(name);
    added->set_kind(kind);
    return "";
  };
}

}  // namespace

absl::StatusOr<std::vector<std::string>> SplitWords(absl::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (const char c : text) {
    if (quote == 0 && absl::ascii_isspace(c)) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back().push_back(c);
    }
  }
  if (quote != 0) return absl::InvalidArgumentError("a quote is left open; close it");
  return words;
}

void AddOwnCodeFlag(FlagSet& flags, google::protobuf::RepeatedPtrField<std::string>* prefixes) {
  flags.Add("--own-code PREFIX", "files under this path are the job's own code; repeatable",
            [=](const std::string& path) {
              if (!path.starts_with('/') || Printable(path) != path)
                return "an absolute path, as the job sees it";
              *prefixes->Add() = std::filesystem::path(path).lexically_normal();
              return "";
            });
}

void AddAttachFlags(FlagSet& flags, v1::AttachRequest* request) {
  flags.Add("--step FUNCTION", "each call is a step; repeatable",
            SeriesSetter(v1::Series::KIND_CALL, request));
  flags.Add("--loop PLACE", "a step runs from one arrival at FUNCTION or FILE:LINE to the next",
            SeriesSetter(v1::Series::KIND_LOOP, request));
  flags.AddDuration("--window TIME", "steps are windows of time, and no loop is looked for",
                    kShortestWindowNs, [=](int64_t ns) {
                      v1::Series* added = request->add_series();
                      added->set_kind(v1::Series::KIND_WINDOW);
                      added->set_window_ns(ns);
                    });
  flags.AddInteger("--hz N", absl::StrCat("samples a second (", kDefaultHz, ")"), 1, kMaxHz,
                   [=](int64_t hz) { request->set_hz(hz); });
  flags.Add("--max-overhead SHARE", "how much watchpoints may slow the job, for exact steps (1%)",
            [=](const std::string& text) {
              const std::optional<double> share = ParseShare(text);
              if (share) request->set_max_overhead(*share);
              return share ? "" : kShareExample;
            });
  flags.Add("--event NAME", "the libpfm4 event that triggers samples (cpu-clock)",
            TextSetter([=](const std::string& name) { request->set_event(name); }));
  flags.Add("--interpreter-frames", "keep CPython's native frames, and runtimes' lines",
            [=](const std::string&) {
              request->set_interpreter_frames(true);
              return "";
            });
  flags.AddDuration("--duration TIME", "stop after this long: 500ms, 10s, 5m", kMillisecond,
                    [=](int64_t ns) { request->set_duration_ns(ns); });
  flags.Add("--diagnose", "say which stage limits a pipeline, as stepscope diagnose does",
            [=](const std::string&) {
              request->set_diagnostic(true);
              return "";
            });
  flags.Add("--trace-discovery", "also record what discovery saw, for a bug report",
            [=](const std::string&) {
              request->set_trace_discovery(true);
              return "";
            });
  AddOwnCodeFlag(flags, request->mutable_own_code());
  flags.Add("--key KEY", "stands for the attribute \"key\" in steps that lack it",
            TextSetter([=](const std::string& key) { request->set_key(key); }));
  flags.Add("--job NAME", "the job's name (from torchrun, Slurm or MPI)",
            TextSetter([=](const std::string& name) { request->set_job(name); }));
  flags.AddInteger("--rank N", "the process's rank in its job (likewise)", 0, INT32_MAX,
                   [=](int64_t rank) { request->set_rank(static_cast<int32_t>(rank)); });
}

std::optional<bool> ParseSwitch(absl::string_view text) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (word == "on" || word == "off") return word == "on";
  bool on = false;
  return absl::SimpleAtob(word, &on) ? std::optional(on) : std::nullopt;
}

std::optional<double> ParseShare(absl::string_view text) {
  double percent = 0;
  if (!absl::ConsumeSuffix(&text, "%") || !absl::SimpleAtod(text, &percent)) return std::nullopt;
  const double share = percent / 100;
  return share > 0 && share <= kMaxShare ? std::optional(share) : std::nullopt;
}

absl::StatusOr<std::optional<v1::AttachRequest>> ParseVariable(absl::string_view value) {
  v1::AttachRequest request;
  if (value.size() > kLongestVariable) {
    return absl::InvalidArgumentError("it is too long; keep it under 4,096 bytes");
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> words, SplitWords(value));
  if (words.empty()) return std::nullopt;
  if (const std::optional<bool> on = ParseSwitch(value)) {
    return *on ? std::optional(request) : std::nullopt;
  }
  FlagSet flags("");
  AddAttachFlags(flags, &request);
  flags.Add("-o, --output FILE", "", [](const std::string&) {
    return "no file, since the daemon opens none for others, and get the run with stepscope fetch";
  });
  ASSIGN_OR_RETURN(const FlagSet::Operands operands, flags.Parse(words));
  if (operands.help || !operands.words.empty()) {
    return absl::InvalidArgumentError(
        "it is neither a switch nor options; set it to 1, or as in \"--step train_step\"");
  }
  return request;
}

absl::StatusOr<std::optional<v1::AttachRequest>> ParseVariables(absl::string_view value,
                                                                absl::string_view diagnostic_mode) {
  const std::optional<bool> diagnostic =
      absl::StripAsciiWhitespace(diagnostic_mode).empty() ? false : ParseSwitch(diagnostic_mode);
  if (!diagnostic) {
    return absl::InvalidArgumentError(
        "STEPSCOPE_DIAGNOSTIC_MODE is neither on nor off; set it to 1, true, on or yes");
  }
  ASSIGN_OR_RETURN(std::optional<v1::AttachRequest> request, ParseVariable(value));
  if (!*diagnostic) return request;
  if (!request) request.emplace();
  request->set_diagnostic(true);
  return request;
}

}  // namespace stepscope
