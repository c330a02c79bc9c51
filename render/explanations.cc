#include "render/explanations.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/text.h"
#include "render/phrases.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

// Smaller reasons are left out of the text.
constexpr double kMentionedShare = 0.15;
constexpr size_t kMostCallsBetween = 4;

// The file or other object, where its name says more than the reason does.
std::string OnTarget(const Culprit& culprit) {
  const SharedText& target = culprit.example.target;
  if (target == nullptr || absl::StrContains(*target, ":[")) return "";
  return absl::StrCat(culprit.reason == v1::REASON_DISK ? ", on files such as " : ", on ", *target);
}

// Names both ends of a culprit's calls: the job's own line, and the function that has the time.
class CallWriter {
 public:
  CallWriter(const Culprit& culprit, const CodePaths& paths)
      : culprit_(culprit), sites_(culprit.sites), paths_(paths), main_(MainSite(sites_, paths)) {}

  std::string In(const std::optional<CodeSite>& entry) const {
    if (main_ == nullptr) return sites_.empty() ? "" : absl::StrCat(" in ", At(sites_.back()));
    if (entry && entry->function == main_->function)
      return absl::StrCat(" in ", At(*main_), Below());
    if (entry && Of(*entry).is_own() && Of(*entry).relevance() >= Of(*main_).relevance())
      return absl::StrCat(" in ", At(*entry), ", which calls ", At(*main_), Below());
    if (const CodeSite* inner = LibrarySite(sites_, main_, paths_); entry && inner != nullptr) {
      const CodeSite* first =
          std::ranges::find(main_ + 1, inner + 1, entry->function, &CodeSite::function);
      if (first <= inner)
        return absl::StrCat(" in ", At(*inner), ", called from ", At(*main_),
                            Through(first, inner));
    }
    const std::string below = Below();
    return absl::StrCat(" in ", At(*main_), Caller(), below);
  }

 private:
  const CodePaths::Function& Of(const CodeSite& site) const {
    return paths_.function(site.function);
  }
  std::string At(const CodeSite& site) const { return Where(paths_.PlaceOf(site)); }

  std::string Caller() const {
    const CodeSite* caller = main_;
    while (caller != sites_.data()) {
      --caller;
      if (Of(*caller).is_telling()) break;
    }
    const bool tells =
        caller != main_ && Of(*caller).is_own() && Of(*caller).place.function() != "<module>";
    return tells ? absl::StrCat(", called from ", At(*caller)) : "";
  }

  std::string Through(const CodeSite* first, const CodeSite* end) const {
    std::vector<std::string> names;
    for (const CodeSite* site = first; site != end && names.size() < kMostCallsBetween; ++site) {
      if (Of(*site).is_telling()) names.push_back(Of(*site).place.function());
    }
    return names.empty() ? "" : " through " + Listed(names);
  }

  // What the main site has called. The inside of a library's wait says no more than the reason.
  std::string Below() const {
    const CodeSite* callee =
        std::find_if(main_ + 1, sites_.data() + sites_.size(),
                     [this](const CodeSite& site) { return Of(site).is_telling(); });
    const bool has_callee = callee != sites_.data() + sites_.size();
    if (IsWaitForOthers(culprit_.reason) && !(has_callee && Of(*callee).is_own())) return "";
    const CodeSite* inner = LibrarySite(sites_, main_, paths_);
    if (inner == nullptr && has_callee) inner = callee;
    const std::string text = inner == nullptr ? "" : absl::StrCat(", mostly in ", At(*inner));
    std::vector<std::string> parts;
    parts.reserve(culprit_.parts.size());
    for (const auto& [site, share] : culprit_.parts)
      parts.push_back(absl::StrCat(Of(site).place.function(), " (", Share(share, 1), ")"));
    const bool ends_here =
        inner == nullptr ||
        std::none_of(inner + 1, sites_.data() + sites_.size(),
                     [this](const CodeSite& site) { return Of(site).is_telling(); });
    return parts.size() < 2 || !ends_here ? text
                                          : absl::StrCat(text, ", spread over ", Listed(parts));
  }

  const Culprit& culprit_;
  const std::vector<CodeSite>& sites_;
  const CodePaths& paths_;
  const CodeSite* const main_;
};

std::string Doing(const Culprit& culprit, const std::optional<CodeSite>& entry,
                  const CodePaths& paths) {
  const std::string in = CallWriter(culprit, paths).In(entry);
  if (culprit.reason == v1::REASON_GARBAGE_COLLECTION)
    return absl::StrCat(VerbOf(culprit.reason), in.empty() ? "" : ", set off", in);
  const bool lacks_place = in.empty() && culprit.reason == v1::REASON_CPU;
  return absl::StrCat(VerbOf(culprit.reason),
                      lacks_place ? ", but samples show no one function (a higher --hz may)" : in,
                      OnTarget(culprit));
}

std::string HowToName(const Culprit& culprit, const CodePaths& paths) {
  if (culprit.sites.empty()) return "";
  const CodePaths::Function& last = paths.function(culprit.sites.back().function);
  if (last.has_name || last.is_python) return "";
  if (last.place.module().empty())
    return "Give the generated code names with a perf map: run jcmd PID "
           "Compiler.perfmap for Java, or start Node with --perf-basic-prof.";
  return absl::StrCat("For the names of its functions, install the debug symbols of ",
                      BaseName(last.place.module()),
                      ", or give report their folder with --symbols.");
}

std::string AdviceOnMemory(const Explanation& explanation) {
  switch (explanation.root().reason) {
    case v1::REASON_RECLAIM:
      return "Raise the job's memory limit or free memory on its host, or keep less in memory.";
    case v1::REASON_COMPACTION:
      return "Set /sys/kernel/mm/transparent_hugepage/defrag to defer, or have the job ask for no "
             "huge pages, as NUMPY_MADVISE_HUGEPAGE=0 does for NumPy.";
    case v1::REASON_SWAP:
      return "The job's memory does not fit in RAM. Give it more, or keep less in memory.";
    default:
      return "";
  }
}

}  // namespace

