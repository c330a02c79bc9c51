#include "tools/cli/record_options.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "daemon/control_socket.h"
#include "daemon/run_settings.h"

namespace stepscope {
namespace {

// Protobuf strings must be UTF-8.
FlagSet::Setter TextSetter(std::function<void(const std::string&)> store) {
  return [store = std::move(store)](const std::string& value) {
    if (value.empty() || Printable(value) != value) return "a name in printable text";
    store(value);
    return "";
  };
}

}  // namespace

void AddSocketFlag(FlagSet& flags, std::string* socket) {
  flags.AddString("--socket PATH", absl::StrCat("the daemon to use (", kDefaultSocket, ")"),
                  socket);
}

void RecordOptions::AddTo(FlagSet& flags) {
  const auto series = [this](v1::Series::Kind kind) {
    return TextSetter([this, kind](const std::string& name) {
      v1::Series* added = request.add_series();
      added->set_name(name);
      added->set_kind(kind);
    });
  };
  flags.Add("--step FUNCTION", "each call is a step; repeatable", series(v1::Series::KIND_CALL));
  flags.Add("--loop PLACE", "a step runs from one arrival at FUNCTION or FILE:LINE to the next",
            series(v1::Series::KIND_LOOP));
  flags.AddDuration("--window TIME", "steps are windows of time (1s, if no steps are named)",
                    kShortestWindowNs, [this](int64_t ns) {
                      v1::Series* added = request.add_series();
                      added->set_kind(v1::Series::KIND_WINDOW);
                      added->set_window_ns(ns);
                    });
  flags.AddInteger("--hz N", absl::StrCat("samples a second (", kDefaultHz, ")"), 1, kMaxHz,
                   [this](int64_t hz) { request.set_hz(hz); });
  flags.Add("--event NAME", "the libpfm4 event that triggers samples (cpu-clock)",
            TextSetter([this](const std::string& name) { request.set_event(name); }));
  flags.Add("--interpreter-frames", "keep CPython's own native frames in stacks",
            [this](const std::string&) {
              request.set_interpreter_frames(true);
              return "";
            });
  flags.AddDuration("--duration TIME", "stop after this long: 500ms, 10s, 5m", kMillisecond,
                    [this](int64_t ns) { request.set_duration_ns(ns); });
  flags.AddString("-o, --output FILE", "keep the recording, replacing any file there", &output);
  flags.AddSwitch("-q, --quiet", "print no progress and no report", &quiet);
  AddSocketFlag(flags, &socket);
  flags.Add("--job NAME", "the job's name (from torchrun, Slurm or MPI)",
            TextSetter([this](const std::string& name) { request.set_job(name); }));
  flags.AddInteger("--rank N", "the process's rank in its job (likewise)", 0, INT32_MAX,
                   [this](int64_t rank) { request.set_rank(static_cast<int32_t>(rank)); });
}

}  // namespace stepscope
