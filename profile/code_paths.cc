#include "profile/code_paths.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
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

std::string KeyByFileName(const v1::Function& function, CodeOrigin origin) {
  // The job's program may have been renamed too.
  const absl::string_view module = origin == CodeOrigin::kJob ? "" : BaseName(function.module());
  return absl::StrCat(function.name(), "\n", BaseName(function.file()), "\n", module, "\n",
                      static_cast<int>(origin));
}

}  // namespace

CodePaths::Reader::Reader(const v1::Batch& batch, CodePaths* paths)
    : view_(batch), classifier_(batch), paths_(paths), functions_(batch.functions_size()) {
  if (paths->functions_.size() > kMaxFunctions || paths->nodes_.size() > kMaxNodes)
    paths->ForgetLightPaths();
  for (const v1::Sample& sample : batch.samples()) {
    if (const PathId path = PathOf(sample.stack()); path != 0)
      paths->nodes_.Find(path)->ns += static_cast<double>(sample.cpu_ns() + sample.blocked_ns());
  }
}

const CodePaths::Reader::Known& CodePaths::Reader::FunctionOf(const v1::Frame& frame) {
  Known& known = functions_[frame.function()];
  if (known.traits == nullptr) {
    known.id = paths_->Intern(view_.FunctionOf(frame), classifier_);
    known.traits = &paths_->function(known.id);
  }
  return known;
}

PathId CodePaths::Reader::PathOf(uint32_t stack) {
  const auto [known, added] = known_.try_emplace(stack, 0);
  if (!added) return known->second;
  kept_.clear();
  CodeSite system_leaf;
  CodeSite unnamed_leaf;
  for (uint32_t node = stack; node != 0 && kept_.size() < kMaxSitesOfAPath;
       node = view_.ParentOf(node)) {
    const v1::Frame& frame = view_.FrameOf(node);
    const auto& [id, traits] = FunctionOf(frame);
    const CodeSite site{id, frame.line()};
    const Function& function = *traits;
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
  const auto [known, added] = function_ids_.try_emplace(
      matching_ == Matching::kByPath ? FunctionKey(function)
                                     : KeyByFileName(function, classifier.Of(function).origin),
      0);
  if (added) {
    const bool starts_process = function.name().ends_with("_bootstrap") &&
                                function.file().ends_with("/multiprocessing/process.py");
    known->second = functions_.Add(std::make_unique<const Function>(
        Function{classifier.Of(function), Declaration(function), starts_process}));
  }
  return known->second;
}

PathId CodePaths::Child(PathId parent, const CodeSite& site) {
  if (const Node* caller = nodes_.Find(parent)) {
    if (caller->first_child == 0) {
      const PathId child = nodes_.Add({.parent = parent, .site = site});
      return nodes_.Find(parent)->first_child = child;
    }
    const Node* first = nodes_.Find(caller->first_child);
    if (first != nullptr && first->site.function == site.function && first->site.line == site.line)
      return caller->first_child;
  }
  PathId& child = children_[{parent, site.function, site.line}];
  if (child == 0) child = nodes_.Add({.parent = parent, .site = site});
  return child;
}

void CodePaths::ForgetLightPaths() {
  // With its callees, a caller weighs no less than they, and it has a lower number. So it is kept
  // if they are.
  std::map<PathId, double, std::greater<>> weights;
  nodes_.ForEach([&](PathId path, const Node& node) { weights[path] = node.ns; });
  std::vector<std::pair<double, PathId>> order;
  order.reserve(weights.size());
  for (const auto& [path, ns] : weights) {
    if (const PathId parent = nodes_.Find(path)->parent; parent != 0) weights[parent] += ns;
    order.emplace_back(-ns, path);
  }
  std::ranges::sort(order);
  absl::flat_hash_set<FunctionId> functions;
  absl::flat_hash_set<PathId> paths;
  for (const auto& [weight, path] : order) {
    if (paths.size() >= kMaxNodes / 2 || functions.size() >= kMaxFunctions / 2) break;
    paths.insert(path);
    functions.insert(nodes_.Find(path)->site.function);
  }
  nodes_.KeepIf([&](PathId path, const Node&) { return paths.contains(path); });
  absl::erase_if(children_, [&](const auto& entry) { return !paths.contains(entry.second); });
  functions_.KeepIf([&](FunctionId id, const auto&) { return functions.contains(id); });
  absl::erase_if(function_ids_,
                 [&](const auto& entry) { return !functions.contains(entry.second); });
}

const CodePaths::Function& CodePaths::function(FunctionId id) const {
  static const auto* const unknown = new Function();
  const auto* found = functions_.Find(id);
  return found == nullptr ? *unknown : **found;
}

const CodePaths::Function& CodePaths::Leaf(PathId path) const {
  const Node* node = nodes_.Find(path);
  return function(node == nullptr ? 0 : node->site.function);
}

std::vector<CodeSite> CodePaths::Sites(PathId path) const {
  absl::InlinedVector<CodeSite, 128> from_leaf;
  for (const Node* node = nodes_.Find(path); node != nullptr; node = nodes_.Find(node->parent))
    from_leaf.push_back(node->site);
  return {from_leaf.rbegin(), from_leaf.rend()};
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
