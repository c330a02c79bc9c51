#include "collector/python/stack_reader.h"

#include <algorithm>
#include <memory>

namespace stepscope {
namespace {

constexpr size_t kMaxPeekedThreads = 64;
constexpr size_t kMaxRemembered = 1 << 16;
constexpr uint64_t kMaxCopies = 4096;

std::optional<int32_t> UnitFrom(uint64_t bytecode, uint32_t instruction, int32_t units) {
  const int32_t unit = static_cast<int32_t>(instruction - static_cast<uint32_t>(bytecode)) / 2;
  return unit >= -1 && unit <= units ? std::optional(unit) : std::nullopt;
}

}  // namespace

PythonStack& PythonStackReader::Decode(const PythonProcess& process,
                                       std::span<const uint8_t> bytes) {
  stack_.frames.clear();
  stack_.end = PythonStack::End::kRoot;
  stack_.may_lack_inner_frames = false;
  stack_.activity = {};
  stack_.counts.clear();
  stack_.arrival.reset();
  if (bytes.empty()) return stack_;
  codes_.Trim();
  const auto* record = reinterpret_cast<const python_record*>(bytes.data());
  if ((record->flags & PYTHON_TOO_DEEP) != 0) stack_.end = PythonStack::End::kTooDeep;
  if ((record->flags & PYTHON_BROKEN) != 0) stack_.end = PythonStack::End::kUnreadable;
  stack_.may_lack_inner_frames = (record->flags & PYTHON_SKIPPED_RUN) != 0;
  stack_.activity.collecting_garbage = (record->flags & PYTHON_COLLECTING) != 0;
  stack_.activity.waiting_for_gil = (record->flags & PYTHON_GIL_WAIT) != 0;
  stack_.activity.holds_gil = (record->flags & PYTHON_HOLDS_GIL) != 0;
  if (record->gil_holder != 0) {
    stack_.activity.gil_holder = ThreadWithPointer(*process.target, record->gil_holder);
  }

  const bool has_anchors = process.interpreter->version.minor >= 11;
  for (size_t i = record->frame_count; i-- > 0;) {
    const python_frame& raw = record->frames[i];
    const PythonCode* code = CodeOf(process, raw);
    if (code != nullptr && raw.context == 0 && code->is_init_shim()) continue;
    const std::optional<int32_t> unit =
        code == nullptr ? std::nullopt : UnitOf(process, *code, raw.instruction);
    stack_.frames.push_back({.code = unit ? code : nullptr,
                             .address = raw.address,
                             .unit = unit.value_or(0),
                             .anchor = has_anchors ? raw.context : 0});
  }
  std::ranges::reverse(stack_.frames);
  return stack_;
}

const PythonCode* PythonStackReader::CodeOf(const PythonProcess& process,
                                            const python_frame& frame) {
  const PythonCode* code = codes_.Find(*process.memory, *process.interpreter, frame);
  const PythonProcess* parent = code == nullptr ? processes_->Find(process.forked_from) : nullptr;
  if (parent == nullptr || frame.fingerprint == 0) return code;
  // A short-lived child has gone.
  return codes_.Find(*parent->memory, *process.interpreter, frame);
}

std::optional<int32_t> PythonStackReader::UnitOf(const PythonProcess& process,
                                                 const PythonCode& code, uint32_t instruction) {
  const Interpreter& interpreter = *process.interpreter;
  const CodeHead& head = code.head();
  if (interpreter.version.minor < 11) {
    return std::max(-1, static_cast<int32_t>(instruction) >> (interpreter.version.minor == 9));
  }
  const std::optional<int32_t> unit = UnitFrom(head.bytecode, instruction, head.units);
  if (unit || interpreter.layout.code_copies == PYTHON_ABSENT) return unit;

  if (copies_.size() >= kMaxRemembered) copies_.clear();
  std::vector<uint64_t>& copies = copies_[head.address];
  const auto in_a_copy = [&]() -> std::optional<int32_t> {
    for (const uint64_t copy : copies) {
      if (const std::optional<int32_t> found = UnitFrom(copy, instruction, head.units))
        return found;
    }
    return std::nullopt;
  };
  if (const std::optional<int32_t> found = in_a_copy()) return found;
  // A count, and then the addresses.
  Memory& memory = *process.memory;
  const uint64_t array = memory.Word(head.address + interpreter.layout.code_copies);
  copies.assign(std::min(memory.Word(array), kMaxCopies), 0);
  memory.Read(array + sizeof array, copies.data(), copies.size() * sizeof array);
  return in_a_copy().value_or(-1);
}

ThreadId PythonStackReader::ThreadWithPointer(const TargetProcess& process, uint64_t pointer) {
  const auto has_pointer = [&](const auto& thread) {
    return feed_->ThreadPointerOf(thread.second, thread.first) == pointer;
  };
  if (tid_of_pointer_.size() >= kMaxRemembered) tid_of_pointer_.clear();
  int32_t& tid = tid_of_pointer_[pointer];
  auto thread = process.thread_slots.find(tid);
  if (thread == process.thread_slots.end() || !has_pointer(*thread)) {
    const auto now = std::ranges::find_if(process.thread_slots, has_pointer);
    // Otherwise it has ended since the record was made, and its slot is free.
    if (now != process.thread_slots.end()) thread = now;
  }
  if (thread == process.thread_slots.end()) return {};
  return {process.pid, tid = thread->first};
}

Subscription::SnapshotReader PythonStackReader::WaitingThreadReader() const {
  const auto known = std::make_shared<absl::flat_hash_map<int32_t, ThreadStates>>();
  return [this, known](Subscription::Snapshot& snapshot) {
    const record_header& header = snapshot.record.header;
    const PythonProcess* process = processes_->Find(header.pid);
    if (process == nullptr || (snapshot.record.flags & STACK_HAS_REGISTERS) == 0) return;
    const python_layout& layout = process->interpreter->layout;
    CachedMemory memory(process->memory.get());
    const auto [states, added] = known->try_emplace(header.pid);
    if (added) states->second = ListThreadStates(memory, layout, process->runtime(), MAX_THREADS);
    const uint64_t state = states->second[feed_->ThreadPointerOf(header.slot, header.tid)];
    snapshot.python =
        WalkFromOutside(memory, layout, process->runtime(), state, snapshot.record.registers);
  };
}

void PythonStackReader::Peek(const PythonProcess& process,
                             const std::function<void(const PythonStack&)>& visit) {
  Memory& memory = *process.memory;
  const python_layout& layout = process.interpreter->layout;
  for (const auto& [pointer, state] :
       ListThreadStates(memory, layout, process.runtime(), kMaxPeekedThreads)) {
    visit(Decode(process, WalkFromOutside(memory, layout, process.runtime(), state, nullptr)));
  }
}

std::vector<FramePtr> PythonStackReader::NameChain(const PythonProcess& process,
                                                   const std::vector<python_frame>& chain) {
  const auto record = std::make_unique<python_record>();
  record->frame_count = std::min<size_t>(chain.size(), MAX_PYTHON_FRAMES);
  std::copy_n(chain.rbegin(), record->frame_count, record->frames);
  const PythonStack& stack =
      Decode(process, {reinterpret_cast<const uint8_t*>(record.get()), sizeof *record});
  std::vector<FramePtr> frames;
  for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend(); ++frame) {
    if (frame->code != nullptr) frames.push_back(frame->code->FrameAt(frame->unit));
  }
  return frames;
}

}  // namespace stepscope
