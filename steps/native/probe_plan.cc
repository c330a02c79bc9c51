#include "steps/native/probe_plan.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "collector/arch/instructions.h"
#include "collector/elf/demangle.h"
#include "steps/native/function_code.h"
#include "steps/native/linkage_stubs.h"

namespace stepscope {
namespace {

using Symbol = SymbolTable::Symbol;

constexpr size_t kMaxFunctionsPerSeries = 256;
constexpr char kBeginCatch[] = "__cxa_begin_catch";
constexpr size_t kMaxColdParts = 8;
// Callers beyond these get their probe when they are first seen to call.
constexpr size_t kMaxKnownCallers = 32;
// A decoded instruction takes many times its size, and a target's symbol can claim any size.
constexpr uint64_t kLargestDecoded = 1 << 20;
constexpr uint64_t kScanBytes = 1 << 20;
constexpr uint64_t kDirectCallBytes = 5;

// The first thing that a handler calls, in C++ and in Rust.
bool BeginsCatch(absl::string_view name) {
  return name == kBeginCatch || absl::EndsWith(name, "__rust_panic_cleanup") ||
         absl::StrContains(name, "std9panicking3try7cleanup") ||
         absl::StrContains(name, "std9panicking12catch_unwind7cleanup");
}

std::optional<std::vector<Instruction>> Decode(const Module& module, const Symbol& symbol) {
  if (symbol.size > kLargestDecoded) return std::nullopt;
  const std::vector<uint8_t> code = module.file()->ReadAddress(symbol.address, symbol.size);
  return code.empty() ? std::nullopt : DecodeAll(code, symbol.address);
}

std::optional<uint64_t> ProbeAddressFor(const Module& module, uint64_t address) {
  const std::optional<size_t> distance =
      FirstProbeable(module.file()->ReadAddress(address, kFurthestProbe + 16));
  return distance ? std::optional(address + *distance) : std::nullopt;
}

// Finds a function's cold parts and its ways out.
void Survey(const Module& module, const Symbol& symbol, StepFunction* function) {
  std::vector<const Symbol*> parts = {&symbol};
  function->ranges = {{symbol.address, symbol.address + symbol.size}};
  std::vector<Instruction> all;
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::optional<std::vector<Instruction>> code = Decode(module, *parts[i]);
    function->may_jump_out |= !code;
    for (const Instruction& instruction : code.value_or(std::vector<Instruction>())) {
      all.push_back(instruction);
      if (instruction.kind == Instruction::Kind::kReturn)
        function->returns.push_back(instruction.address);
      if (instruction.kind != Instruction::Kind::kJump) continue;
      function->jumps_to_entry |=
          instruction.target >= symbol.address && instruction.target <= function->entry_probe;
      if (instruction.target && function->Contains(*instruction.target)) continue;
      // An indirect jump is a switch or a tail call; the callers' probes serve for both.
      const Symbol* target =
          instruction.target ? module.symbols().Covering(*instruction.target) : nullptr;
      if (target != nullptr && parts.size() <= kMaxColdParts &&
          IsColdPart(module.symbols().NameOf(*target))) {
        parts.push_back(target);
        function->ranges.emplace_back(target->address, target->address + target->size);
      } else {
        function->may_jump_out = true;
      }
    }
  }
  function->flow = std::make_shared<const ControlFlow>(symbol.address, std::move(all));
}

// What may be the return addresses of direct calls of `entry` in this module.
std::vector<uint64_t> FindCallers(const Module& module, uint64_t entry) {
  std::vector<uint64_t> candidates;
  for (const Elf64_Phdr& segment : module.file()->segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    const uint64_t size = std::min(segment.p_filesz, module.file()->size());
    for (uint64_t at = 0; at < size && candidates.size() <= kMaxKnownCallers; at += kScanBytes) {
      const uint64_t address = segment.p_vaddr + at;
      const std::vector<uint64_t> found = FindPossibleCalls(
          module.file()->ReadAddress(address, std::min(kScanBytes + kLongestCall, size - at)),
          address, entry);
      candidates.insert(candidates.end(), found.begin(), found.end());
    }
  }
  candidates.resize(std::min(candidates.size(), kMaxKnownCallers));
  for (uint64_t& candidate : candidates) candidate += kDirectCallBytes;
  return candidates;
}

bool FollowsACall(const Module& module, uint64_t address) {
  std::optional<std::vector<Instruction>> code;
  if (std::optional<FunctionCode> function = FunctionCode::At(module, address - 1)) {
    code = std::move(function->instructions);
  } else if (const Symbol* symbol = module.symbols().Covering(address - 1)) {
    code = Decode(module, *symbol);
  }
  return code &&
         std::ranges::adjacent_find(*code, [&](const Instruction& call, const Instruction& next) {
           return call.kind == Instruction::Kind::kCall && call.address + call.size == address &&
                  next.address == address;
         }) != code->end();
}

// Where passes through a line are best counted, given its addresses in one function: in each
// innermost loop that holds any of them, since the compiler may have made several versions. The
// line of a `for` has its set-up before the loop and its test at the end, and then the loop's first
// instruction is the one that each pass meets.
std::vector<uint64_t> ChooseAddresses(const std::vector<Instruction>& code,
                                      const std::vector<uint64_t>& addresses,
                                      const std::function<bool(uint64_t)>& is_on_line) {
  struct Loop {
    uint64_t head;
    uint64_t back_jump;
  };
  std::vector<Loop> loops;
  for (const Instruction& jump : code) {
    const uint64_t head = jump.target.value_or(0);
    if (jump.kind == Instruction::Kind::kJump && head >= code[0].address && head <= jump.address) {
      loops.push_back({head, jump.address});
    }
  }
  std::ranges::stable_sort(loops, {}, [](const Loop& loop) { return loop.back_jump - loop.head; });
  std::vector<Loop> taken;
  std::vector<uint64_t> chosen;
  for (const Loop& loop : loops) {
    const auto inside = std::ranges::lower_bound(addresses, loop.head);
    const auto overlaps = [&](const Loop& other) {
      return other.head <= loop.back_jump && loop.head <= other.back_jump;
    };
    if (inside == addresses.end() || *inside > loop.back_jump ||
        std::ranges::any_of(taken, overlaps))
      continue;
    taken.push_back(loop);
    chosen.push_back(inside != addresses.begin() && is_on_line(loop.back_jump) ? loop.head
                                                                               : *inside);
  }
  return chosen.empty() ? std::vector{addresses[0]} : chosen;
}

std::vector<uint64_t> AddressesForLine(const Module& module, DebugInfo& info,
                                       const StepSpec& spec) {
  std::map<const Symbol*, std::vector<uint64_t>> by_function;
  for (const uint64_t address : info.AddressesOfLine(spec.file, spec.line)) {
    const Symbol* symbol = module.symbols().Covering(address);
    if (symbol != nullptr && !IsColdPart(module.symbols().NameOf(*symbol))) {
      by_function[symbol].push_back(address);
    }
  }
  const auto is_on_line = [&](uint64_t address) {
    return std::ranges::count(info.FramesAt(address), static_cast<uint32_t>(spec.line),
                              &DebugInfo::SourceFrame::line) > 0;
  };
  std::vector<uint64_t> chosen;
  for (auto& [symbol, addresses] : by_function) {
    const std::vector<Instruction> code =
        Decode(module, *symbol).value_or(std::vector<Instruction>());
    std::erase_if(addresses, [&](uint64_t address) {
      return !std::ranges::binary_search(code, address, {}, &Instruction::address);
    });
    if (addresses.empty()) continue;
    std::ranges::copy(ChooseAddresses(code, addresses, is_on_line), std::back_inserter(chosen));
  }
  return chosen;
}

class Planner {
 public:
  explicit Planner(const Module& module) : module_(module) {}