std::string Predicate(const Explanation& explanation, const CodePaths& paths) {
  const Culprit& own = explanation.own;
  if (!explanation.cause || explanation.cause->example.thread == nullptr) {
    if (own.reason == v1::REASON_GIL) return "is waiting for the GIL";
    return absl::StrCat("is ", Doing(own, explanation.entry, paths));
  }
  const Culprit& cause = *explanation.cause;
  const std::string who = Who(*cause.example.thread, own.example.thread.get());
  const std::string doing = Doing(cause, std::nullopt, paths);
  if (own.reason == v1::REASON_GIL)
    return absl::StrCat("waits for the GIL, held by ", who, ", which is ", doing);
  const CodeSite* site = MainSite(own.sites, paths);
  if (explanation.entry && paths.function(explanation.entry->function).is_own())
    site = &*explanation.entry;
  const std::string in = site == nullptr ? "" : " in " + Where(paths.PlaceOf(*site));
  if (explanation.is_behind_task())
    return absl::StrCat("waits", in, " behind another task, which is ", doing);
  if (own.reason == v1::REASON_SLEEP)
    return absl::StrCat("sleeps in a library", in.empty() ? "" : " that is called", in, ", while ",
                        who, " is ", doing);
  return absl::StrCat("waits", in, " for ", who, ", which is ", doing);
}

void AddExplanation(const Explanation& explanation, const CodePaths& paths, v1::Finding* finding,
                    absl::string_view subject) {
  if (explanation.reasons.empty()) return;
  std::string& text = *finding->mutable_text();
  absl::StrAppend(&text, subject, " ", Predicate(explanation, paths), ".");
  double all_ns = 0;
  for (const auto& [reason, ns] : explanation.reasons) all_ns += ns;
  std::vector<std::string> mentioned;
  for (const auto& [reason, ns] : explanation.reasons) {
    v1::ReasonTime& time = *finding->add_reasons();
    time.set_reason(reason);
    time.set_wall_ns(std::llround(ns));
    if (ns >= kMentionedShare * all_ns)
      mentioned.push_back(absl::StrCat(NameOf(reason), " ", Share(ns, all_ns)));
  }
  if (mentioned.size() > 1) absl::StrAppend(&text, " By reason: ", Listed(mentioned), ".");
  if (explanation.own.reason == v1::REASON_DEVICE)
    text += " That is the cost of work queued earlier, which stacks on the host cannot identify.";
  finding->set_reason(explanation.own.reason);
  AddEvidence(explanation, paths, finding);
}

std::string AdviceFor(const Explanation& explanation, const CodePaths& paths) {
  if (std::string advice = AdviceOnMemory(explanation); !advice.empty()) return advice;
  if (std::string naming = HowToName(explanation.root(), paths); !naming.empty()) return naming;
  if (explanation.root().reason == v1::REASON_GARBAGE_COLLECTION)
    return "Call gc.freeze() after start-up, keep fewer objects, or raise gc.set_threshold.";
  if (explanation.own.reason == v1::REASON_GIL)
    return "Make that thread's work smaller, or move it to another process.";
  if (explanation.own.reason == v1::REASON_DEVICE)
    return "Read results from the device less often, and use its own profiler for the queued work.";
  const std::optional<CodeSite> site = explanation.entry && !explanation.cause &&
                                               paths.function(explanation.entry->function).is_own()
                                           ? explanation.entry
                                           : CulpritSite(explanation, paths);
  if (!site || !paths.function(site->function).has_name) return "";
  const std::string& name = paths.function(site->function).place.function();
  if (explanation.is_behind_task()) return AdviceOnBlockedLoop(name);
  if (explanation.own.reason == v1::REASON_AWAIT && !explanation.cause) {
    return absl::StrCat(
        "Look into what ", name,
        " awaits, or start it earlier so that it runs beside the step's other work.");
  }
  if (!paths.function(site->function).is_own())
    return explanation.entry && !explanation.cause ? "See whether the library has a setting to do "
                                                     "that less often, or in the background."
                                                   : "";
  if (explanation.cause)
    return absl::StrCat("Make ", name,
                        " quicker, or start it earlier so that the step need not wait.");
  if (explanation.entry)
    return absl::StrCat("Call ", name,
                        " less often, make it quicker, or move it to another thread or process.");
  return explanation.may_be_idle() ? "What it waits for is outside the recording. Profile that, or "
                                     "wait for it in the background."
                                   : "";
}

std::string AdviceOnBlockedLoop(const std::string& function) {
  return absl::StrCat("Run ", function,
                      " in another thread or process, or have it yield between smaller pieces.");
}

std::string InBrief(const v1::StepExplanation& explanation) {
  const auto more = [](int64_t ns) { return "+" + FormatDuration(ns); };
  if (explanation.queued_ns() > std::max(explanation.extra_ns(), explanation.usual_ns() / 10))
    return more(explanation.queued_ns()) + " waiting for a CPU";
  if (explanation.chain().empty()) return "";
  const v1::Reason reason = explanation.chain(0).reason();
  if (reason == v1::REASON_GARBAGE_COLLECTION || reason == v1::REASON_GIL ||
      IsMemoryPressure(reason) || !explanation.has_culprit())
    return absl::StrCat(more(explanation.extra_ns()), " ", VerbOf(reason));
  return absl::StrCat(more(explanation.extra_ns()),
                      explanation.chain_size() > 1 ? " waiting for " : " in ",
                      explanation.culprit().function());
}

}  // namespace stepscope
