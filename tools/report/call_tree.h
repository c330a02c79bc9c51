#ifndef STEPSCOPE_TOOLS_REPORT_CALL_TREE_H_
#define STEPSCOPE_TOOLS_REPORT_CALL_TREE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tools/report/profile.h"

namespace stepscope {

// Stacks merged from the root and cut down to what fits a screen: kernel frames go to their caller,
// recursion is folded, and small branches and long corridors are left out.
class CallTree {
 public:
  struct Line {
    int depth = 0;
    const v1::Function* function = nullptr;  // Null in place of `skipped` frames.
    int skipped = 0;
    Cost cost;
  };

  void Add(std::span<const v1::Function* const> stack, const Cost& cost);

  const Cost& total() const { return nodes_[0].cost; }
  // With `drop_trunk`, the callers that all stacks share are left out, down to main.
  std::vector<Line> Lines(size_t most, bool drop_trunk) const;
  // The functions with the most time of their own, largest first.
  std::vector<Line> Leaves(size_t most) const;

 private:
  struct Node {
    const v1::Function* function = nullptr;
    Cost cost;
    std::vector<size_t> children;
  };

  std::vector<size_t> ChildrenOver(size_t node, int64_t least_ns) const;
  // The child that has nearly all of a node's time, or else 0.
  size_t OnlyChild(size_t node) const;
  void Render(size_t node, int depth, int64_t least_ns, std::vector<Line>* lines) const;

  std::vector<Node> nodes_ = {Node()};
  absl::flat_hash_map<std::pair<size_t, const v1::Function*>, size_t> children_;
  absl::flat_hash_map<const v1::Function*, Cost> own_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_CALL_TREE_H_