  void AddLine(const StepSpec& spec) {
    DebugInfo* info = module_.debug_info();
    if (info == nullptr) return;
    for (const uint64_t address : AddressesForLine(module_, *info, spec)) {
      std::optional<StepFunction> place = Admit(spec, address);
      if (!place) continue;
      StepFunction around;
      Survey(module_, *module_.symbols().Covering(address), &around);
      place->flow = around.flow;
      place->is_line = true;
      Add(*std::move(place));
    }
  }

  void AddAddress(const StepSpec& spec) {
    if (!PathEndsWith(module_.path(), spec.file)) return;
    std::optional<FunctionCode> code = FunctionCode::At(module_, spec.address);
    if (!code || std::ranges::count(code->instructions, spec.address, &Instruction::address) == 0) {
      plan_.refusals[spec.series] =
          "no instruction is known to begin there; an address holds for one build only, so run "
          "without --loop to find it again";
      return;
    }
    std::optional<StepFunction> place = Admit(spec, spec.address);
    if (!place) return;
    plan_.has_given_sites = true;
    place->flow = std::make_shared<const ControlFlow>(code->entry, std::move(code->instructions));
    place->is_line = true;
    Add(*std::move(place));
  }

  void AddFunction(const StepSpec& spec, const Symbol& symbol, absl::string_view name) {
    const bool is_part = IsSplitPart(name);
    // A loop's function is entered once a pass; its split-off part would count a second time.
    if (IsColdPart(name) || (is_part && spec.is_loop) || !InFile(spec, symbol)) return;
    if (symbol.indirect) {
      plan_.refusals[spec.series] =
          "it is an indirect function, whose code is chosen at load time; name the function that "
          "calls it";
      return;
    }
    std::optional<StepFunction> admitted = Admit(spec, symbol.address);
    if (!admitted) return;
    StepFunction& function = *admitted;
    function.is_part = is_part;
    Survey(module_, symbol, &function);
    // A loop needs a function's end only to tell its calls from its jumps.
    if (function.is_loop && !function.jumps_to_entry) {
      function.returns.clear();
      function.may_jump_out = false;
    }
    Add(std::move(function));
  }

