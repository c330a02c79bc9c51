#ifndef STEPSCOPE_STEPS_LIVE_PATH_BUILDER_H_
#define STEPSCOPE_STEPS_LIVE_PATH_BUILDER_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/recent_lookups.h"
#include "collector/observer.h"
#include "collector/runtime/runtime.h"
#include "steps/discovery/observation.h"
#include "steps/live/native_functions.h"
#include "steps/live/site.h"

namespace stepscope {

// Turns stacks into the paths that discovery knows, and remembers the code behind their sites.
class PathBuilder {
 public:
  // Without `reads_native_code`, paths have only managed frames.
  PathBuilder(Runtime* runtime, bool reads_native_code)
      : runtime_(runtime), reads_native_code_(reads_native_code) {}

  // Fills in what the stacks say, and has the runtime follow the loops in them. Either may be null.
  // Returns false if they say nothing of the thread's outer loops.
  bool Describe(const TargetProcess& process, const NativeStack* native,
                const ManagedStack* managed, Observation* seen);
  // Null if it has been forgotten.
  const Site* Find(SiteId site) const;
  NativeFunctions& native_functions() { return functions_; }

  void OnThreadEnd(int32_t tid) { threads_.erase(tid); }
  void OnProgramEnd(int32_t pid) { owners_.erase(pid); }

 private:
  struct Thread {
    Path host;  // The native code that has called the runtime.
    int64_t importing_since_ns = 0;
  };
  struct Owner {
    uint32_t id = 0;
    bool is_runtime = false;
  };

  void AddManaged(const ManagedStack& stack, Thread& thread, Observation* seen);
  // Takes frames leaf first. Returns false if the path has had to be cut.
  bool AddNative(const TargetProcess& process, std::span<const NativeFrame> frames, int64_t time_ns,
                 Path* path);
  // `site` has its function.
  void AddFunction(Place place, const CodeShape& shape, uint64_t position,
                   absl::FunctionRef<Site()> site, Path* path);
  // The first instruction of the frame's function, or zero.
  ProbeId EntryOf(const NativeFrame& frame);
  Owner OwnerOf(const TargetProcess& process, const Module& module);

  Runtime* runtime_;
  const bool reads_native_code_;
  NativeFunctions functions_;
  absl::flat_hash_map<SiteId, Site> sites_;
  absl::flat_hash_map<int32_t, Thread> threads_;
  absl::flat_hash_map<int32_t, absl::flat_hash_map<uint64_t, Owner>>
      owners_;  // By process and module.
  RecentLookups<uint64_t, 1024> entries_;
  std::vector<ManagedFrame> frames_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_LIVE_PATH_BUILDER_H_
