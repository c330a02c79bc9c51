#ifndef STEPSCOPE_EXPORTER_FORMATS_STACK_POOL_H_
#define STEPSCOPE_EXPORTER_FORMATS_STACK_POOL_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/path_tree.h"
#include "profile/stack_view.h"
#include "proto/events.pb.h"

namespace stepscope {

// Numbers things from 0, in the order in which they are first seen.
template <typename Key>
class Numbering {
 public:
  uint32_t Of(const Key& key) {
    const auto [entry, is_new] = numbers_.try_emplace(key, keys_.size());
    if (is_new) keys_.push_back(key);
    return entry->second;
  }
  const std::vector<Key>& keys() const { return keys_; }

 private:
  absl::flat_hash_map<Key, uint32_t> numbers_;
  std::vector<Key> keys_;
};

// Gives the stacks of any batches one numbering. It holds only those that are asked for.
class StackPool {
 public:
  using Location = std::pair<uint32_t, uint32_t>;  // A function and a line.

  // Without lines, each function has one location, with the function's own number.
  explicit StackPool(bool with_lines) : with_lines_(with_lines) {}

  // The batch must outlive the calls of StackOf.
  void Begin(const v1::Batch& batch);
  template <typename Sample>
  uint32_t StackOf(const Sample& sample) {
    return ours_ ? ours_->Of(sample.stack()) : 0;
  }

  // Root first.
  std::vector<uint32_t> LocationsOf(uint32_t stack) const;
  const std::vector<Location>& locations() const { return locations_.keys(); }
  const std::vector<v1::Function>& functions() const { return functions_; }

 private:
  uint32_t LocationOf(const v1::Frame& frame);

  bool with_lines_;
  std::vector<v1::Function> functions_;
  absl::flat_hash_map<std::string, uint32_t> function_numbers_;
  Numbering<Location> locations_;
  PathTree<uint32_t> stacks_;  // Of locations.
  const v1::Batch* batch_ = nullptr;
  std::optional<StackFold<uint32_t>> ours_;  // For the batch's stacks.
  std::vector<uint32_t> of_function_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_FORMATS_STACK_POOL_H_
