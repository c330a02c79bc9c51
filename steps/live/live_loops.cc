#include "steps/live/live_loops.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/text.h"
#include "collector/process/launcher.h"
#include "collector/process/procfs.h"

namespace stepscope {
namespace {

constexpr size_t kMaxCommandBytes = 256;
constexpr size_t kMaxServingSites = 4096;

Observation::Kind KindOf(const Sample& sample) {
  if (sample.wait.blocked_ns == 0) return Observation::Kind::kRunning;
  // One read or page fault after another blocks many times at one place, and is no loop's doing.
  const bool is_in_kernel =
      sample.state == ThreadState::kDisk || sample.state == ThreadState::kUninterruptible;
  return sample.waker.tid != 0 || sample.activity.waiting_for_gil || is_in_kernel
             ? Observation::Kind::kWaitForWork
             : Observation::Kind::kWaitForTime;
}

void SetWait(const Sample& sample, Observation* seen) {
  seen->kind = KindOf(sample);
  seen->ongoing = sample.ongoing;
  seen->waker_tid = sample.activity.waiting_for_gil ? 0 : sample.waker.tid;
}

Observation HitAt(const record_header& header, ProbeId probe) {
  return {.thread = {header.pid, header.tid},
          .from = MomentOf(header),
          .to = MomentOf(header),
          .kind = Observation::Kind::kHit,
          .probe = probe};
}

Observation ArrivalAt(const record_header& header, const LoopProbes::Hit& hit) {
  Observation seen = HitAt(header, hit.probe);
  seen.has_path = false;
  seen.arrival = hit.head_of;
  return seen;
}

}  // namespace

LiveLoops::LiveLoops(const Options& options, SeriesNames* series, const ObserverContext& context)
    : context_(context),
      searches_(options.discovery.searches),
      redaction_(options.redaction),
      paths_(context.python, options.reads_native_code),
      probes_(context, [this](const ProbeChange& change) { Tell(change); }),
      discovery_(options.discovery, series, this,
                 [this](Event event) { Output(std::move(event)); }) {
  if (options.traces)
    trace_.emplace(options.discovery.root_pid,
                   [this](TraceChunk chunk) { context_.output->Add(std::move(chunk)); });
}

void LiveLoops::Output(Event event) {
  if (auto* release = std::get_if<Release>(&event))
    release->time_ns = std::min(release->time_ns, hold_from_ns_);
  context_.output->Add(std::move(event));
}

void LiveLoops::Tell(TargetEvent event) {
  if (trace_) trace_->Add(event);
  if (const auto* seen = std::get_if<Observation>(&event)) exits_.OnObservation(*seen);
  discovery_.Add(std::move(event));
}

bool LiveLoops::TellCommand(int32_t pid) {
  if (!searches_) return true;
  const std::string command = absl::StrJoin(redaction_.Apply(ReadProcStrings(pid, "cmdline")), " ");
  if (command.empty()) return false;
  const JobMembership membership = JobMembership::Of(pid);
  const std::optional<int32_t>& rank = membership.rank;
  const bool is_new_rank =
      rank && !membership.is_started_by_rank &&
      rank != JobMembership::Of(ReadStat(pid).value_or(ProcStat()).parent_pid).rank;
  Tell(CommandRead{pid, ValidUtf8(command, kMaxCommandBytes), rank.has_value(), is_new_rank});
  return true;
}

void LiveLoops::OnThreadStart(const TargetProcess& process, const NewThread& thread) {
  const bool is_new_process = processes_.insert_or_assign(process.pid, &process).second;
  const bool is_forked = thread.creator.pid != 0 && thread.creator.pid != process.pid;
  const int32_t parent_pid = is_forked || thread.tid != process.pid
                                 ? thread.creator.pid
                                 : ReadStat(process.pid).value_or(ProcStat()).parent_pid;
  Tell(ThreadBegan{
      {process.pid, thread.tid}, thread.at, parent_pid, thread.found_at_attach, is_forked});
  if (thread.tid == process.pid && !is_forked) TellCommand(process.pid);
  if (is_new_process) return;
  for (const auto& [key, since_ns] : watched_since_ns_) {
    if (key.first == process.pid)
      Tell(ProbeChange{thread.tid, key.second, since_ns, /*armed=*/true});
  }
}

void LiveLoops::OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) {
  Tell(end);
  ForgetThread(end.thread.tid);
  if (!process.thread_slots.empty()) return;
  processes_.erase(process.pid);
  ForgetProgram(process.pid);
}

