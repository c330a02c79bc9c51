#include "collector/symbols/symbolizer.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/code_origin.h"
#include "base/one_off_work.h"
#include "base/text.h"
#include "collector/arch/instructions.h"
#include "collector/elf/demangle.h"
#include "collector/symbols/kernel_work.h"
#include "collector/symbols/mpi_waits.h"

namespace stepscope {
namespace {

constexpr size_t kMaxLocations = 100'000;
constexpr size_t kMaxNotices = 32;

const char* CutMarker(StackEnd end) {
  switch (end) {
    case StackEnd::kRoot:
      return nullptr;
    case StackEnd::kCopyTooShort:
      return "[cut: stack larger than its copy]";
    case StackEnd::kTooDeep:
      return "[cut: too many frames]";
    case StackEnd::kNoUnwindInfo:
      return "[cut: no unwind data]";
    case StackEnd::kBadFrame:
      return "[cut: unreadable frame]";
    case StackEnd::kNotTaken:
      return "[no user stack]";
  }
  return nullptr;
}

bool IsLanguageRuntime(absl::string_view path) {
  const absl::string_view name = BaseName(path);
  return name == "python" ||
         std::ranges::any_of(std::array{"python3", "libpython3", "libc.so", "libc-2.", "libm.so",
                                        "libm-2.", "libpthread", "ld-2.", "ld-linux", "ld-musl",
                                        "libstdc++.so", "libc++.so", "libgcc_s.so", "libgomp"},
                             [name](const char* start) { return absl::StartsWith(name, start); });
}

FramePtr MakeFrame(Frame frame) { return std::make_shared<const Frame>(std::move(frame)); }

}  // namespace

std::vector<Event> Symbolizer::Name(RawEvents raw) {
  if (has_room_.size() > kMaxLocations) has_room_.clear();

  if (places_.size() > kMaxLocations) {
    has_overflowed_ = true;
    places_.clear();
    spins_.clear();
    symbol_names_.clear();
    functions_.clear();
  }
  for (const RawEvents::StackOfEvent& pending : raw.stacks_) {
    StackPtr& stack = *pending.named;
    if (stack == nullptr) stack = BuildStack(pending, raw);
    Event& event = raw.events_[pending.event];
    if (auto* sample = std::get_if<Sample>(&event)) {
      sample->stack = stack;
      sample->awaits_device = device_waits_.IsWait(*sample);
    } else if (auto* memory = std::get_if<MemorySample>(&event)) {
      memory->stack = stack;
    } else if (auto* change = std::get_if<TrackSwitch>(&event)) {
      change->stack = stack;
    } else if (auto* mark = std::get_if<StepMark>(&event)) {
      // Whatever is inlined at the function's first instruction is not part of its scope.
      mark->scope =
          stack->frames.size() == 1 ? stack : std::make_shared<Stack>(Stack{{stack->frames[0]}});
    }
  }
  bounds_.clear();
  std::ranges::move(std::exchange(notices_, {}), std::back_inserter(raw.events_));
  return std::move(raw.events_);
}

StackPtr Symbolizer::BuildStack(const RawEvents::StackOfEvent& pending, const RawEvents& raw) {
  const auto locations =
      std::span(raw.locations_).subspan(pending.first_location, pending.location_count);
  Stack stack{.end = pending.end, .doubts = pending.doubts};
  stack.frames.reserve(locations.size());
  size_t cut_at = 0;
  for (size_t i = locations.size(); i-- > 0;) {
    if (locations[i].module == Location::kCut) {
      cut_at = stack.frames.size();
      continue;
    }
    const auto& [frames, in_split_function] = PlaceAt(locations[i], raw);
    if (in_split_function && !stack.frames.empty() && stack.frames.back()->inlined &&
        stack.frames.back()->function->name == frames[0]->function->name) {
      stack.frames.pop_back();
    }
    if (locations[i].module == Location::kKernel) {
      const Function& function = *frames[0]->function;
      if (IsTracingFunction(function.name)) break;
      if (function.unnamed && !stack.frames.empty() &&
          stack.frames.back()->function->key == function.key) {
        continue;
      }
    }
    stack.frames.insert(stack.frames.end(), frames.begin(), frames.end());
  }
  if (stack.frames.size() > kMaxStackDepth) {
    stack.frames.erase(stack.frames.begin(), stack.frames.end() - kMaxStackDepth);
    stack.end = StackEnd::kTooDeep;
    cut_at = 0;
  }
  if (const char* marker = CutMarker(stack.end)) {
    stack.frames.insert(stack.frames.begin() + static_cast<ptrdiff_t>(cut_at),
                        MakeFrame({Intern({.name = marker, .kind = FunctionKind::kMarker})}));
  }
  const auto leaf = std::ranges::find_if(
      locations, [](const Location& location) { return location.module != Location::kKernel; });
  stack.spins = (leaf != locations.end() && SpinsAt(*leaf, raw)) || PollsInMpi(stack);
  LabelKernelWork(stack);
  LabelDeviceCall(stack);
  return std::make_shared<const Stack>(std::move(stack));
}

// Only the innermost user frame is at the start of an instruction, even if it has been preempted.
bool Symbolizer::SpinsAt(const Location& location, const RawEvents& raw) {
  const auto module = raw.modules_.find(location.module);
  if (module == raw.modules_.end() || module->second->file() == nullptr) return false;
  const auto [spins, is_new] = spins_.try_emplace({location.module, location.address});
  if (is_new) {
    const OneOffWork one_off(!has_overflowed_);
    spins->second = IsInSpinLoop(
        module->second->file()->ReadAddress(location.address - kLongestSpin, 2 * kLongestSpin),
        kLongestSpin);
  }
  return spins->second;
}

const Symbolizer::Place& Symbolizer::PlaceAt(const Location& location, const RawEvents& raw) {
  Place& place = places_[{location.module, location.address}];
  std::vector<FramePtr>& frames = place.frames;
  if (!frames.empty()) return place;
  const OneOffWork one_off(!has_overflowed_ && location.module != Location::kNamed);
  if (location.module == Location::kKernel) {
    frames = {KernelFrameAt(location.address)};
  } else if (location.module == Location::kNamed) {
    frames = {raw.named_.at(location.address)};
  } else if (const auto module = raw.modules_.find(location.module); module != raw.modules_.end()) {
    frames = NativeFramesAt(*module->second, location.address);
    place.in_split_function = IsInSplitFunction(*module->second, location.address);
  } else {
    const bool generated = location.module == Location::kGeneratedCode;
    frames = {MakeFrame(
        {Intern({.name = generated ? "[generated code]" : "[unknown code]", .unnamed = true})})};
  }
  return place;
}

std::vector<FramePtr> Symbolizer::NativeFramesAt(const Module& module, uint64_t address) {
  Function outer = FunctionAt(module, address);
  std::vector<DebugInfo::SourceFrame> sources;
  if (module.file() != nullptr && !module.file()->Changed()) {
    if (DebugInfo* info = DebugInfoOf(module)) sources = info->FramesAt(address);
    if (const std::optional<GoTable::Place> go = module.GoPlaceAt(address)) {
      outer.name = go->function;
      outer.unnamed = false;
      // Go's DWARF may give a function no file.
      if (sources.empty()) sources.push_back({.line = go->line});
      sources[0].file = go->file;
      sources[0].declared_line = go->declared_line;
    }
  }
  if (sources.empty()) sources.emplace_back();
  std::vector<FramePtr> frames;
  for (DebugInfo::SourceFrame& source : sources) {
    Function function = outer;
    // The symbol is the better name for the outer function: DWARF's may lack its scope.
    if ((!frames.empty() || outer.unnamed) && !source.name.empty()) {
      function.name = Demangle(source.name);
      function.unnamed = false;
    }
    function.file = std::move(source.file);
    function.line = source.declared_line;
    frames.push_back(MakeFrame({.function = Intern(std::move(function)),
                                .address = address,
                                .line = source.line,
                                .inlined = !frames.empty()}));
  }
  return frames;
}

DebugInfo* Symbolizer::DebugInfoOf(const Module& module) {
  if ((lines_ != Lines::kAll && IsLanguageRuntime(module.path())) ||
      (lines_ == Lines::kNotOfSystem && OriginOf(module.path()) == CodeOrigin::kSystem))
    return nullptr;
  const auto [has_room, is_new] = has_room_.try_emplace(module.id());
  if (is_new) {
    const uint64_t bytes = module.debug_bytes();
    const bool too_large = bytes > DebugInfo::kMaxBytes;
    // libdw's tables come on top of the sections.
    has_room->second = !too_large && (bytes == 0 || std::cmp_less(2 * bytes, spare_bytes_()));
    if (!has_room->second) {
      NoticeOnce({.code = too_large ? Notice::Code::kDebugInfoTooLarge
                                    : Notice::Code::kDebugInfoOverBudget,
                  .subject = module.path(),
                  .count = static_cast<int64_t>(bytes)});
    }
  }
  return has_room->second ? module.debug_info() : nullptr;
}

const Symbolizer::SymbolName& Symbolizer::NameOf(const Module& module,
                                                 const SymbolTable::Symbol& symbol) {
  const auto [name, is_new] = symbol_names_.try_emplace({module.id(), symbol.address});
  if (is_new) {
    const std::string mangled = module.symbols().NameOf(symbol);
    name->second = {Demangle(mangled), IsSplitPart(mangled)};
  }
  return name->second;
}

bool Symbolizer::IsInSplitFunction(const Module& module, uint64_t address) {
  if (module.file() == nullptr || module.file()->Changed()) return false;
  const SymbolTable::Symbol* symbol = module.symbols().Covering(address);
  return symbol != nullptr && NameOf(module, *symbol).is_split_part;
}

Function Symbolizer::FunctionAt(const Module& module, uint64_t address) {
  Function function{.module = module.path()};
  const ElfFile* file = module.file();
  if (file != nullptr) function.build_id = file->build_id();
  if (file == nullptr) {
    NoticeOnce({.code = Notice::Code::kModuleUnreadable, .subject = module.path()});
  } else if (file->Changed()) {
    NoticeOnce({.code = Notice::Code::kModuleOverwritten, .subject = module.path()});
  } else {
    const SymbolTable::Symbol* symbol = module.symbols().Before(address);
    if (symbol == nullptr || address - symbol->address >= symbol->size) {
      // Unwind data gives the bounds, so that hidden code is not charged to the symbol before it.
      std::unique_ptr<EhFrame>& bounds = bounds_[module.id()];
      if (bounds == nullptr) bounds = std::make_unique<EhFrame>(file);
      if (const std::optional<EhFrame::Entry> entry = bounds->Find(address)) {
        address = entry->start + static_cast<uint64_t>(entry->signal_frame);
        symbol = module.symbols().Before(address);
      }
      const bool sizeless = symbol != nullptr && symbol->size == 0 && !module.symbols().stripped();
      if (symbol != nullptr && symbol->address != address && !sizeless) symbol = nullptr;
    }
    if (file->LinkageTableAt(address) != nullptr) {
      function.name = absl::StrCat(BaseName(module.path()), "@plt");
    } else if (symbol != nullptr) {
      function.name = NameOf(module, *symbol).demangled;
    }
  }
  if (function.name.empty()) {
    function.name = absl::StrFormat("%s+%#x", BaseName(module.path()), address);
    function.unnamed = true;
  }
  return function;
}

FramePtr Symbolizer::KernelFrameAt(uint64_t address) {
  std::string name;
  if (may_name_kernel_) {
    if (kernel_ == nullptr) kernel_ = KernelSymbols::Running();
    name = kernel_(address);
  } else {
    NoticeOnce({.code = Notice::Code::kKernelNamesHidden});
  }
  return MakeFrame({Intern({.name = name.empty() ? "[kernel]" : name,
                            .module = "[kernel]",
                            .kind = FunctionKind::kKernel,
                            .unnamed = name.empty()})});
}

FunctionPtr Symbolizer::Intern(Function function) {
  FunctionPtr made = MakeFunction(std::move(function));
  return functions_.try_emplace(made->key, made).first->second;
}

void Symbolizer::NoticeOnce(Notice notice) {
  if (noticed_.size() < kMaxNotices && noticed_.emplace(notice.code, notice.subject).second) {
    notices_.emplace_back(std::move(notice));
  }
}

}  // namespace stepscope
