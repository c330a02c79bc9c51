#include "collector/python/python_runtime.h"

#include <algorithm>
#include <ranges>

#include "absl/hash/hash.h"
#include "collector/python/code_study.h"
#include "collector/python/landmarks.h"

namespace stepscope {
namespace {

constexpr size_t kMaxOutlinedFrames = 192;
constexpr size_t kMaxOwnCalls = 6;
// Of CPU time: the rest of a trap, with an interrupt and a context switch in it.
constexpr int64_t kLeavingATrapNs = 150'000;

}  // namespace

PythonStack* PythonRuntime::Decode(int32_t pid, std::span<const uint8_t> bytes) {
  const PythonProcess* process = processes_.Find(pid);
  if (process == nullptr) return nullptr;
  PythonStack& stack = stacks_.Decode(*process, bytes);
  if (bytes.empty()) return &stack;
  const auto& record = *reinterpret_cast<const python_record*>(bytes.data());
  if (record.header.kind == RECORD_WATCH) stack.arrival = ArrivalAt(*process, record, stack);
  if (stack.arrival && threads_[record.header.tid].repeats[record.watched_address].IsRepeat(
                           stack, record.pc, MomentOf(record.header).cpu_ns)) {
    stack.arrival.reset();
  }
  CatchUpWithHit(record.header, stack);
  counters_.Decode(*process, record, &stack);
  return &stack;
}

// A thread that is sampled or preempted as it leaves a trap has fetched the loop's head, but its
// frame still shows the instruction before: that of the pass before, or one outside the loop.
void PythonRuntime::CatchUpWithHit(const record_header& header, PythonStack& stack) {
  const int64_t cpu_ns = MomentOf(header).cpu_ns;
  if (stack.arrival && stack.arrival->head) {
    threads_[header.tid].head_hit = {stack.PositionAt(0),
                                     static_cast<int32_t>(*stack.arrival->head), cpu_ns};
  }
  const auto thread = threads_.find(header.tid);
  if (header.kind == RECORD_WATCH || thread == threads_.end() || stack.frames.empty()) return;
  const HeadHit& hit = thread->second.head_hit;
  if (hit.from == stack.PositionAt(0) && cpu_ns - hit.cpu_ns < kLeavingATrapNs)
    stack.frames[0].unit = hit.head;
}

// The interpreter also reads its instructions for other reasons than to run them.
std::optional<ManagedStack::Arrival> PythonRuntime::ArrivalAt(const PythonProcess& process,
                                                              const python_record& record,
                                                              const PythonStack& stack) {
  if (record.new_frame != 0) return ManagedStack::Arrival();
  if (stack.frames.empty() || stack.frames[0].code == nullptr) return std::nullopt;
  const PythonFrame& frame = stack.frames[0];
  const CodeHead& head = frame.code->head();
  const int minor = process.interpreter->version.minor;
  if (record.watched_address == WatchpointOnEntry(head, *process.interpreter).address &&
      frame.unit <= (minor >= 13 ? 0 : -1)) {
    return ManagedStack::Arrival();
  }
  const uint64_t unit = (record.watched_address - head.bytecode) / 2;
  if (std::cmp_greater_equal(unit, head.units)) return std::nullopt;
  const PythonCode::Study& study = StudyCode(*process.memory, *process.interpreter, *frame.code);
  if (!study.bytecode) return std::nullopt;
  const std::vector<CodeLoop>& loops = study.outline->shape.loops();
  const auto loop = std::ranges::find(loops, unit, &CodeLoop::head);
  // From 3.11 a frame notes an instruction after it has fetched it.
  if (loop == loops.end() ||
      (minor >= 11 && (std::cmp_equal(frame.unit, unit) ||
                       !study.bytecode->MayFollow(frame.unit, static_cast<int32_t>(unit))))) {
    return std::nullopt;
  }
  return ManagedStack::Arrival{.head = unit,
                               .enters = minor >= 11 && !loop->Contains(std::max(frame.unit, 0))};
}

void PythonRuntime::Splice(int32_t pid, const NativeStack& native, ManagedStack& managed,
                           const NativeSink& sink, RawStack* out) {
  splicer_.Splice(*processes_.Find(pid)->interpreter, native, static_cast<PythonStack&>(managed),
                  sink, out);
}

uint64_t PythonRuntime::HashOf(const ManagedStack& managed) const {
  uint64_t hash = absl::HashOf(managed.end, managed.activity.waiting_for_gil,
                               managed.activity.collecting_garbage, managed.may_lack_inner_frames);
  for (const PythonFrame& frame : static_cast<const PythonStack&>(managed).frames) {
    hash =
        absl::HashOf(hash, frame.code, frame.code == nullptr ? 0 : frame.code->head().fingerprint,
                     frame.unit, frame.anchor);
  }
  return hash;
}

Subscription::SnapshotReader PythonRuntime::WaitingThreadReader() const {
  return [this, walk = stacks_.WaitingThreadReader()](Subscription::Snapshot& snapshot) {
    walk(snapshot);
    if (snapshot.python.empty()) return;
    const record_header& header = snapshot.record.header;
    reinterpret_cast<python_record*>(snapshot.python.data())->header = header;
    if (const counter_paths* paths = counters_.PathsOf(header.tid))
      ReadCountersFromOutside(*processes_.Find(header.pid)->memory, *paths, snapshot.python);
  };
}

void PythonRuntime::Outline(int32_t pid, const ManagedStack& stack, bool through_imports,
                            std::vector<ManagedFrame>* frames) {
  const PythonProcess& process = *processes_.Find(pid);
  const std::vector<PythonFrame>& all = static_cast<const PythonStack&>(stack).frames;
  frames->clear();
  for (const PythonFrame& frame :
       all | std::views::reverse | std::views::take(kMaxOutlinedFrames)) {
    const bool arrives = &frame == all.data() && stack.arrival && stack.arrival->head;
    const ManagedFrame& added = frames->emplace_back(
        frame.code == nullptr
            ? nullptr
            : StudyCode(*process.memory, *process.interpreter, *frame.code).outline,
        frame.address, arrives ? stack.arrival->head.value_or(0) : std::max(frame.unit, 0));
    if (added.code != nullptr && added.code->is_importer && !through_imports) return;
  }
}

bool PythonRuntime::IsEvaluating(int32_t pid, const NativeFrame& frame) const {
  const Interpreter& interpreter = *processes_.Find(pid)->interpreter;
  return frame.region != nullptr && frame.region->module != nullptr &&
         frame.region->module->id() == interpreter.module_id &&
         (interpreter.standalone || interpreter.InEvaluator(frame.address - frame.region->bias));
}

// An environment has its interpreter in PREFIX/bin or PREFIX/lib, and its libraries in PREFIX/lib.
bool PythonRuntime::Supplies(int32_t pid, const Module& module) const {
  const PythonProcess* process = processes_.Find(pid);
  if (process == nullptr || !process->interpreter->standalone) return false;
  for (const CodeRegion& region : process->target->space.regions()) {
    if (region.module == nullptr || region.module->id() != process->interpreter->module_id)
      continue;
    const std::string& path = region.module->path();
    const std::string prefix = path.substr(0, path.rfind('/', path.rfind('/') - 1));
    return module.id() == region.module->id() || module.path().starts_with(prefix + "/lib/");
  }
  return false;
}

void PythonRuntime::FollowLoops(const ThreadId& thread, const ManagedStack& managed,
                                std::span<const ManagedFrame> frames, int64_t time_ns) {
  const auto& stack = static_cast<const PythonStack&>(managed);
  counters_.Follow(*processes_.Find(thread.pid), thread.tid, stack, frames, time_ns);
  auto& calls = threads_[thread.tid].own_calls;
  size_t count = 0;
  for (size_t depth = 0; depth < frames.size() && count < kMaxOwnCalls; ++depth) {
    const ManagedFrame& frame = frames[depth];
    if (frame.code == nullptr || !frame.code->is_function || !frame.code->package.empty()) continue;
    const PythonCode* code = stack.frames[stack.frames.size() - 1 - depth].code;
    calls.resize(std::max(calls.size(), ++count));
    if (calls[count - 1].first.get() != code) calls[count - 1].first = code->shared_from_this();
    calls[count - 1].second = frame.address;
  }
}

std::vector<Watchpoint> PythonRuntime::LandmarksOf(const ThreadId& thread, const ManagedCode& code,
                                                   std::optional<uint64_t> head) {
  const PythonProcess* process = processes_.Find(thread.pid);
  const LoopCounters::Followed* loop = head ? counters_.Find(thread.tid, code.key, *head) : nullptr;
  std::pair<PythonCodePtr, uint64_t> call;
  if (loop != nullptr) call = {loop->code, loop->place.frame};
  for (const auto& own : threads_[thread.tid].own_calls) {
    if (!head && own.first->study().outline->key == code.key) call = own;
  }
  if (process == nullptr || call.first == nullptr) return {};
  const CodeHead& object = call.first->head();
  const auto unit = static_cast<int32_t>(head.value_or(0));

  CachedMemory cached(process->memory.get());
  ObjectReader reader(&cached, *process->interpreter);
  std::vector<uint64_t>& fetching = fetch_functions_[thread.pid];
  if (fetching.empty()) fetching = FetchFunctions(reader, process->runtime());
  // A clock that is read first comes before any fetch, but the later built-ins may not.
  std::vector<uint64_t> functions = LeadingBuiltins(reader, object, unit, call.second);
  if (loop != nullptr && loop->fetch_function != 0) {
    // No other can be nearer to the head, but a loop within may call it too often.
    std::erase(functions, loop->fetch_function);
    functions.insert(functions.begin(), loop->fetch_function);
  } else {
    functions.insert(functions.begin() + (functions.empty() ? 0 : 1), fetching.begin(),
                     fetching.end());
  }
  std::vector<Watchpoint> landmarks;
  landmarks.reserve(functions.size() + 1);
  for (const uint64_t function : functions)
    landmarks.push_back({.address = function, .executes = true});
  // A free-threaded build's threads run copies of the bytecode.
  if (!process->interpreter->version.free_threaded) {
    landmarks.push_back(head ? WatchpointOnInstruction(object, unit)
                             : WatchpointOnEntry(object, *process->interpreter));
  }
  return landmarks;
}

void PythonRuntime::OnThreadStart(const TargetProcess& process, const NewThread& thread) {
  processes_.OnThreadStart(process, thread);
}

void PythonRuntime::OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) {
  counters_.Forget(end.thread.tid);
  threads_.erase(end.thread.tid);
  if (process.thread_slots.empty()) fetch_functions_.erase(process.pid);
  processes_.OnThreadEnd(process, end);
}

void PythonRuntime::OnExec(const TargetProcess& process, int32_t tid, const Moment& at) {
  counters_.Forget(tid);
  threads_.erase(tid);
  fetch_functions_.erase(process.pid);
  processes_.OnExec(process, tid, at);
}

void PythonRuntime::OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                                 std::span<const ModulePtr> expected) {
  processes_.OnCodeChange(process, change, time_ns, expected);
}

}  // namespace stepscope
