#ifndef STEPSCOPE_EXPORTER_FORMATS_STEP_ANCESTRY_H_
#define STEPSCOPE_EXPORTER_FORMATS_STEP_ANCESTRY_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "proto/events.pb.h"

namespace stepscope {

// Which step lies in which. A step is recorded after the steps inside it, so a reader that wants a
// step's outermost ancestor has to know what comes later.
class StepAncestry {
 public:
  using Id = std::pair<std::string, uint64_t>;

  // A reader of Skim's result must Add this many bytes of batches beyond the one that it is at.
  static constexpr uint64_t kLookaheadBytes = 4 << 20;

  void Link(const Id& step, const Id& parent) { parents_[step] = parent; }
  void Add(const v1::Batch& batch);
  // Undoes Add.
  void Remove(const v1::Batch& batch);
  // For a first pass over a run of any size. It keeps only the links that the lookahead would miss:
  // those of long steps that have both a parent and children.
  void Skim(const v1::Batch& batch);

  Id RootOf(Id step) const;

 private:
  absl::flat_hash_map<Id, Id> parents_;
  absl::flat_hash_map<Id, Id> distant_parents_;
  uint64_t skimmed_bytes_ = 0;
  // The steps that have yet to come, and where the batch of their first descendant has ended.
  absl::flat_hash_map<Id, uint64_t> awaited_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_FORMATS_STEP_ANCESTRY_H_
