#include "daemon/run_settings.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/version.h"
#include "daemon/pod.h"

namespace stepscope {
namespace {

constexpr size_t kMaxCommandBytes = 2048;
constexpr size_t kMaxJobBytes = 256;
constexpr int kMaxOwnCodePaths = 32;
// A stage that is seldom busy has to be seen too.
constexpr uint32_t kDiagnosticHz = 199;

template <typename Words>
void SetCommand(const Words& words, v1::Run* run) {
  size_t room = kMaxCommandBytes;
  for (const std::string& word : words) {
    if (room < 8) return run->add_command("...");
    run->add_command(ValidUtf8(word, room - 1));
    room -= run->command().rbegin()->size() + 1;
  }
}

absl::Status AddSeries(v1::Series series, RunSettings& settings) {
  const auto index = static_cast<uint32_t>(settings.run.series_size());
  if (series.kind() == v1::Series::KIND_PROCESS || series.kind() == v1::Series::KIND_NAMED ||
      series.discovered()) {
    return absl::InvalidArgumentError(
        "such a series cannot be asked for; give none to discover it");
  }
  if (series.kind() == v1::Series::KIND_WINDOW) {
    if (series.window_ns() < kShortestWindowNs) {
      return absl::InvalidArgumentError("the window is too short; give --window 1ms or more");
    }
    series.set_name("window");
    settings.windows = {
        .series = index, .length_ns = series.window_ns(), .pid = settings.run.pid()};
    settings.collector.window_ns = series.window_ns();
  } else {
    ASSIGN_OR_RETURN(settings.steps.specs.emplace_back(),
                     StepSpec::Parse(series.name(), series.kind() == v1::Series::KIND_LOOP, index));
  }
  if (std::ranges::count(settings.run.series(), series.name(), &v1::Series::name) > 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", series.name(), "' is given twice; name each step or loop once"));
  }
  *settings.run.add_series() = std::move(series);
  return absl::OkStatus();
}

// Exact calls of three Python functions would take more debug registers than there are, and it is
// the number of items that a stage needs exactly.
void CountInsteadOfCutting(StepOptions& steps) {
  if (std::ranges::count_if(steps.specs, &StepSpec::MayBePython) < 3) return;
  for (StepSpec& spec : steps.specs) {
    if (spec.is_loop || !spec.MayBePython()) continue;
    // Each counter plans alone, and a name's idle namesakes in libraries would take every register.
    spec.only_where_seen = true;
    steps.counters.push_back({spec.text, spec});
    spec.sampled = true;
  }
}

SeriesNames NamesOf(const v1::Run& run) {
  SeriesNames names;
  for (const v1::Series& series : run.series())
    names.Add({series.name(), series.kind() == v1::Series::KIND_NAMED});
  return names;
}

}  // namespace

absl::StatusOr<RunSettings> RunSettings::From(const v1::AttachRequest& request, int32_t pid) {
  RunSettings settings{.collector = {.pid = pid},
                       .duration_ns = request.duration_ns(),
                       .live = request.live() && !request.background()};
  v1::Run& run = settings.run;
  run.set_pid(pid);
  run.set_diagnostic(request.diagnostic());
  run.set_key(ValidUtf8(request.key(), kMaxJobBytes));
  if (request.own_code_size() > kMaxOwnCodePaths)
    return absl::InvalidArgumentError(
        "--own-code is given over 32 times; name a folder further up");
  for (const std::string& path : request.own_code())
    run.add_own_code(ValidUtf8(path, kMaxJobBytes));
  run.set_hz(request.hz() != 0 ? request.hz() : run.diagnostic() ? kDiagnosticHz : kDefaultHz);
  run.set_event(request.event().empty() ? "cpu-clock" : request.event());
  if (run.hz() > kMaxHz || request.duration_ns() < 0 || request.duration_ns() > INT64_MAX / 2) {
    return absl::InvalidArgumentError(
        absl::StrCat("the rate or duration is out of range; give --hz up to ", kMaxHz,
                     " and a positive --duration"));
  }
  ASSIGN_OR_RETURN(settings.collector.event, SamplingEvent::Named(run.event(), run.hz()));

  // Anyone may raise it, since it slows only processes that they could stop anyway.
  const double max_overhead = request.max_overhead();
  if (std::isnan(max_overhead) || max_overhead < 0 || max_overhead > kMaxShare) {
    return absl::InvalidArgumentError(
        absl::StrCat("the overhead is out of range; give --max-overhead ", kShareExample));
  }
  if (max_overhead != 0) settings.collector.max_overhead = max_overhead;
  settings.steps.traces_discovery = request.trace_discovery();

  if (request.series_size() > static_cast<int>(kMaxSeries)) {
    return absl::InvalidArgumentError(
        absl::StrCat("too many steps and loops; give at most ", kMaxSeries));
  }
  for (const v1::Series& series : request.series()) RETURN_IF_ERROR(AddSeries(series, settings));
  if (request.series().empty()) {
    v1::Series windows;
    windows.set_kind(v1::Series::KIND_WINDOW);
    windows.set_window_ns(kSecond);
    RETURN_IF_ERROR(AddSeries(windows, settings));
    run.mutable_series(0)->set_discovered(true);
    if (settings.windows) settings.windows->give_way = true;
    settings.steps.discovers = !run.diagnostic();
  }
  settings.steps.series = NamesOf(run);
  settings.collector.follows_new_code = !settings.steps.specs.empty();
  if (run.diagnostic()) CountInsteadOfCutting(settings.steps);

  settings.collector.interpreter_frames = request.interpreter_frames();
  run.set_job(ValidUtf8(request.job(), kMaxJobBytes));
  if (request.rank() < 0 || run.job().find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(
        "the rank is negative or the job has a zero byte; leave out what the process does not "
        "have");
  }
  if (request.has_rank()) run.set_rank(request.rank());
  if (request.has_launch()) {
    const auto& files = request.launch().expected_files();
    settings.collector.launch_files.emplace(files.begin(), files.end());
    SetCommand(request.launch().command(), &run);
  }
  return settings;
}

void RunSettings::Adopt(const v1::SavedAttachment& saved, uint32_t granted_hz) {
  run = saved.run();
  steps.series = NamesOf(run);
  full_hz = granted_hz;
  const uint32_t latest_hz = saved.position().hz();
  collector.event = collector.event.AtRate(latest_hz == 0 ? full_hz : std::min(latest_hz, full_hz));
  kept = saved.kept();
  if (!saved.has_position()) return;
  position = saved.position();
  collector.launch_files.reset();
  const int64_t elapsed_ns = MonotonicNow() + run.unix_offset_ns() - run.start_unix_ns();
  if (duration_ns != 0) duration_ns = std::max<int64_t>(duration_ns - elapsed_ns, 1);
}

std::optional<ItemCounter> CounterAt(const CountingPlace& wanted) {
  const v1::Place& place = wanted.place;
  const std::string where = place.line() != 0 ? absl::StrCat(place.line()) : place.function();
  absl::StatusOr<StepSpec> spec =
      StepSpec::Parse(absl::StrCat(BaseName(place.file()), ":", where), /*is_loop=*/true, 0);
  if (!spec.ok()) return std::nullopt;
  // Its start may be cut off, and it may have anything in it that a spec may not.
  if (wanted.is_python) spec->file = place.file().substr(place.file().find('/') + 1);
  spec->around_line = wanted.around_line;
  spec->only_where_seen = true;
  return ItemCounter{wanted.counter, *std::move(spec), wanted.is_python};
}

void Describe(const Redaction& redaction, const ProcStat& stat, v1::Run* run) {
  std::random_device random;
  run->set_id(absl::StrFormat("%08x%08x", random(), random()));
  run->set_boot_id(BootId());
  run->set_profiler_version(kVersion);
  run->set_unix_offset_ns(UnixOffset());
  run->set_start_unix_ns(MonotonicNow() + run->unix_offset_ns());
  run->set_utc_offset_seconds(
      absl::LocalTimeZone().At(absl::FromUnixNanos(run->start_unix_ns())).offset);
  if (run->command().empty())
    SetCommand(redaction.Apply(ReadProcStrings(run->pid(), "cmdline")), run);
  const int64_t age_ns = ReadClock(CLOCK_BOOTTIME) -
                         static_cast<int64_t>(stat.start_ticks) * (kSecond / sysconf(_SC_CLK_TCK));
  run->set_process_start_unix_ns(run->start_unix_ns() -
                                 std::clamp<int64_t>(age_ns, 0, run->start_unix_ns()));
  const JobMembership membership = JobMembership::Of(run->pid());
  TakeJob(membership, run);
  for (const int ancestor : ListAncestors(run->pid())) {
    if (!membership.rank || JobMembership::Of(ancestor).rank != membership.rank) break;
    run->add_ancestor_pids(ancestor);
  }
  if (std::optional<v1::Pod> pod = PodOf(run->pid())) *run->mutable_pod() = *std::move(pod);
}

void Abridge(v1::Run* run) {
  run->set_trigger(ValidUtf8(run->trigger(), 128));
  for (v1::Series& series : *run->mutable_series()) series.set_name(ValidUtf8(series.name(), 32));
}

void TakeJob(const JobMembership& membership, v1::Run* run) {
  if (run->job().empty()) run->set_job(membership.job);
  if (membership.rank && !run->has_rank()) run->set_rank(*membership.rank);
}

}  // namespace stepscope
