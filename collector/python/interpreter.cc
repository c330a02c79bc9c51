#include "collector/python/interpreter.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "collector/arch/instructions.h"
#include "collector/elf/symbol_lookup.h"

namespace stepscope {
namespace {

using Symbols = absl::flat_hash_map<std::string, Elf64_Sym>;

constexpr absl::string_view kRuntime = "_PyRuntime";
constexpr absl::string_view kEvaluator = "_PyEval_EvalFrameDefault";
constexpr absl::string_view kInEveryVersion = "Py_IsInitialized";
constexpr absl::string_view kVersion = "Py_Version";  // From 3.11.
constexpr absl::string_view kNewIn310 = "PyIter_Send";
constexpr absl::string_view kNewIn39 = "PyCMethod_New";
constexpr absl::string_view kNames[] = {kRuntime, kEvaluator, kInEveryVersion,
                                        kVersion, kNewIn310,  kNewIn39};

// Every file of a process without Python is searched, so large tables are read only on a hint.
constexpr uint64_t kUnhintedNameBytes = 8 << 20;
constexpr uint64_t kHintedNameBytes = 256 << 20;
constexpr size_t kPublishedBytes = 1024;
constexpr uint64_t kLargestEvaluator = 1 << 20;

// The start of _Py_DebugOffsets.
struct PublishedHeader {
  char cookie[8];
  uint64_t version;
  uint64_t free_threaded;
};

Symbols FindSymbols(const ElfFile& file, bool hinted) {
  const uint64_t limit = hinted ? kHintedNameBytes : kUnhintedNameBytes;
  Symbols symbols = LookUpSymbols(file, ".dynsym", kNames, limit);
  if (symbols.contains(kInEveryVersion) || (!hinted && file.entry() == 0)) return symbols;
  return LookUpSymbols(file, ".symtab", kNames, limit);
}

PythonVersion FromHexVersion(uint64_t hex) {
  return {.major = static_cast<int>(hex >> 24 & 0xff), .minor = static_cast<int>(hex >> 16 & 0xff)};
}

PythonVersion VersionOf(const Module& module, const Symbols& symbols,
                        std::span<const uint8_t> published) {
  PublishedHeader header{};
  if (published.size() >= sizeof header) std::memcpy(&header, published.data(), sizeof header);
  if (std::memcmp(header.cookie, "xdebugpy", sizeof header.cookie) == 0) {
    PythonVersion version = FromHexVersion(header.version);
    version.free_threaded = header.free_threaded != 0;
    return version;
  }
  if (const auto symbol = symbols.find(kVersion); symbol != symbols.end()) {
    uint32_t hex = 0;
    module.eh_frame().reader().Read(symbol->second.st_value, &hex, sizeof hex);
    return FromHexVersion(hex);
  }
  if (symbols.contains(kNewIn39))
    return {.major = 3, .minor = symbols.contains(kNewIn310) ? 10 : 9};
  // Only to name a version that is too old.
  PythonVersion named;
  const std::string name(BaseName(module.path()));
  // NOLINTNEXTLINE(cert-err34-c,bugprone-unchecked-string-to-number-conversion): two digits at
  // most.
  const int numbers = std::sscanf(name.c_str(), "%*[a-z]%1d.%2d", &named.major, &named.minor);
  return numbers == 2 && (named.major < 3 || named.minor < kOldestPythonMinor) ? named
                                                                               : PythonVersion();
}

// GCC moves a function's rare paths to a part of its own, whose unwind entry is the next one.
std::vector<Interpreter::Range> EvaluatorRanges(const Module& module, const Elf64_Sym& symbol) {
  std::vector<Interpreter::Range> ranges = {{symbol.st_value, symbol.st_value + symbol.st_size}};
  const std::optional<EhFrame::Entry> hot = module.eh_frame().Find(symbol.st_value);
  const std::optional<EhFrame::Entry> next = hot ? module.eh_frame().After(*hot) : std::nullopt;
  if (next && symbol.st_size < kLargestEvaluator &&
      MayBranchInto(module.file()->ReadAddress(symbol.st_value, symbol.st_size), symbol.st_value,
                    next->start, next->end)) {
    ranges.push_back({next->start, next->end});
  }
  return ranges;
}

}  // namespace

std::string Interpreter::Name() const {
  if (version.major == 0) return "a Python of unknown version";
  return absl::StrCat("Python ", version.major, ".", version.minor,
                      version.free_threaded ? " (free-threaded)" : "");
}

bool Interpreter::InEvaluator(uint64_t address) const {
  return std::ranges::any_of(evaluator, [address](const Range& range) {
    return address >= range.start && address < range.end;
  });
}

InterpreterPtr FindInterpreter(const Module& module) {
  if (module.file() == nullptr) return nullptr;
  const ElfFile& file = *module.file();
  const ElfFile::Section* section = file.FindSection(".PyRuntime");
  const Symbols symbols = FindSymbols(file, /*hinted=*/section != nullptr);
  if (section == nullptr && !symbols.contains(kInEveryVersion)) return nullptr;

  auto found = std::make_shared<Interpreter>();
  found->module_id = module.id();
  if (section != nullptr) found->runtime = section->header.sh_addr;
  if (symbols.contains(kRuntime)) found->runtime = symbols.at(kRuntime).st_value;
  const std::vector<uint8_t> published = file.ReadAddress(found->runtime, kPublishedBytes);
  found->version = VersionOf(module, symbols, published);
  std::optional<python_layout> layout = LayoutFor(found->version);
  if (symbols.empty() && found->version.major == 0) {
    found->refusal = "the program was stripped of the interpreter's symbols";
  } else if (!layout || found->runtime == 0) {
    found->refusal =
        absl::StrCat("stepscope reads CPython 3.", kOldestPythonMinor, " to 3.", kNewestPythonMinor,
                     ", and free-threaded builds up to 3.", kNewestFreeThreadedMinor);
  } else if (layout->published_frame != PYTHON_ABSENT &&
             !AdoptPublishedOffsets(published, &*layout)) {
    found->refusal = "its structs are not laid out as in that version's releases";
  } else {
    found->layout = *layout;
    found->standalone = absl::StrContains(BaseName(module.path()), "python");
    if (symbols.contains(kEvaluator)) {
      found->evaluator = EvaluatorRanges(module, symbols.at(kEvaluator));
    }
  }
  return found;
}

bool IsInterpreterFunction(absl::string_view name) {
  constexpr absl::string_view kPrefixes[] = {"Py",
                                             "_Py",
                                             "pymain_",
                                             "pyrun_",
                                             "run_mod",
                                             "run_eval_code_obj",
                                             "builtin_",
                                             "cfunction_",
                                             "slot_tp_",
                                             "slot_mp_",
                                             "slot_sq_",
                                             "slot_nb_",
                                             "gen_send_ex",
                                             "gen_iternext",
                                             "type_call",
                                             "call_function",
                                             "do_call_core",
                                             "function_code_fastcall",
                                             "object_vacall",
                                             "import_find_and_load",
                                             "take_gil",
                                             "drop_gil"};
  return absl::StrContains(name, "vectorcall") ||
         std::ranges::any_of(kPrefixes, [name](absl::string_view prefix) {
           return absl::StartsWith(name, prefix);
         });
}

}  // namespace stepscope
