#include "orchestrator/store/call_tree_builder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "profile/stack_view.h"
#include "proto/batch.h"
#include "proto/summary.h"

namespace stepscope {
namespace {

constexpr size_t kMaxNodes = 1'000'000;
constexpr size_t kMaxFunctions = 100'000;
constexpr uint32_t kUnknown = UINT32_MAX;
constexpr size_t kNodeBytes = 36;

}  // namespace

uint32_t CallTreeBuilder::Child(uint32_t parent, const v1::Function& function,
                                const CodeClassifier& classifier) {
  is_full_ |= nodes_.size() >= kMaxNodes || functions_.size() >= kMaxFunctions;
  const std::string key = FunctionKey(function);
  if (is_full_ && !function_ids_.contains(key)) return parent;
  const auto [id, is_new_function] = function_ids_.try_emplace(key, functions_.size());
  if (is_new_function) {
    functions_.push_back(function);
    relevances_.push_back(classifier.Of(function).relevance());
  }
  if (is_full_ && !children_.contains({parent, id->second})) return parent;
  const auto [child, is_new] = children_.try_emplace({parent, id->second}, nodes_.size());
  if (is_new) nodes_.push_back({parent, id->second});
  return child->second;
}

StackFold<uint32_t> CallTreeBuilder::NodesOf(const v1::Batch& batch,
                                             const CodeClassifier& classifier) {
  return StackFold<uint32_t>(batch, 0, [&](uint32_t caller, const v1::Frame& frame) {
    return Child(caller, StackView(batch).FunctionOf(frame), classifier);
  });
}

void CallTreeBuilder::AddGrowth(const v1::Batch& batch, int64_t run_start_ns, int64_t from_ns,
                                int64_t to_ns) {
  if (batch.memory_samples().empty()) return;
  const CodeClassifier classifier(batch);
  StackFold<uint32_t> ours = NodesOf(batch, classifier);
  for (const v1::MemorySample& sample : batch.memory_samples()) {
    const int64_t time_ns = run_start_ns + sample.offset_ns();
    if (time_ns < from_ns || time_ns >= to_ns || GrowthOf(sample) == 0) continue;
    const uint32_t node = ours.Of(sample.stack());
    nodes_[node].growth_bytes += static_cast<double>(GrowthOf(sample));
    ++sample_count_;
  }
}

void CallTreeBuilder::Add(const v1::Batch& batch,
                          absl::FunctionRef<double(const v1::Sample&)> share) {
  const CodeClassifier classifier(batch);
  StackFold<uint32_t> ours = NodesOf(batch, classifier);
  ForEachSampleOfSteps(batch, [&](const v1::Sample& sample) {
    const double part = share(sample);
    if (part <= 0) return;
    const uint32_t node = ours.Of(sample.stack());
    const auto of = [&](int64_t ns) { return std::llround(part * static_cast<double>(ns)); };
    Node& leaf = nodes_[node];
    leaf.wall_ns = SaturatingSum(leaf.wall_ns,
                                 of(sample.cpu_ns() + sample.run_queue_ns() + sample.blocked_ns()));
    leaf.cpu_ns = SaturatingSum(leaf.cpu_ns, of(sample.cpu_ns()));
    ++sample_count_;
  });
}

v1::CallTree CallTreeBuilder::Finish(size_t max_nodes, size_t max_bytes) const {
  std::vector<Node> sums = nodes_;
  // A stack may have released what it had kept before the stretch.
  for (Node& node : sums) node.growth_bytes = std::max(node.growth_bytes, 0.0);
  for (size_t i = sums.size() - 1; i > 0; --i) {
    Node& parent = sums[sums[i].parent];
    parent.wall_ns = SaturatingSum(parent.wall_ns, sums[i].wall_ns);
    parent.cpu_ns = SaturatingSum(parent.cpu_ns, sums[i].cpu_ns);
    parent.growth_bytes += sums[i].growth_bytes;
  }
  // A parent has no less than its child and a lower number, so it comes first.
  std::vector<uint32_t> order(sums.size() - 1);
  std::iota(order.begin(), order.end(), 1);
  const auto size_of = [&](uint32_t node) {
    return std::pair(sums[node].wall_ns, sums[node].growth_bytes);
  };
  std::erase_if(order,
                [&](uint32_t node) { return size_of(node) == std::pair<int64_t, double>(); });
  std::ranges::stable_sort(order, std::greater(), size_of);
  v1::CallTree tree;
  std::vector<uint32_t> numbers(sums.size(), 0);
  std::vector<uint32_t> function_numbers(functions_.size(), kUnknown);
  std::vector<int> relevances;
  size_t bytes = 0;
  for (const uint32_t index : order) {
    if (std::cmp_equal(tree.nodes_size(), max_nodes) || bytes >= max_bytes) break;
    const Node& node = sums[index];
    if (function_numbers[node.function] == kUnknown) {
      function_numbers[node.function] = tree.functions_size();
      relevances.push_back(relevances_[node.function]);
      bytes += (*tree.add_functions() = functions_[node.function]).ByteSizeLong();
    }
    v1::CallTree::Node& out = *tree.add_nodes();
    out.set_parent(numbers[node.parent]);
    out.set_function(function_numbers[node.function]);
    const uint32_t outer =
        out.parent() == 0 ? out.function() : tree.nodes(static_cast<int>(out.parent()) - 1).owner();
    out.set_owner(relevances[out.function()] >= std::max(relevances[outer], 1) ? out.function()
                                                                               : outer);
    out.set_wall_ns(node.wall_ns);
    out.set_cpu_ns(node.cpu_ns);
    out.set_growth_bytes(std::llround(std::min(node.growth_bytes, 1e18)));
    numbers[index] = tree.nodes_size();
    bytes += kNodeBytes;
  }
  tree.set_sample_count(sample_count_);
  tree.set_pruned(is_full_ || std::cmp_less(tree.nodes_size(), order.size()));
  return tree;
}

}  // namespace stepscope
