#include "steps/live/site.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/code_origin.h"
#include "base/file.h"
#include "base/one_off_work.h"
#include "base/text.h"
#include "collector/elf/demangle.h"
#include "steps/native/probe_plan.h"

namespace stepscope {
namespace {

constexpr size_t kMaxNameBytes = 200;
// More would hold up the rings for too long.
constexpr uint64_t kMaxDebugBytes = 32 << 20;

// Many packages have files of one name.
std::string ShortFile(const std::string& file) {
  const std::filesystem::path path = file;
  const bool is_plain =
      OriginOf(file) == CodeOrigin::kJob && !BaseName(file).empty() && BaseName(file)[0] != '_';
  return is_plain ? path.filename() : path.parent_path().filename() / path.filename();
}

SiteName NativeName(const Site& site) {
  const ModulePtr module = site.native->module.lock();
  if (module == nullptr) return {};
  SiteName name{.name = absl::StrFormat("%s+%#x", BaseName(module->path()), site.head_address())};
  name.option = name.name;
  if (const SymbolTable::Symbol* symbol = module->symbols().Covering(site.native->entry))
    name.function = PlainName(Demangle(module->symbols().NameOf(*symbol)));
  if (site.loop == nullptr) {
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
  if (plan.functions.size() == 1 && plan.functions[0]->entry == site.head_address())
    name.option = name.name;
  return name;
}

}  // namespace

SiteName Site::Name() const {
  const OneOffWork one_off;
  SiteName name;
  if (managed != nullptr) {
    name.function = managed->name;
    name.name = name.option = absl::StrCat(
        ShortFile(managed->file), ":", loop == nullptr ? managed->name : absl::StrCat(loop->line));
  } else {
    name = NativeName(*this);
  }
  for (std::string* text : {&name.name, &name.option, &name.function})
    *text = ValidUtf8(Printable(*text), kMaxNameBytes);
  return name;
}

}  // namespace stepscope
