#ifndef STEPSCOPE_ORCHESTRATOR_STORE_CALL_TREE_BUILDER_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_CALL_TREE_BUILDER_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "profile/code_traits.h"
#include "proto/query.pb.h"

namespace stepscope {

constexpr size_t kMaxTreeNodes = 5000;
// With the largest step, or with 500 functions, that is under gRPC's 4 MiB.
constexpr size_t kMaxTreeBytes = 900 << 10;

// Merges the stacks of samples from any batches.
class CallTreeBuilder {
 public:
  // `share` says how much of a sample counts, from 0 to 1.
  void Add(const v1::Batch& batch, absl::FunctionRef<double(const v1::Sample&)> share);
  // In place of Add, for a tree of growth: takes the memory samples between two Unix times.
  void AddGrowth(const v1::Batch& batch, int64_t run_start_ns, int64_t from_ns, int64_t to_ns);
  // The largest nodes, as many as keep it within both limits.
  v1::CallTree Finish(size_t max_nodes, size_t max_bytes) const;

 private:
  struct Node {
    uint32_t parent = 0;
    uint32_t function = 0;
    int64_t wall_ns = 0;  // Without callees.
    int64_t cpu_ns = 0;
    double growth_bytes = 0;
  };

  // Gives the node of each of a batch's stacks.
  StackFold<uint32_t> NodesOf(const v1::Batch& batch, const CodeClassifier& classifier);
  // The parent itself, once the tree is full.
  uint32_t Child(uint32_t parent, const v1::Function& function, const CodeClassifier& classifier);

  std::vector<v1::Function> functions_;
  std::vector<int> relevances_;
  absl::flat_hash_map<std::string, uint32_t> function_ids_;
  std::vector<Node> nodes_ = {Node()};  // The first is above the roots.
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> children_;
  uint64_t sample_count_ = 0;
  bool is_full_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_CALL_TREE_BUILDER_H_