void LiveLoops::OnExec(const TargetProcess& process, int32_t tid, const Moment& at) {
  Tell(ProgramBegan{{process.pid, tid}, at});
  ForgetThread(tid);
  ForgetProgram(process.pid);
  if (!TellCommand(process.pid)) unread_commands_.push_back(process.pid);
}

void LiveLoops::ForgetThread(int32_t tid) {
  probes_.OnThreadEnd(tid);
  exits_.OnThreadEnd(tid);
  paths_.OnThreadEnd(tid);
  begun_waits_.erase(tid);
  hidden_.erase(tid);
}

void LiveLoops::ForgetProgram(int32_t pid) {
  paths_.OnProgramEnd(pid);
  std::erase_if(watched_since_ns_, [&](const auto& one) { return one.first.first == pid; });
}

uint32_t LiveLoops::OnProbe(const TargetProcess& process, const probe_record& record) {
  if (const std::optional<LoopProbes::Hit> hit = probes_.OnProbe(process, record))
    Tell(ArrivalAt(record.header, *hit));
  return 0;
}

uint32_t LiveLoops::OnWatch(const TargetProcess& process, std::span<const uint8_t> bytes) {
  const auto& record = *reinterpret_cast<const python_record*>(bytes.data());
  const record_header& header = record.header;
  if (hidden_.contains(header.tid)) return 0;
  const std::optional<LoopProbes::Hit> hit =
      probes_.OnWatch(header.tid, record.watched_address, MomentOf(header).time_ns);
  if (hit && hit->head_of != 0 && !LoopProbes::IsWatchpoint(hit->probe)) {
    Tell(ArrivalAt(header, *hit));
    return 0;
  }
  if (!hit && watched_since_ns_.empty()) return 0;
  const ManagedStack* stack = context_.python->Decode(process.pid, bytes);
  if (stack == nullptr || ((!hit || LoopProbes::IsWatchpoint(hit->probe)) && !stack->arrival))
    return 0;
  if (hit && hit->head_of != 0) {
    if (!stack->arrival.value_or(ManagedStack::Arrival()).head) Tell(ArrivalAt(header, *hit));
    return 0;
  }
  Observation seen = HitAt(header, hit ? hit->probe : 0);
  if (!paths_.Describe(process, nullptr, stack, &seen)) {
    // Its pass has begun unseen.
    Tell(HitsLost{seen.to.time_ns});
    return 0;
  }
  // A pinned loop's own watchpoint has its site's id.
  if (!hit) seen.probe = seen.arrival;
  if (hit || watched_since_ns_.contains({process.pid, seen.arrival})) Tell(std::move(seen));
  return 0;
}

void LiveLoops::OnMark(const TargetProcess& /*process*/, const record_header& header,
                       std::span<const uint8_t> /*mark*/) {
  Tell(StepNamed{header.tid, MomentOf(header).time_ns});
}

void LiveLoops::OnStack(const TargetProcess& process, int32_t tid, const StackObservation& stack) {
  const Sample& sample = *stack.sample;
  const bool is_cpu_sample = sample.state == ThreadState::kRunning && !stack.begins_wait;
  probes_.OnCpuTime(sample.weight.cpu_ns);
  if (stack.stack->frames.empty() ||
      (is_cpu_sample && !discovery_.AcceptsSample(tid, stack.to.time_ns)))
    return;
  Observation seen{.thread = {process.pid, tid}, .from = stack.from, .to = stack.to};
  if (is_cpu_sample && stack.managed != nullptr && !context_.subscription->features().bpf)
    seen.delay_ns = kLatestOutsideReadNs;
  SetWait(sample, &seen);
  if (stack.begins_wait) {
    seen.kind = stack.sleeps ? Observation::Kind::kWaitForTime : Observation::Kind::kRunning;
    seen.ongoing = true;
  }
  begun_waits_.erase(tid);
  if (!hidden_.contains(tid) && !paths_.Describe(process, stack.stack, stack.managed, &seen))
    return;
  if (sample.waits_for_clients() && serving_sites_.size() < kMaxServingSites) {
    for (const Place& place : seen.path) serving_sites_.insert(place.id);
  }
  if (seen.ongoing && !context_.subscription->features().sched_exit) begun_waits_[tid] = seen;
  Tell(std::move(seen));
}

