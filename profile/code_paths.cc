#include "profile/code_paths.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/file.h"
#include "base/text.h"
#include "proto/batch.h"

namespace stepscope {
namespace {

// One batch can take the tables past these.
constexpr size_t kMaxFunctions = 8192;
constexpr size_t kMaxNodes = 65'536;
constexpr size_t kMaxSitesOfAPath = 1024;
constexpr size_t kMaxTextBytes = 160;
constexpr FunctionId kNotRead = UINT32_MAX;

// "ns::f(int) const" is "ns::f".
absl::string_view WithoutParameters(absl::string_view name) {
  const size_t close = name.rfind(')');
  if (close == absl::string_view::npos || absl::StrContains(name.substr(close), ':')) return name;
  int depth = 0;
  for (size_t at = close; at > 0; --at) {
    depth += name[at] == ')' ? 1 : name[at] == '(' ? -1 : 0;
    if (depth == 0) return name.substr(0, at);
  }
  return name;
}

std::string EndOf(absl::string_view path) {
  return ValidUtf8(path.substr(path.size() - std::min(path.size(), kMaxTextBytes)),
                   2 * kMaxTextBytes);
}

v1::Place Declaration(const v1::Function& function) {
  v1::Place place;
  const bool is_native = function.kind() == v1::FUNCTION_KIND_NATIVE;
  place.set_function(ValidUtf8(is_native ? absl::StrReplaceAll(WithoutParameters(function.name()),
                                                               {{"(anonymous namespace)::", ""}})
                                         : function.name(),
                               kMaxTextBytes));
  place.set_file(EndOf(function.file()));
  place.set_line(function.line());
  place.set_module(EndOf(function.module()));
  return place;
}

}  // namespace

CodePaths::Reader::Reader(const v1::Batch& batch, CodePaths* paths)
    : view_(batch),
      classifier_(batch),
      paths_(paths),
      functions_(batch.functions_size(), kNotRead) {
  if (paths->functions_.size() > kMaxFunctions || paths->nodes_.size() > kMaxNodes)
    paths->ForgetLightPaths();
  for (const v1::Sample& sample : batch.samples()) {
    if (const PathId path = PathOf(sample.stack()); path != 0)
      paths->nodes_[path].ns += static_cast<double>(sample.cpu_ns() + sample.blocked_ns());
  }
}

CodeSite CodePaths::Reader::SiteOf(uint32_t node) {
  const v1::Frame& frame = view_.FrameOf(node);
  FunctionId& id = functions_[frame.function()];
  if (id == kNotRead) id = paths_->Intern(view_.FunctionOf(frame), classifier_);
  return {id, frame.line()};
}

PathId CodePaths::Reader::PathOf(uint32_t stack) {
  const auto [known, added] = known_.try_emplace(stack, 0);
  if (!added) return known->second;
  kept_.clear();
  CodeSite system_leaf;
  CodeSite unnamed_leaf;
  for (uint32_t node = stack; node != 0 && kept_.size() < kMaxSitesOfAPath;
       node = view_.ParentOf(node)) {
    const CodeSite site = SiteOf(node);
    const Function& function = paths_->function(site.function);
    if (site.function == 0 || (function.is_plumbing && !function.is_python)) continue;
    if (function.is_python || function.origin == CodeOrigin::kJob) {
      kept_.push_back(site);
      if (function.starts_process) break;
    } else if (!function.has_name) {
      if (unnamed_leaf.function == 0) unnamed_leaf = site;
    } else if (kept_.empty() && function.origin == CodeOrigin::kPackage) {
      kept_.push_back(site);
    } else if (system_leaf.function == 0) {
      system_leaf = site;
    }
  }
  for (const CodeSite& leaf : {system_leaf, unnamed_leaf}) {
    if (kept_.empty() && leaf.function != 0) kept_.push_back(leaf);
  }
  for (const CodeSite& site : kept_ | std::views::reverse)
    known->second = paths_->Child(known->second, site);
  return known->second;
}

SharedStack CodePaths::Reader::InnermostFrames(uint32_t stack, size_t count) {
  SharedStack& known = frames_[stack];
  if (known != nullptr) return known;
  std::vector<v1::Place> places;
  for (uint32_t node = stack; node != 0 && places.size() < count; node = view_.ParentOf(node)) {
    const v1::Frame& frame = view_.FrameOf(node);
    places.push_back(Declaration(view_.FunctionOf(frame)));
    places.back().set_line(frame.line());
  }
  std::ranges::reverse(places);
  return known = std::make_shared<const std::vector<v1::Place>>(std::move(places));
}

FunctionId CodePaths::Intern(const v1::Function& function, const CodeClassifier& classifier) {
  if (function.kind() != v1::FUNCTION_KIND_PYTHON && function.kind() != v1::FUNCTION_KIND_NATIVE)
    return 0;
  const CodeTraits traits = classifier.Of(function);
  // The job's program may have been renamed too.
  const absl::string_view module =
      traits.origin == CodeOrigin::kJob ? "" : BaseName(function.module());
  const auto [known, added] = function_ids_.try_emplace(
      matching_ == Matching::kByPath
          ? FunctionKey(function)
          : absl::StrCat(function.name(), "\n", BaseName(function.file()), "\n", module, "\n",
                         static_cast<int>(traits.origin)),
      last_function_ + 1);
  if (!added) return known->second;
  functions_[++last_function_] = {traits, Declaration(function),
                                  function.name().ends_with("_bootstrap") &&
                                      function.file().ends_with("/multiprocessing/process.py")};
  return last_function_;
}

PathId CodePaths::Child(PathId parent, const CodeSite& site) {
  const auto [known, added] =
      children_.try_emplace({parent, site.function, site.line}, last_path_ + 1);
  if (added) nodes_[++last_path_] = {parent, site};
  return known->second;
}

void CodePaths::ForgetLightPaths() {
  // With its callees, a caller weighs no less than they, and it has a lower number. So it is kept
  // if they are.
  std::map<PathId, double, std::greater<>> weights;
  for (const auto& [path, node] : nodes_) weights[path] = node.ns;
  std::vector<std::pair<double, PathId>> order;
  order.reserve(weights.size());
  for (const auto& [path, ns] : weights) {
    if (const PathId parent = nodes_[path].parent; parent != 0) weights[parent] += ns;
    order.emplace_back(-ns, path);
  }
  std::ranges::sort(order);
  absl::flat_hash_set<FunctionId> kept;
  size_t count = 0;
  for (const auto& [weight, path] : order) {
    const Node node = nodes_[path];
    if (count++ < kMaxNodes / 2 && kept.size() < kMaxFunctions / 2) {
      kept.insert(node.site.function);
    } else {
      children_.erase({node.parent, node.site.function, node.site.line});
      nodes_.erase(path);
    }
  }
  absl::erase_if(functions_, [&](const auto& entry) { return !kept.contains(entry.first); });
  absl::erase_if(function_ids_, [&](const auto& entry) { return !kept.contains(entry.second); });
}

const CodePaths::Function& CodePaths::function(FunctionId id) const {
  static const auto* const unknown = new Function();
  const auto found = functions_.find(id);
  return found == functions_.end() ? *unknown : found->second;
}

const CodePaths::Function& CodePaths::Leaf(PathId path) const {
  const auto node = nodes_.find(path);
  return function(node == nodes_.end() ? 0 : node->second.site.function);
}

std::vector<CodeSite> CodePaths::Sites(PathId path) const {
  std::vector<CodeSite> sites;
  for (auto node = nodes_.find(path); node != nodes_.end(); node = nodes_.find(node->second.parent))
    sites.push_back(node->second.site);
  std::ranges::reverse(sites);
  return sites;
}

bool CodePaths::HasOwnCode(PathId path) const {
  return std::ranges::any_of(
      Sites(path), [this](const CodeSite& site) { return function(site.function).is_own(); });
}

std::vector<CodeSite> CodePaths::InnermostOwn(PathId path, size_t count) const {
  std::vector<CodeSite> sites = Sites(path);
  int best = 0;
  for (const CodeSite& site : sites) best = std::max(best, function(site.function).relevance());
  std::erase_if(sites,
                [&](const CodeSite& site) { return function(site.function).relevance() < best; });
  sites.erase(sites.begin(), sites.end() - static_cast<ptrdiff_t>(std::min(sites.size(), count)));
  return sites;
}

v1::Place CodePaths::PlaceOf(const CodeSite& site) const {
  v1::Place place = function(site.function).place;
  if (site.line != 0) place.set_line(site.line);
  return place;
}

}  // namespace stepscope
