#include "steps/discovery/replay.h"

#include <zstd.h>

#include <map>

#include "absl/strings/str_cat.h"
#include "steps/discovery/discovery.h"
#include "steps/discovery/trace.pb.h"

namespace stepscope {
namespace {

constexpr int kNumbersOfAPlace = 5;

class TracedTarget final : public Target {
 public:
  explicit TracedTarget(const trace::Trace& trace) {
    for (const trace::SiteName& name : trace.names())
      names_[name.site()] = {name.name(), name.option(), name.function()};
  }

  SiteName NameOf(SiteId site) override {
    const std::string number = absl::StrCat("site ", site);
    return names_.try_emplace(site, number, number).first->second;
  }
  std::string NameOfCounter(uint32_t /*counter*/) override { return ""; }
  std::vector<ProbeId> LandmarksOf(const ThreadId& /*thread*/, SiteId /*site*/) override {
    return {};
  }
  void SetProbes(const ThreadId& /*thread*/, std::span<const ProbeRequest> /*probes*/) override {}

  TargetEvent Read(const trace::Event& event) {
    const ThreadId thread{event.pid(), event.tid()};
    if (event.has_command_read())
      return CommandRead{event.pid(), event.command_read().program(),
                         event.command_read().has_rank(), event.command_read().is_new_rank()};
    const Moment at = ReadMoment(event.pid() == 0 ? 0 : event.tid(), event.at());
    switch (event.what_case()) {
      case trace::Event::kObservation:
        return ReadObservation(thread, at, event.observation());
      case trace::Event::kThreadBegan:
        return ThreadBegan{thread, at, event.thread_began().parent_pid(),
                           event.thread_began().found_at_attach(),
                           event.thread_began().is_forked()};
      case trace::Event::kProgramBegan:
        return ProgramBegan{thread, at};
      case trace::Event::kThreadEnd:
        moments_.erase(thread.tid);
        return ThreadEnd{
            thread, at,
            event.thread_end().detached() ? ThreadEndCause::kDetach : ThreadEndCause::kExit,
            event.thread_end().wait_status()};
      case trace::Event::kProbeChange:
        return ProbeChange{thread.tid, event.probe_change().probe(), at.time_ns,
                           event.probe_change().armed()};
      case trace::Event::kStepNamed:
        return StepNamed{thread.tid, at.time_ns};
      case trace::Event::kHitsLost:
        return HitsLost{at.time_ns};
      default:
        return Tick{at.time_ns, event.tick()};
    }
  }

 private:
  Moment ReadMoment(int32_t tid, const trace::Moment& change) {
    Moment& last = moments_[tid];
    return last = {last.time_ns + change.time_ns(), last.cpu_ns + change.cpu_ns(),
                   last.blocked_ns + change.blocked_ns()};
  }

  Observation ReadObservation(const ThreadId& thread, const Moment& from,
                              const trace::Observation& in) {
    Path& path = paths_[thread.tid];
    path.resize(std::min<size_t>(in.shared_places(), path.size()));
    for (int at = 0; at + kNumbersOfAPlace <= in.places_size(); at += kNumbersOfAPlace) {
      path.push_back({in.places(at), in.places(at + 1), in.places(at + 2),
                      static_cast<Place::Kind>(in.places(at + 3)),
                      static_cast<uint8_t>(in.places(at + 4))});
    }
    Observation seen{.thread = thread,
                     .from = from,
                     .to = ReadMoment(thread.tid, in.to()),
                     .delay_ns = in.delay_ns(),
                     .kind = static_cast<Observation::Kind>(in.kind()),
                     .ongoing = in.ongoing(),
                     .waker_tid = in.waker_tid(),
                     .has_path = !in.has_no_path(),
                     .is_cut = in.is_cut(),
                     .in_virtual_machine = in.in_virtual_machine(),
                     .path = path,
                     .callee = in.callee(),
                     .probe = in.probe(),
                     .arrival = in.arrival(),
                     .enters = in.enters()};
    for (const trace::Count& count : in.counts()) {
      seen.counts.emplace_back(
          count.site(),
          PassCount{count.counter(), count.instance(), count.least(), count.least() + count.more(),
                    count.least() + count.number_less_least(), count.stride(),
                    count.has_first() ? std::optional(count.first()) : std::nullopt,
                    count.has_last() ? std::optional(count.last()) : std::nullopt,
                    count.has_origin() ? std::optional(count.origin()) : std::nullopt});
    }
    return seen;
  }

  std::map<SiteId, SiteName> names_;
  std::map<int32_t, Moment> moments_;
  std::map<int32_t, Path> paths_;
};

}  // namespace

absl::StatusOr<std::vector<Event>> Replay(const std::string& compressed_trace,
                                          const std::function<bool(TargetEvent&)>& alter) {
  constexpr uint64_t kLargestTrace = 128 << 20;
  const uint64_t size = ZSTD_getFrameContentSize(compressed_trace.data(), compressed_trace.size());
  std::string bytes(size <= kLargestTrace ? size : 0, '\0');
  trace::Trace trace;
  if (ZSTD_decompress(bytes.data(), bytes.size(), compressed_trace.data(),
                      compressed_trace.size()) != size ||
      !trace.ParseFromString(bytes)) {
    return absl::InvalidArgumentError(
        "this is no trace; make one with export --format discovery-trace");
  }
  std::vector<Event> output;
  SeriesNames names;
  names.Add({"window"});
  TracedTarget target(trace);
  Discovery discovery({trace.root_pid()}, &names, &target,
                      [&](Event event) { output.push_back(std::move(event)); });
  for (const trace::Event& traced : trace.events()) {
    TargetEvent event = target.Read(traced);
    if (!alter || alter(event)) discovery.Add(std::move(event));
  }
  return output;
}

}  // namespace stepscope
