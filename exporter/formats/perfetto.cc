#include <algorithm>
#include <map>
#include <tuple>

#include "exporter/formats/perfetto.pb.h"
#include "exporter/formats/stack_pool.h"
#include "exporter/formats/step_facts.h"
#include "exporter/formats/writers.h"
#include "profile/code_traits.h"

namespace stepscope {
namespace {

using perfetto::TrackEvent;

constexpr uint32_t kStartsInterning = 1;
constexpr uint32_t kNeedsInterning = 2;
// Perfetto drops the beginning of a deeper slice but not its end, which then closes an outer one.
constexpr size_t kDeepestSlices = 512;

void Annotate(const v1::Attribute& fact, TrackEvent* event) {
  perfetto::DebugAnnotation* note = event->add_debug_annotations();
  note->set_name(fact.name());
  if (fact.has_integer()) {
    note->set_int_value(fact.integer());
  } else if (fact.has_count()) {
    note->set_uint_value(fact.count());
  } else if (fact.has_number()) {
    note->set_double_value(fact.number());
  } else if (fact.has_flag()) {
    note->set_bool_value(fact.flag());
  } else {
    note->set_string_value(fact.text());
  }
}

// Each thread has a track with its stacks as nested slices, and tracks below that with its steps.
// The step of a task, greenlet or fiber holds a slice for each time that it was suspended.
class PerfettoWriter final : public FormatWriter {
 public:
  explicit PerfettoWriter(const WriterSetting& setting)
      : setting_(setting), index_(*setting.index) {
    Packet()->set_sequence_flags(kStartsInterning);
  }

