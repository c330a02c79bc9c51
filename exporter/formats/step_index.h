#ifndef STEPSCOPE_EXPORTER_FORMATS_STEP_INDEX_H_
#define STEPSCOPE_EXPORTER_FORMATS_STEP_INDEX_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "exporter/formats/step_ancestry.h"
#include "proto/batch.h"
#include "proto/report.pb.h"

namespace stepscope {

// The steps that an export is about. With neither end, it is about the whole run.
struct StepRange {
  bool IsWholeRun() const { return !first && !last; }
  bool Has(uint64_t index) const {
    return index >= first.value_or(0) && index <= last.value_or(UINT64_MAX);
  }

  std::string name;  // The main series, if empty.
  std::optional<uint64_t> first;
  std::optional<uint64_t> last;
};

// What an export must know before it meets a sample: a step arrives only after its samples.
//
// A range holds its steps' own time on the tracks that have any of them, and all other tracks
// from its first step's start to its last one's end.
class StepIndex {
 public:
  using Id = StepAncestry::Id;

  // A sample, or the part of a wait that lies in one step or between two.
  struct Piece {
    int64_t start_ns = 0;
    int64_t length_ns = 0;  // Zero on the CPU.
    int64_t cpu_ns = 0;
    int64_t wall_ns = 0;
    std::optional<uint64_t> step;  // Of the range's name, on the sample's track.
  };

  // Takes valid batches of one run.
  void Add(const v1::Batch& batch);
  // In place of Add, for an export of steps alone, in memory that does not grow with the run. Split
  // and JobIndexOf then do not work, and RootOf needs a lookahead.
  void Skim(const v1::Batch& batch, const StepRange& range);
  absl::Status Finish(const StepRange& range);

  const v1::Run& run() const { return run_; }
  const std::string& name() const { return range_.name; }
  int64_t start_ns() const { return start_ns_; }
  int64_t end_ns() const { return end_ns_; }
  // Empty if it is not known.
  const std::string& ThreadName(int32_t tid) const;
  // The job's own number for a step of the range's name.
  std::optional<int64_t> JobIndexOf(uint64_t index) const;
  // The outermost step around one.
  Id RootOf(Id step) const { return ancestry_.RootOf(std::move(step)); }
  StepAncestry& ancestry() { return ancestry_; }

  // Steps of other names count if they lie within the range's time.
  bool Includes(const v1::Step& step) const;
  // The pieces' times add up to the sample's, less what is outside the range.
  void Split(const v1::Sample& sample, absl::FunctionRef<void(const Piece&)> visit) const;

 private:
  struct Span {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    uint64_t index = 0;
  };
  using SpansByTrack = absl::flat_hash_map<TrackKey, std::vector<Span>>;

  void AddAllButSteps(const v1::Batch& batch);
  void AddOpenSteps();
  absl::Status CheckName() const;

  v1::Run run_;
  v1::Summary summary_;
  StepRange range_;
  int64_t start_ns_ = 0;
  int64_t end_ns_ = 0;
  std::map<std::string, SpansByTrack> by_name_;
  SpansByTrack chosen_;  // In order and apart.
  std::vector<v1::OpenStep> open_;
  StepAncestry ancestry_;
  std::map<std::string, absl::flat_hash_map<uint64_t, int64_t>> job_indexes_;  // By name and index.
  absl::flat_hash_map<int32_t, std::string> thread_names_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_FORMATS_STEP_INDEX_H_
