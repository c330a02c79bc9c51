#include "steps/discovery/trace_writer.h"

#include <algorithm>

#include "base/file.h"
#include "steps/discovery/trace.pb.h"

namespace stepscope {
namespace {

constexpr size_t kChunkBytes = 128 << 10;
constexpr size_t kMaxTraceBytes = 64 << 20;

bool IsSame(const Place& a, const Place& b) {
  return a.id == b.id && a.order == b.order && a.owner == b.owner && a.traits == b.traits;
}

}  // namespace

TraceWriter::TraceWriter(int32_t root_pid, std::function<void(TraceChunk)> output)
    : output_(std::move(output)), pending_(std::make_unique<trace::Trace>()) {
  pending_->set_root_pid(root_pid);
}

TraceWriter::~TraceWriter() = default;

void TraceWriter::Add(const TargetEvent& event) {
  if (written_bytes_ >= kMaxTraceBytes) return;
  trace::Event* out = pending_->add_events();
  std::visit([&](const auto& value) { Write(value, out); }, event);
  pending_bytes_ += out->ByteSizeLong() + 4;
  if (pending_bytes_ >= kChunkBytes) Flush();
}

void TraceWriter::AddName(SiteId site, const SiteName& name) {
  trace::SiteName* out = pending_->add_names();
  out->set_site(Number(site));
  out->set_name(name.name);
  out->set_option(name.option);
  out->set_function(name.function);
}

void TraceWriter::Flush() {
  output_({pending_->SerializeAsString()});
  pending_->Clear();
  written_bytes_ += std::exchange(pending_bytes_, 0);
}

void TraceWriter::Write(const Observation& seen, trace::Event* event) {
  WriteHead(seen.thread, seen.from, event);
  trace::Observation* out = event->mutable_observation();
  WriteMoment(seen.thread.tid, seen.to, out->mutable_to());
  out->set_delay_ns(seen.delay_ns);
  out->set_kind(static_cast<uint32_t>(seen.kind));
  out->set_ongoing(seen.ongoing);
  out->set_waker_tid(seen.waker_tid);
  out->set_has_no_path(!seen.has_path);
  out->set_is_cut(seen.is_cut);
  out->set_in_virtual_machine(seen.in_virtual_machine);
  Path& before = threads_[seen.thread.tid].path;
  const auto differs = std::ranges::mismatch(seen.path, before, IsSame).in1;
  out->set_shared_places(differs - seen.path.begin());
  for (auto place = differs; place != seen.path.end(); ++place) {
    for (const uint32_t number : {Number(place->id), place->order, Number(place->owner),
                                  static_cast<uint32_t>(place->kind), uint32_t{place->traits}}) {
      out->add_places(number);
    }
  }
  before = seen.path;
  for (const auto& [site, count] : seen.counts) {
    trace::Count* added = out->add_counts();
    added->set_site(Number(site));
    added->set_counter(count.counter);
    added->set_instance(Number(count.instance));
    added->set_least(count.least);
    added->set_more(count.most - count.least);
    added->set_number_less_least(count.number - count.least);
    added->set_stride(count.stride);
    if (count.first) added->set_first(*count.first);
    if (count.last) added->set_last(*count.last);
    if (count.origin) added->set_origin(*count.origin);
  }
  out->set_callee(Number(seen.callee));
  out->set_probe(Number(seen.probe));
  out->set_arrival(Number(seen.arrival));
  out->set_enters(seen.enters);
}

void TraceWriter::Write(const ThreadBegan& began, trace::Event* out) {
  WriteHead(began.thread, began.at, out);
  out->mutable_thread_began()->set_parent_pid(began.parent_pid);
  out->mutable_thread_began()->set_found_at_attach(began.found_at_attach);
  out->mutable_thread_began()->set_is_forked(began.is_forked);
}

void TraceWriter::Write(const ProgramBegan& began, trace::Event* out) {
  WriteHead(began.thread, began.at, out);
  out->set_program_began(true);
}

// Its arguments may be secrets. Their length tells commands apart well enough.
void TraceWriter::Write(const CommandRead& read, trace::Event* out) {
  const std::string program = read.command.substr(0, read.command.find(' '));
  out->set_pid(read.pid);
  out->mutable_command_read()->set_program(std::string(BaseName(program)) + " " +
                                           std::to_string(read.command.size()));
  out->mutable_command_read()->set_has_rank(read.has_rank);
  out->mutable_command_read()->set_is_new_rank(read.is_new_rank);
}

void TraceWriter::Write(const ThreadEnd& end, trace::Event* out) {
  WriteHead(end.thread, end.at, out);
  out->mutable_thread_end()->set_detached(end.cause == ThreadEndCause::kDetach);
  out->mutable_thread_end()->set_wait_status(end.wait_status);
  threads_.erase(end.thread.tid);
}

void TraceWriter::Write(const ProbeChange& change, trace::Event* out) {
  WriteHead({}, {.time_ns = change.time_ns}, out);
  out->set_tid(change.tid);
  out->mutable_probe_change()->set_probe(Number(change.probe));
  out->mutable_probe_change()->set_armed(change.armed);
}

void TraceWriter::Write(const StepNamed& named, trace::Event* out) {
  WriteHead({}, {.time_ns = named.time_ns}, out);
  out->set_tid(named.tid);
  out->set_step_named(true);
}

void TraceWriter::Write(const HitsLost& lost, trace::Event* out) {
  WriteHead({}, {.time_ns = lost.until_ns}, out);
  out->set_hits_lost(true);
}

void TraceWriter::Write(const Tick& tick, trace::Event* out) {
  WriteHead({}, {.time_ns = tick.now_ns}, out);
  out->set_tick(tick.is_last);
}

void TraceWriter::WriteHead(const ThreadId& thread, const Moment& at, trace::Event* out) {
  out->set_pid(thread.pid);
  out->set_tid(thread.tid);
  WriteMoment(thread.tid, at, out->mutable_at());
}

void TraceWriter::WriteMoment(int32_t tid, const Moment& at, trace::Moment* out) {
  const Moment last = std::exchange(threads_[tid].last, at);
  out->set_time_ns(at.time_ns - last.time_ns);
  out->set_cpu_ns(at.cpu_ns - last.cpu_ns);
  out->set_blocked_ns(at.blocked_ns - last.blocked_ns);
}

uint32_t TraceWriter::Number(uint64_t id) {
  return numbers_.try_emplace(id, numbers_.size()).first->second;
}

}  // namespace stepscope