  void Add(const v1::Batch& batch) override {
    KeepSuspensions(batch);
    for (const v1::Step& step : batch.steps()) {
      if (index_.Includes(step)) AddStep(step, batch);
      if (step.depth() == 0) ForgetSuspensions(step);
    }
    pool_.Begin(batch);
    for (const v1::Sample& sample : batch.samples()) {
      index_.Split(sample, [&](const StepIndex::Piece& piece) {
        if (!setting_.cpu_only || piece.cpu_ns > 0) AddPiece(sample, piece);
      });
      if (trace_.packet_size() > 10'000) Flush();
    }
    for (const v1::Gap& gap : batch.gaps()) {
      if (gap.end_unix_ns() < index_.start_ns() || gap.start_unix_ns() > index_.end_ns()) continue;
      Event(ProcessTrack(index_.run().pid()), gap.start_unix_ns(), TrackEvent::TYPE_INSTANT)
          ->set_name("gap: " + v1::Gap::Cause_Name(gap.cause()));
    }
    Flush();
  }

  void Finish() override {
    for (auto& [id, thread] : threads_)
      Close(thread, 0, std::min(thread.until_ns, std::max(index_.end_ns(), thread.since_ns)));
    Flush();
  }

 private:
  struct Lane {
    uint64_t track = 0;
    int64_t end_ns = 0;
  };
  struct Suspension {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    std::string name;
  };
  struct ThreadTrack {
    uint64_t track = 0;
    std::vector<uint32_t> open;  // Functions, root first.
    int64_t since_ns = 0;
    int64_t until_ns = 0;  // As far as the latest sample reaches.
    // Slices on a track must nest, so each name and depth has as many as its steps overlap.
    std::map<std::pair<std::string, uint32_t>, std::vector<Lane>> lanes;
  };

  // A trace is its packets, one after another.
  void Flush() {
    trace_.SerializeToOstream(setting_.out);
    trace_.Clear();
  }

  perfetto::TracePacket* Packet() {
    perfetto::TracePacket* packet = trace_.add_packet();
    packet->set_trusted_packet_sequence_id(1);
    return packet;
  }

  perfetto::TrackDescriptor* NewTrack() {
    perfetto::TrackDescriptor* track = Packet()->mutable_track_descriptor();
    track->set_uuid(++last_track_);
    return track;
  }

  TrackEvent* Event(uint64_t track, int64_t time_ns, TrackEvent::Type type) {
    perfetto::TracePacket* packet = Packet();
    packet->set_timestamp(std::max<int64_t>(time_ns, 0));
    packet->set_sequence_flags(kNeedsInterning);
    packet->mutable_track_event()->set_track_uuid(track);
    packet->mutable_track_event()->set_type(type);
    return packet->mutable_track_event();
  }

  uint64_t ProcessTrack(int32_t pid) {
    uint64_t& track = processes_[pid];
    if (track != 0) return track;
    perfetto::TrackDescriptor::Process* process = NewTrack()->mutable_process();
    process->set_pid(pid);
    process->set_process_name(index_.ThreadName(pid));
    return track = last_track_;
  }

  ThreadTrack& ThreadTrackOf(int32_t pid, int32_t tid) {
    ThreadTrack& thread = threads_[{pid, tid}];
    if (thread.track != 0) return thread;
    ProcessTrack(pid);
    perfetto::TrackDescriptor::Thread* described = NewTrack()->mutable_thread();
    described->set_pid(pid);
    described->set_tid(tid);
    described->set_thread_name(index_.ThreadName(tid));
    thread.track = last_track_;
    return thread;
  }

  // They arrive before their step.
  void KeepSuspensions(const v1::Batch& batch) {
    if (batch.suspensions().empty()) return;
    StackFold<int> labels = LabelsOf(batch);
    for (const v1::Sample& one : batch.suspensions()) {
      if (one.wait().ongoing()) continue;
      const int64_t start_ns = batch.run().start_unix_ns() + one.offset_ns();
      suspensions_[TrackOf(one)].push_back(
          {start_ns, start_ns + one.blocked_ns(),
           one.reason() == v1::REASON_BEHIND_TASK
               ? "behind another task"
               : "await in " + batch.functions(labels.Of(one.stack())).name()});
    }
  }

  void ForgetSuspensions(const v1::Step& step) {
    const auto track = suspensions_.find(TrackOf(step));
    if (track == suspensions_.end()) return;
    std::erase_if(track->second, [&](const Suspension& one) {
      return one.start_ns < step.start_unix_ns() + step.wall_ns();
    });
    if (track->second.empty()) suspensions_.erase(track);
  }

  void AddSuspensions(const v1::Step& step, const Lane& lane) {
    const auto track = suspensions_.find(TrackOf(step));
    if (track == suspensions_.end()) return;
    for (const Suspension& one : track->second) {
      if (one.start_ns < step.start_unix_ns() || one.end_ns > lane.end_ns) continue;
      TrackEvent* begin = Event(lane.track, one.start_ns, TrackEvent::TYPE_SLICE_BEGIN);
      begin->set_name(one.name);
      begin->add_categories("suspension");
      Event(lane.track, one.end_ns, TrackEvent::TYPE_SLICE_END);
    }
  }

  void AddStep(const v1::Step& step, const v1::Batch& batch) {
    ThreadTrack& thread = ThreadTrackOf(step.pid(), step.tid());
    std::vector<Lane>& lanes = thread.lanes[{step.name(), step.depth()}];
    auto lane = std::ranges::find_if(
        lanes, [&](const Lane& one) { return one.end_ns <= step.start_unix_ns(); });
    if (lane == lanes.end()) {
      perfetto::TrackDescriptor* track = NewTrack();
      track->set_name(step.name());
      track->set_parent_uuid(thread.track);
      lane = lanes.insert(lanes.end(), {last_track_});
    }
    lane->end_ns = step.start_unix_ns() + step.wall_ns();
    TrackEvent* begin = Event(lane->track, step.start_unix_ns(), TrackEvent::TYPE_SLICE_BEGIN);
    begin->set_name(step.name());
    begin->add_categories("step");
    for (const v1::Attribute& fact : FactsOf(step, batch)) Annotate(fact, begin);
    AddSuspensions(step, *lane);
    Event(lane->track, lane->end_ns, TrackEvent::TYPE_SLICE_END);
  }

  void Close(ThreadTrack& thread, size_t depth, int64_t time_ns) {
    for (; thread.open.size() > depth; thread.open.pop_back())
      Event(thread.track, time_ns, TrackEvent::TYPE_SLICE_END);
  }

  // A wait has its own length. A sample on the CPU lasts until the next, if that comes in time.
  void AddPiece(const v1::Sample& sample, const StepIndex::Piece& piece) {
    ThreadTrack& thread = ThreadTrackOf(sample.pid(), sample.tid());
    std::vector<uint32_t> path = pool_.LocationsOf(pool_.StackOf(sample));
    path.resize(std::min(path.size(), kDeepestSlices));
    for (; named_ < pool_.functions().size(); ++named_) {
      perfetto::InternedData::EventName* name =
          Packet()->mutable_interned_data()->add_event_names();
      name->set_iid(named_ + 1);
      name->set_name(pool_.functions()[named_].name());
    }
    const int64_t start_ns = std::max(piece.start_ns, thread.since_ns);
    if (start_ns > thread.until_ns + piece.cpu_ns / 4) Close(thread, 0, thread.until_ns);
    Close(thread, std::ranges::mismatch(thread.open, path).in2 - path.begin(), start_ns);
    while (thread.open.size() < path.size()) {
      thread.open.push_back(path[thread.open.size()]);
      Event(thread.track, start_ns, TrackEvent::TYPE_SLICE_BEGIN)
          ->set_name_iid(thread.open.back() + 1);
    }
    thread.since_ns = start_ns;
    thread.until_ns =
        std::max(start_ns, piece.start_ns + (piece.length_ns > 0 ? piece.length_ns : piece.cpu_ns));
  }

  const WriterSetting setting_;
  const StepIndex& index_;
  StackPool pool_{/*with_lines=*/false};
  size_t named_ = 0;
  perfetto::Trace trace_;
  uint64_t last_track_ = 0;
  std::map<int32_t, uint64_t> processes_;
  std::map<std::pair<int32_t, int32_t>, ThreadTrack> threads_;
  std::map<TrackKey, std::vector<Suspension>> suspensions_;
};

}  // namespace

std::unique_ptr<FormatWriter> MakePerfettoWriter(const WriterSetting& setting) {
  return std::make_unique<PerfettoWriter>(setting);
}

}  // namespace stepscope
