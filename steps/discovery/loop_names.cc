#include "steps/discovery/loop_names.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/code_origin.h"
#include "base/file.h"
#include "base/text.h"
#include "collector/elf/demangle.h"
#include "steps/discovery/routines.h"
#include "steps/native/probe_plan.h"
#include "steps/python/step_code.h"

namespace stepscope {
namespace {

constexpr size_t kMaxNameBytes = 200;
// More would hold up the rings for too long.
constexpr uint64_t kMaxDebugBytes = 32 << 20;

// The line that --loop takes to this loop; zero if there is none.
int32_t HeaderLine(const PythonCode& code, const Bytecode& bytecode, const CodeLoop& loop) {
  const LineTable& lines = code.lines();
  const auto head = static_cast<int32_t>(loop.head);
  for (const int32_t line :
       {lines.LineAt(head - 1), lines.LineAt(static_cast<int32_t>(loop.back_jump)),
        lines.LineAt(head), lines.LineAt(head) - 1}) {
    if ((line > code.head().first_line || code.name() == "<module>") && line > 0 &&
        bytecode.ArrivalsAt(lines, line) == std::vector{head}) {
      return line;
    }
  }
  return 0;
}

std::optional<SiteAddress> PythonAddress(const Site& site, const PythonProcess& process) {
  const PythonCode& code = *site.routine->code;
  const std::optional<Bytecode> bytecode = ReadBytecode(process, code);
  if (!bytecode) return std::nullopt;
  SiteAddress address{{.is_loop = true, .file = code.file()}};
  if (site.is_call()) {
    if ((code.head().flags & CodeHead::kFunction) == 0 || site.routine->is_resumable ||
        code.name().ends_with('>')) {
      return std::nullopt;
    }
    address.spec.function = code.name();
  } else {
    address.spec.line = HeaderLine(code, *bytecode, *site.loop);
    if (address.spec.line == 0) return std::nullopt;
  }
  const StepCode step(site.routine->code, *process.interpreter, *bytecode, 0, /*is_loop=*/true,
                      site.is_call() ? StepCode::kEntry : static_cast<int32_t>(site.loop->head));
  if (step.watchable) address.watchpoint = step.arrival;
  return address;
}

// Many packages have files of one name.
std::string ShortFile(const std::string& file) {
  const std::filesystem::path path = file;
  const bool is_plain =
      OriginOf(file) == CodeOrigin::kJob && !BaseName(file).empty() && BaseName(file)[0] != '_';
  return is_plain ? path.filename() : path.parent_path().filename() / path.filename();
}

SiteName NativeName(const Site& site, const StepSpec& spec) {
  SiteName name{.name = absl::StrFormat("%s+%#x", BaseName(spec.file), spec.address)};
  name.option = name.name;
  const ModulePtr module = site.routine->module.lock();
  if (module == nullptr) return name;
  if (const SymbolTable::Symbol* symbol = module->symbols().Covering(site.routine->entry))
    name.function = PlainName(Demangle(module->symbols().NameOf(*symbol)));
  if (site.is_call()) {
    if (!name.function.empty()) name.name = name.option = name.function;
    return name;
  }
  DebugInfo* info = module->debug_bytes() <= kMaxDebugBytes ? module->debug_info() : nullptr;
  if (info == nullptr) return name;
  // An iterator's comparison is inlined at the jump.
  const std::vector<DebugInfo::SourceFrame> frames = info->FramesAt(site.loop->back_jump);
  const auto own = std::find_if(frames.rbegin(), frames.rend(), [](const auto& frame) {
    return OriginOf(frame.file) == CodeOrigin::kJob && !frame.file.empty() && frame.line != 0;
  });
  if (own == frames.rend()) return name;
  const StepSpec line{.is_loop = true,
                      .file = std::string(BaseName(own->file)),
                      .line = static_cast<int>(own->line)};
  name.name = absl::StrCat(line.file, ":", line.line);
  const ProbePlan plan = PlanProbes(*module, {&line, 1});
  if (plan.functions.size() == 1 && plan.functions[0]->entry == spec.address)
    name.option = name.name;
  return name;
}

}  // namespace

std::optional<SiteAddress> SiteAddress::Of(const Site& site, const PythonProcess* python) {
  if (site.routine->is_python)
    return python == nullptr ? std::nullopt : PythonAddress(site, *python);
  const ModulePtr module = site.routine->module.lock();
  // Go moves its calls between threads.
  if (module == nullptr || GoTable::IsGo(*module->file())) return std::nullopt;
  return SiteAddress{{.is_loop = true,
                      .file = module->path(),
                      .address = site.is_call() ? site.routine->entry : site.loop->head}};
}

SiteName SiteName::Of(const Site& site, const SiteAddress& address) {
  const StepSpec& spec = address.spec;
  SiteName name;
  if (site.routine->is_python) {
    name.function = site.routine->code->name();
    name.name = name.option = absl::StrCat(
        ShortFile(spec.file), ":", site.is_call() ? spec.function : absl::StrCat(spec.line));
  } else {
    name = NativeName(site, spec);
  }
  for (std::string* text : {&name.name, &name.option, &name.function})
    *text = ValidUtf8(Printable(*text), kMaxNameBytes);
  return name;
}

}  // namespace stepscope
