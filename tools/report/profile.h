#ifndef STEPSCOPE_TOOLS_REPORT_PROFILE_H_
#define STEPSCOPE_TOOLS_REPORT_PROFILE_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/path_tree.h"
#include "proto/events.pb.h"

namespace stepscope {

struct Cost {
  int64_t cpu_ns = 0;
  int64_t waiting_ns = 0;

  int64_t wall_ns() const { return cpu_ns + waiting_ns; }
  void Add(const Cost& other);
};

// A run's samples, summed by stack across its batches.
class Profile {
 public:
  struct Key {
    uint32_t path = 0;
    uint32_t series_mask = 0;
    int32_t tid = 0;
    uint32_t python_line = 0;  // Of the innermost Python frame.

    auto operator<=>(const Key&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Key& key) {  // NOLINT(readability-identifier-naming)
      return Hash::combine(std::move(hash), key.path, key.series_mask, key.tid, key.python_line);
    }
  };

  void Add(const v1::Batch& batch);
  // Their costs so far go to thread 0.
  void MergeThreads(const absl::flat_hash_set<int32_t>& tids);

  const absl::flat_hash_map<Key, Cost>& costs() const { return costs_; }
  const std::vector<v1::Function>& functions() const { return functions_; }
  // Root first. Valid until the next Add.
  std::vector<const v1::Function*> Functions(uint32_t path) const;

 private:
  std::vector<v1::Function> functions_;
  absl::flat_hash_map<std::string, uint32_t> function_ids_;
  PathTree<uint32_t> paths_;  // Of functions.
  absl::flat_hash_map<Key, Cost> costs_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_PROFILE_H_