void LiveLoops::OnWaitEnd(int32_t tid, const Sample& wait) {
  auto begun = begun_waits_.extract(tid);
  if (!begun) return;
  Observation& seen = begun.mapped();
  seen.from = wait.at;
  seen.to = wait.end();
  SetWait(wait, &seen);
  Tell(std::move(seen));
}

void LiveLoops::OnLoss(const Gap& gap) {
  if (gap.lost_other != 0) Tell(HitsLost{gap.end_ns});
}

int64_t LiveLoops::OnIdle(int64_t now_ns) {
  for (const int32_t pid : std::exchange(unread_commands_, {})) TellCommand(pid);
  probes_.OnIdle(now_ns);
  Tell(Tick{now_ns});
  // Hits of the probes that have just been set come in the next round, and must be expected.
  return probes_.OnIdle(MonotonicNow());
}

void LiveLoops::Finish() {
  probes_.RemoveAll();
  Tell(Tick{MonotonicNow(), /*is_last=*/true});
  if (trace_) trace_->Flush();
  prepared_.Reset();
}

void LiveLoops::Pin(uint64_t code_key, uint64_t head, uint32_t series) {
  discovery_.Pin(Site::IdOf(code_key, head), series);
}

void LiveLoops::OnWatched(const TargetProcess& process, uint64_t code_key, uint64_t head,
                          int64_t since_ns) {
  const SiteId site = Site::IdOf(code_key, head);
  const auto [known, is_new] = watched_since_ns_.try_emplace({process.pid, site}, INT64_MAX);
  if (std::exchange(known->second, since_ns) == since_ns) return;
  const bool is_armed = since_ns != INT64_MAX;
  for (const auto& [tid, slot] : process.thread_slots)
    Tell(ProbeChange{tid, site, is_armed ? since_ns : MonotonicNow(), is_armed});
}

bool LiveLoops::HasLandmark(uint64_t code_key, uint64_t head) const {
  return discovery_.HasLandmark(Site::IdOf(code_key, head));
}

void LiveLoops::OnManagedArrival(const StepMark& mark, uint64_t code_key,
                                 std::optional<uint64_t> head) {
  exits_.OnArrival(mark, {head ? Site::IdOf(code_key, *head) : code_key, !head});
}

void LiveLoops::OnNativeArrival(const StepMark& mark, const ModulePtr& module, uint64_t address) {
  const NativeFunctionPtr& function =
      paths_.native_functions().At(module, address, mark.at.time_ns);
  if (function == nullptr) return;
  LoopExits::ArrivalPlace place{function->key, /*is_function=*/true};
  for (const CodeLoop& loop : function->shape.loops()) {
    if (loop.Contains(address))
      place = {Site::IdOf(function->key, loop.head), false,
               loop.head == address && loop.tests_first};
  }
  exits_.OnArrival(mark, place);
}

void LiveLoops::Hide(const ThreadId& thread, bool is_hidden) {
  if (!is_hidden) {
    hidden_.erase(thread.tid);
  } else if (hidden_.insert(thread.tid).second) {
    SetProbes(thread, {});
  }
}

SiteName LiveLoops::NameOf(SiteId id) {
  const Site* site = paths_.Find(id);
  SiteName name = site == nullptr ? SiteName() : site->Name();
  name.serves = serving_sites_.contains(id);
  if (trace_) trace_->AddName(id, name);
  return name;
}

std::string LiveLoops::NameOfCounter(uint32_t counter) {
  return ValidUtf8(Printable(context_.python->NameOfCounter(counter)), kMaxCommandBytes);
}

std::vector<ProbeId> LiveLoops::LandmarksOf(const ThreadId& thread, SiteId id) {
  const auto process = processes_.find(thread.pid);
  const Site* site = paths_.Find(id);
  if (process == processes_.end() || site == nullptr) return {};
  std::vector<ProbeId> probes = probes_.LandmarksOf(*process->second, thread.tid, id, *site);
  // A pinned loop's watchpoint is set by its name's source, within the limit that the user has
  // given.
  if (!searches_) std::erase_if(probes, LoopProbes::IsWatchpoint);
  return probes;
}

void LiveLoops::SetProbes(const ThreadId& thread, std::span<const ProbeRequest> probes) {
  if (hidden_.contains(thread.tid)) probes = {};
  if (const auto process = processes_.find(thread.pid); process != processes_.end())
    probes_.Set(*process->second, thread.tid, probes);
}

}  // namespace stepscope
