#include "tools/report/call_tree.h"

#include <algorithm>

namespace stepscope {
namespace {

// A chain of only children longer than this is shown by its ends.
constexpr size_t kLongestCorridor = 4;

}  // namespace

void CallTree::Add(std::span<const v1::Function* const> stack, const Cost& cost) {
  // The native frames that start an interpreter are the same in every stack.
  const auto python = std::ranges::find(stack, v1::FUNCTION_KIND_PYTHON, &v1::Function::kind);
  if (python != stack.end()) stack = stack.subspan(python - stack.begin());
  std::vector<const v1::Function*> path;
  for (const v1::Function* function : stack) {
    if (function->kind() == v1::FUNCTION_KIND_KERNEL && !path.empty()) break;
    path.erase(std::ranges::find(path, function), path.end());
    path.push_back(function);
  }
  if (path.empty() || cost.wall_ns() == 0) return;
  own_[path.back()].Add(cost);
  size_t node = 0;
  nodes_[node].cost.Add(cost);
  for (const v1::Function* function : path) {
    const auto [child, added] = children_.try_emplace({node, function}, nodes_.size());
    if (added) {
      nodes_[node].children.push_back(child->second);
      nodes_.push_back({function});
    }
    node = child->second;
    nodes_[node].cost.Add(cost);
  }
}

std::vector<size_t> CallTree::ChildrenOver(size_t node, int64_t least_ns) const {
  std::vector<size_t> children = nodes_[node].children;
  std::erase_if(children, [&](size_t child) { return nodes_[child].cost.wall_ns() < least_ns; });
  std::ranges::sort(children, {}, [&](size_t child) {
    return std::pair<int64_t, const std::string&>(-nodes_[child].cost.wall_ns(),
                                                  nodes_[child].function->name());
  });
  return children;
}

size_t CallTree::OnlyChild(size_t node) const {
  const int64_t ns = nodes_[node].cost.wall_ns();
  const std::vector<size_t> children = ChildrenOver(node, ns - ns / 32);
  return children.empty() ? 0 : children[0];
}

void CallTree::Render(size_t node, int depth, int64_t least_ns, std::vector<Line>* lines) const {
  lines->push_back({depth, nodes_[node].function, 0, nodes_[node].cost});
  std::vector<size_t> corridor;
  for (size_t next = OnlyChild(node); next != 0; next = OnlyChild(next)) corridor.push_back(next);
  if (corridor.size() > kLongestCorridor) {
    lines->push_back(
        {depth + 1, nullptr, static_cast<int>(corridor.size() - 2), nodes_[corridor[0]].cost});
    return Render(corridor[corridor.size() - 2], depth + 2, least_ns, lines);
  }
  for (const size_t child : ChildrenOver(node, least_ns)) Render(child, depth + 1, least_ns, lines);
}

std::vector<CallTree::Line> CallTree::Lines(size_t most, bool drop_trunk) const {
  size_t top = 0;
  while (drop_trunk && OnlyChild(top) != 0 && OnlyChild(OnlyChild(top)) != 0 &&
         nodes_[OnlyChild(top)].function->name() != "main") {
    top = OnlyChild(top);
  }
  std::vector<Line> lines;
  for (int64_t least_ns = total().wall_ns() / 50 + 1;; least_ns += least_ns / 4 + 1) {
    lines.clear();
    for (const size_t child : ChildrenOver(top, least_ns)) Render(child, 0, least_ns, &lines);
    if (lines.size() <= most) return lines;
  }
}

std::vector<CallTree::Line> CallTree::Leaves(size_t most) const {
  std::vector<Line> lines;
  for (const auto& [function, cost] : own_) {
    if (cost.wall_ns() >= total().wall_ns() / 100)
      lines.push_back({.function = function, .cost = cost});
  }
  std::ranges::sort(lines, {}, [](const Line& line) {
    return std::pair<int64_t, const std::string&>(-line.cost.wall_ns(), line.function->name());
  });
  lines.resize(std::min(lines.size(), most));
  return lines;
}

}  // namespace stepscope
