#include "profile/code_traits.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kMaxLibraryFolders = 8;

bool IsPlumbing(const v1::Function& function) {
  const absl::string_view name = function.name();
  if (function.kind() != v1::FUNCTION_KIND_PYTHON) {
    return IsOneOf(name, {"_start", "clone", "clone3", "__clone", "__clone3", "start_thread",
                          "thread_start"}) ||
           absl::StartsWith(name, "__libc_start");
  }
  const absl::string_view last = name.substr(name.rfind('.') + 1);
  const bool is_closure = absl::StrContains(name, "<locals>");
  return (is_closure && (absl::StrContains(last, "wrap") || absl::StrContains(last, "decorat") ||
                         last == "inner")) ||
         IsOneOf(last, {"wrapper", "wrapped", "_wrapped_call_impl", "_call_impl", "_bootstrap",
                        "_bootstrap_inner", "_call_with_frames_removed"});
}

bool HasName(const v1::Function& function) {
  if (function.kind() != v1::FUNCTION_KIND_PYTHON) return !function.unnamed();
  return function.name() == "<module>" || !absl::EndsWith(function.name(), ">");
}

}  // namespace

CodeClassifier::CodeClassifier(const v1::Batch& batch)
    : own_prefixes_(batch.run().own_code().begin(), batch.run().own_code().end()) {
  const auto note = [this](const std::string& path, const char* mark) {
    const size_t at = path.rfind(mark);
    if (at == std::string::npos || library_folders_.size() >= kMaxLibraryFolders) return;
    const std::string folder = path.substr(0, at) + "/lib/";
    if (std::ranges::count(library_folders_, folder) == 0) library_folders_.push_back(folder);
  };
  absl::flat_hash_set<absl::string_view> files;
  absl::flat_hash_set<absl::string_view> modules;
  for (const v1::Function& function : batch.functions()) {
    if (files.insert(function.file()).second) note(function.file(), "/lib/python3");
    if (!modules.insert(function.module()).second) continue;
    note(function.module(), "/lib/python3");
    note(function.module(), "/bin/python");
  }
}

bool CodeClassifier::IsStatedOwn(const std::string& path) const {
  return std::ranges::any_of(own_prefixes_, [&](const std::string& prefix) {
    absl::string_view rest = path;
    return absl::ConsumePrefix(&rest, absl::StripSuffix(prefix, "/")) &&
           (rest.empty() || rest[0] == '/') && !path.empty();
  });
}

CodeOrigin CodeClassifier::OriginOfFile(const std::string& path) const {
  const CodeOrigin guess = OriginOf(path);
  const auto holds = [&](const std::string& folder) { return path.starts_with(folder); };
  return guess == CodeOrigin::kJob &&
                 (!own_prefixes_.empty() || std::ranges::any_of(library_folders_, holds))
             ? CodeOrigin::kPackage
             : guess;
}

CodeTraits CodeClassifier::Of(const v1::Function& function) const {
  const bool is_python = function.kind() == v1::FUNCTION_KIND_PYTHON;
  if (!is_python && function.kind() != v1::FUNCTION_KIND_NATIVE) return {};
  CodeTraits traits{.origin = OriginOfFile(is_python ? function.file() : function.module()),
                    .is_python = is_python,
                    .has_name = HasName(function),
                    .is_plumbing = IsPlumbing(function)};
  if (IsStatedOwn(function.module())) traits.origin = CodeOrigin::kJob;
  // Templates of the standard library are compiled into the job.
  if (traits.origin == CodeOrigin::kJob) traits.origin = OriginOf(function.file());
  if (IsStatedOwn(function.file())) traits.origin = CodeOrigin::kJob;
  return traits;
}

StackFold<int> LabelsOf(const v1::Batch& batch) {
  const CodeClassifier classifier(batch);
  std::vector<int> relevances;
  for (const v1::Function& function : batch.functions())
    relevances.push_back(classifier.Of(function).relevance());
  return {batch, -1, [relevances](int outer, const v1::Frame& frame) {
            const auto own = static_cast<int>(frame.function());
            return outer < 0 || relevances[own] >= std::max(relevances[outer], 1) ? own : outer;
          }};
}

}  // namespace stepscope
