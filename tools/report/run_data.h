#ifndef STEPSCOPE_TOOLS_REPORT_RUN_DATA_H_
#define STEPSCOPE_TOOLS_REPORT_RUN_DATA_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/run_state.h"
#include "proto/batch.h"
#include "proto/stored.pb.h"
#include "render/step_names.h"
#include "tools/report/profile.h"

namespace stepscope {

// A whole run in memory. Steps stay packed, at a few hundred bytes each, until they are asked for.
class RunData {
 public:
  struct StepEntry {
    int64_t start_unix_ns = 0;
    uint32_t depth = 0;
    uint32_t series = 0;
    uint64_t index = 0;
    std::optional<int64_t> job_index;
    int32_t tid = 0;
    int64_t wall_ns = 0;
    int64_t cpu_ns = 0;
    int64_t gil_wait_ns = 0;
    int64_t gc_ns = 0;
    bool whole = false;      // Its times cover all of it.
    bool partial = false;    // It began before the attach, or never ended.
    bool recursive = false;  // It lies directly inside a step of the same name.
    bool sampled = false;
    bool incomplete = false;
    uint32_t table = 0;
    std::string packed;
  };

  // Takes the valid batches of one run.
  void Add(const v1::Batch& batch);
  // Call after the last batch.
  void Finish();

  // Everything but the steps.
  const v1::Report& outline() const { return outline_; }
  // In start order.
  const std::vector<StepEntry>& steps() const { return steps_; }
  v1::Step Unpack(const StepEntry& entry) const;
  const StepNames& NamesOf(const std::string& series) const { return names_.at(series); }
  const Profile& profile() const { return profile_; }
  // A window from before discovery found other steps, or from between them.
  bool IsStartUpWindow(const StepEntry& entry) const;
  // The thread that a series' steps waited for longest, with the sum. Null if there is none.
  const v1::GilHolder* MainGilHolder(const std::string& series) const;

 private:
  v1::Report outline_;
  v1::Digest digest_;
  std::vector<StepEntry> steps_;
  std::vector<FunctionTable> tables_;
  std::map<std::pair<int64_t, int32_t>, v1::Thread> threads_;  // By start and id.
  std::map<std::string, StepNames> names_;                     // By series.
  Profile profile_;
  RunState analysis_{std::make_shared<CodePaths>()};
  std::map<std::pair<std::string, int32_t>, v1::GilHolder> gil_holders_;  // By series and thread.
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_RUN_DATA_H_
