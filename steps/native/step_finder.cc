#include "steps/native/step_finder.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "collector/elf/demangle.h"

namespace stepscope {
namespace {

constexpr size_t kMaxSearched = 128;
constexpr size_t kLongestShownName = 200;

bool IsSystemLibrary(const Module& module) {
  return module.path().starts_with("/usr/lib") || module.path().starts_with("/lib") ||
         !module.path().starts_with('/');
}

// Compilers and linkers fold functions whose code is identical into one.
std::string TwinOf(const Module& module, uint64_t entry, const StepSpec& spec) {
  for (const SymbolTable::Symbol& symbol : module.symbols().At(entry)) {
    const std::string name = module.symbols().NameOf(symbol);
    if (!spec.Matches(name)) return ValidUtf8(PlainName(Demangle(name)), kLongestShownName);
  }
  return "";
}

}  // namespace

std::shared_ptr<const ProbePlan> StepFinder::PlanFor(const ModulePtr& module,
                                                     const Rights& rights) {
  if (const auto found = plans_.find(module->id()); found != plans_.end())
    return found->second.plan;
  if (plans_.size() % 256 == 255) {
    absl::erase_if(plans_, [](const auto& entry) { return entry.second.module.expired(); });
  }
  auto plan = std::make_shared<const ProbePlan>(
      PlanProbes(*module, specs_, /*catches_at_stubs=*/!rights.everything));
  refusals_.insert(plan->refusals.begin(), plan->refusals.end());
  for (const StepFunctionPtr& function : plan->functions) {
    const auto spec = std::ranges::find(specs_, function->series, &StepSpec::series);
    if (spec == specs_.end() || spec->function.empty() || IsSystemLibrary(*module)) continue;
    if (std::string twin = TwinOf(*module, function->entry, *spec); !twin.empty()) {
      twins_[spec->series] = std::move(twin);
    }
  }
  if (!AllArmed() && module->file() != nullptr && searched_.size() < kMaxSearched) {
    searched_.push_back(module);
  }
  plans_[module->id()] = {module, plan};
  return plan;
}

void StepFinder::NoteArmed(const ProbePlan& plan) {
  for (const StepFunctionPtr& function : plan.functions) armed_series_ |= 1U << function->series;
  if (AllArmed()) searched_.clear();
}

bool StepFinder::AllArmed() const {
  return std::ranges::all_of(specs_, [this](const StepSpec& spec) { return IsArmed(spec); });
}

std::vector<Notice> StepFinder::Caveats() const {
  std::vector<Notice> notices;
  for (const StepSpec& spec : specs_) {
    if (IsArmed(spec) && refusals_.contains(spec.series)) {
      notices.push_back({.code = Notice::Code::kSomeCallsUnprobed,
                         .subject = spec.AsFlag(),
                         .detail = refusals_.at(spec.series)});
    }
    if (twins_.contains(spec.series)) {
      notices.push_back({.code = Notice::Code::kSharedCode,
                         .subject = spec.AsFlag(),
                         .detail = twins_.at(spec.series)});
    }
  }
  return notices;
}

std::string StepFinder::Explain(const StepSpec& spec) const {
  if (refusals_.contains(spec.series)) return refusals_.at(spec.series);
  if (spec.address != 0) return "no loaded file has that name; give it as the report does";
  if (spec.line != 0) {
    return "no loaded code has a statement on that line; check the file and line, and that the "
           "program was built with -g";
  }
  NearNames near(spec.identifier);
  std::string stripped;
  for (const ModulePtr& module : searched_) {
    if (!IsSystemLibrary(*module)) {
      DebugInfo* info = module->debug_info();
      const std::string host = info == nullptr ? "" : info->FindInlinedCall(spec.identifier);
      if (!host.empty()) {
        return absl::StrCat("the compiler inlined it into ", PlainName(Demangle(host)),
                            ", so it is never called; use that function, or --loop FILE:LINE");
      }
      if (stripped.empty() && module->symbols().stripped()) stripped = module->path();
    }
    module->symbols().ForEach([&](const SymbolTable::Symbol&, absl::string_view symbol) {
      const std::string name = PlainName(Demangle(symbol));
      near.Offer(absl::string_view(name).substr(name.rfind(':') + 1), name);
    });
  }
  return absl::StrCat(
      "no loaded code has a function of that name", spec.file.empty() ? "" : " from that file",
      "; ",
      near.Suggestion(stripped.empty()
                          ? "run without --step to see the functions that it spends time in"
                          : absl::StrCat(stripped, " is stripped, so install its debug symbols")));
}

}  // namespace stepscope