  void AddCatch(uint64_t address) {
    if (const std::optional<uint64_t> probe = ProbeAddressFor(module_, address))
      plan_.sites[*probe].catches = true;
  }

  ProbePlan Take() && {
    plan_.has_foreign_symbols = module_.HasForeignDebugFile();
    return std::move(plan_);
  }

 private:
  bool InFile(const StepSpec& spec, const Symbol& symbol) const {
    if (spec.file.empty() || PathEndsWith(module_.path(), spec.file)) return true;
    DebugInfo* info = module_.debug_info();
    const auto frames =
        info == nullptr ? std::vector<DebugInfo::SourceFrame>() : info->FramesAt(symbol.address);
    return !frames.empty() && PathEndsWith(frames[0].file, spec.file);
  }

  std::optional<StepFunction> Admit(const StepSpec& spec, uint64_t address) {
    size_t count = 0;
    for (const StepFunctionPtr& known : plan_.functions) {
      if (known->series != spec.series) continue;
      if (known->entry == address) return std::nullopt;  // An alias.
      ++count;
    }
    const std::optional<uint64_t> probe = ProbeAddressFor(module_, address);
    if (GoTable::IsGo(*module_.file())) {
      plan_.refusals[spec.series] = kGoRefusal;
    } else if (count >= kMaxFunctionsPerSeries) {
      plan_.refusals[spec.series] =
          absl::StrCat("only the first ", kMaxFunctionsPerSeries,
                       " of its matches are probed; add its scope or parameters");
    } else if (!probe) {
      plan_.refusals[spec.series] =
          "it begins with an instruction that the kernel cannot probe; name another place";
    } else {
      return StepFunction{.series = spec.series,
                          .module_id = module_.id(),
                          .entry = address,
                          .entry_probe = *probe,
                          .is_loop = spec.is_loop};
    }
    return std::nullopt;
  }

  void Add(StepFunction made) {
    const auto function = std::make_shared<const StepFunction>(std::move(made));
    plan_.functions.push_back(function);
    plan_.sites[function->entry_probe].enters.push_back(function);
    for (const uint64_t address : function->returns)
      plan_.sites[address].returns_from.push_back(function);
    if (!function->may_jump_out) return;
    for (const uint64_t address : FindCallers(module_, function->entry))
      plan_.AddCaller(module_, address);
  }

  const Module& module_;
  ProbePlan plan_;
};

}  // namespace

void ProbePlan::AddCaller(const Module& module, uint64_t return_address) {
  if (!FollowsACall(module, return_address)) return;
  if (const std::optional<uint64_t> probe = ProbeAddressFor(module, return_address)) {
    sites.try_emplace(*probe);
    callers.insert(return_address);
  }
}

ProbePlan PlanProbes(const Module& module, std::span<const StepSpec> specs, bool catches_at_stubs) {
  if (specs.empty() || module.file() == nullptr || !module.path().starts_with('/')) return {};
  Planner planner(module);
  const bool wants_catches = !std::ranges::all_of(specs, &StepSpec::is_loop);
  const auto visit = [&](const Symbol& symbol, absl::string_view name) {
    if (wants_catches && BeginsCatch(name.substr(0, name.find('@'))))
      planner.AddCatch(symbol.address);
    for (const StepSpec& spec : specs) {
      if (spec.Matches(name)) planner.AddFunction(spec, symbol, name);
    }
  };
  if (!std::ranges::all_of(specs, &std::string::empty, &StepSpec::function))
    module.symbols().ForEach(visit);
  if (wants_catches && catches_at_stubs) {
    for (const uint64_t stub : StubsFor(*module.file(), kBeginCatch)) planner.AddCatch(stub);
  }
  for (const StepSpec& spec : specs) {
    if (spec.line != 0) planner.AddLine(spec);
    if (spec.address != 0) planner.AddAddress(spec);
  }
  return std::move(planner).Take();
}

}  // namespace stepscope
