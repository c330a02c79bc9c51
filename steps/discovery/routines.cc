#include "steps/discovery/routines.h"

#include <algorithm>
#include <ranges>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "base/code_origin.h"
#include "base/file.h"
#include "steps/native/function_code.h"

namespace stepscope {
namespace {

constexpr size_t kMaxDepth = 192;
constexpr size_t kMaxRoutines = 20'000;
constexpr size_t kMaxAddresses = 100'000;

bool IsRuntime(const Module& module) {
  const absl::string_view name = BaseName(module.path());
  return std::ranges::any_of(
      std::initializer_list<const char*>{"libc.so", "libc-", "libpthread", "ld-", "libstdc++", "["},
      [&](const char* start) { return absl::StartsWith(name, start); });
}

const Module* ModuleOf(const NativeFrame& frame) {
  return frame.region == nullptr || frame.region->IsGenerated() ? nullptr
                                                                : frame.region->module.get();
}

}  // namespace

std::shared_ptr<const Path> Routines::PathOf(const NativeStack& native,
                                             const PythonProcess* process,
                                             const PythonStack* python) {
  const bool has_python = python != nullptr && !python->frames.empty();
  if ((python != nullptr && python->end != PythonStack::End::kRoot) ||
      (!has_python && (native.frames.empty() || native.end != StackEnd::kRoot))) {
    return nullptr;
  }
  // The interpreter's own frames are left out, and so are those between Python frames.
  const auto in_interpreter = [&](const NativeFrame& frame) {
    return process != nullptr && ModuleOf(frame) != nullptr &&
           ModuleOf(frame)->id() == process->interpreter->module_id &&
           (process->interpreter->standalone ||
            process->interpreter->InEvaluator(frame.address - frame.region->bias));
  };
  auto path = std::make_shared<Path>();
  path->reserve(
      std::min(native.frames.size() + (has_python ? python->frames.size() : 0), kMaxDepth));
  const auto from_root = native.frames | std::views::reverse;
  const auto interpreter = std::ranges::find_if(from_root, in_interpreter);
  if (native.end == StackEnd::kRoot) {
    for (auto frame = from_root.begin(); frame != interpreter; ++frame) {
      // Stacks that are cut must compare with those that are not.
      const Module* module = ModuleOf(*frame);
      if (process == nullptr || (frame != from_root.begin() && module && !IsRuntime(*module)))
        AddNative(*frame, *path);
    }
  }
  if (process == nullptr) return path;
  path->emplace_back();
  for (const PythonFrame& frame : python->frames | std::views::reverse) AddPython(frame, *path);
  if (interpreter == from_root.end()) return path;
  path->emplace_back();
  for (auto frame = std::ranges::find_if(native.frames, in_interpreter);
       frame != native.frames.begin();)
    AddNative(*--frame, *path);
  return path;
}

void Routines::AddNative(const NativeFrame& frame, Path& path) {
  if (path.size() >= kMaxDepth) return;
  if (ModuleOf(frame) == nullptr) return path.push_back({});
  const ModulePtr& module = frame.region->module;
  const uint64_t address = frame.address - frame.region->bias;
  const auto [routine, is_new] = by_address_.try_emplace({module->id(), address});
  if (is_new) {
    if (const std::optional<EhFrame::Entry> entry = module->eh_frame().Find(address))
      routine->second = &NativeRoutine(module, *entry);
  }
  path.push_back({routine->second, routine->second == nullptr ? 0 : address});
}

void Routines::AddPython(const PythonFrame& frame, Path& path) {
  if (path.size() >= kMaxDepth) return;
  if (frame.code == nullptr) return path.push_back({});
  const PythonCode& code = *frame.code;
  const CodeHead& head = code.head();
  const auto [entry, is_new] = python_.try_emplace({head.address, head.fingerprint});
  if (is_new) {
    const uint64_t key = absl::HashOf(code.name(), code.file(), head.first_line, head.units);
    entry->second = {.key = key,
                     .study = StudyOf(key),
                     .is_python = true,
                     .is_resumable = (head.flags & CodeHead::kResumable) != 0,
                     .is_library = OriginOf(code.file()) != CodeOrigin::kJob,
                     .is_importer = code.file().starts_with("<frozen importlib"),
                     .code = code.shared_from_this()};
  }
  path.push_back({&entry->second, static_cast<uint64_t>(std::max(frame.unit, 0))});
}

Routine& Routines::NativeRoutine(const ModulePtr& module, const EhFrame::Entry& entry) {
  const auto [routine, is_new] = native_.try_emplace({module->id(), entry.start});
  if (is_new) {
    const uint64_t key = absl::HashOf(module->id(), entry.start);
    routine->second = {.key = key,
                       .study = StudyOf(key),
                       .is_runtime = IsRuntime(*module),
                       .module = module,
                       .entry = entry.start,
                       .end = entry.end};
  }
  return routine->second;
}

std::shared_ptr<Routine::Study> Routines::StudyOf(uint64_t key) {
  std::shared_ptr<Routine::Study> study = studies_[key].lock();
  if (study == nullptr) studies_[key] = study = std::make_shared<Routine::Study>();
  return study;
}

void Routines::Study(const Routine& routine, const PythonProcess* process) {
  if (std::exchange(routine.study->done, true)) return;
  if (!routine.is_python) return StudyNative(routine);
  if (process == nullptr) return;
  if (const std::optional<Bytecode> bytecode = ReadBytecode(*process, *routine.code))
    routine.study->shape = CodeShape::OfBytecode(*bytecode, routine.code->lines());
}

void Routines::StudyNative(const Routine& routine) {
  const ModulePtr module = routine.module.lock();
  if (module == nullptr || routine.is_runtime) return;
  std::optional<FunctionCode> code = FunctionCode::At(*module, routine.entry);
  if (!code) return;
  routine.study->shape = CodeShape::OfMachineCode(routine.entry, std::move(code->instructions));
  for (const EhFrame::Entry& part : code->cold_parts) NativeRoutine(module, part) = routine;
}

bool Routines::full() const {
  return native_.size() + python_.size() > kMaxRoutines || by_address_.size() > kMaxAddresses;
}

void Routines::Clear() {
  by_address_.clear();
  // A loop that has been found holds its study, and its cold parts must still lead there.
  const auto is_unstudied = [](const auto& entry) { return entry.second.shape() == nullptr; };
  absl::erase_if(native_, is_unstudied);
  absl::erase_if(python_, is_unstudied);
  if (native_.size() + python_.size() > kMaxRoutines / 10) {
    native_.clear();
    python_.clear();
  }
  absl::erase_if(studies_, [](const auto& entry) { return entry.second.expired(); });
}

std::optional<Bytecode> ReadBytecode(const PythonProcess& process, const PythonCode& code) {
  ObjectReader reader(process.memory.get(), *process.interpreter);
  const CodeHead& head = code.head();
  const std::optional<CodeHead> now = reader.Code(head.address);
  std::vector<uint8_t> instructions(2 * static_cast<size_t>(head.units));
  if (!now || now->fingerprint != head.fingerprint ||
      !process.memory->Read(head.bytecode, instructions.data(), instructions.size())) {
    return std::nullopt;
  }
  return Bytecode(process.interpreter->version.minor, instructions, reader.Bytes(head.handlers));
}

}  // namespace stepscope
