#ifndef STEPSCOPE_TOOLS_REPORT_RUN_DATA_H_
#define STEPSCOPE_TOOLS_REPORT_RUN_DATA_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "analysis/run_state.h"
#include "proto/batch.h"
#include "proto/stored.pb.h"
#include "tools/report/profile.h"
#include "tools/report/step_tally.h"

namespace stepscope {

// What a report says of a run. Its steps are summed up, and read again where they are needed.
class RunData {
 public:
  // What `source` refers to must outlive this object.
  absl::Status Load(BatchSource source, StepChooser is_chosen = nullptr);

  const BatchSource& source() const { return source_; }
  // Everything but the steps and gaps. Of many threads that have exited, it has the busiest.
  const v1::Report& outline() const { return outline_; }
  uint64_t omitted_thread_count() const { return omitted_thread_count_; }
  // Those of CAUSE_PROBES_NOT_ARMED.
  uint64_t late_probe_gap_count() const { return late_probe_gap_count_; }
  // By series.
  const std::map<std::string, StepTally>& tallies() const { return tallies_; }
  // These two take the name of one of the run's series.
  const StepLengths& LengthsOf(const std::string& series) const;
  // By index, for the slowest steps and for those that were chosen.
  std::map<uint64_t, v1::StepExplanation> ExplanationsOf(const std::string& series) const;
  const Profile& profile() const { return profile_; }
  // Whether a series has the windows from before discovery found other steps, or from between them.
  bool HasStartUpWindows(const std::string& series) const;
  // The thread that a series' steps waited for longest, with the sum. Null if there is none.
  const v1::GilHolder* MainGilHolder(const std::string& series) const;

 private:
  void Add(const v1::Batch& batch);
  void OmitIdleExitedThreads();

  BatchSource source_;
  v1::Report outline_;
  v1::Digest digest_;
  std::map<std::string, StepTally> tallies_;
  std::map<std::pair<int64_t, int32_t>, v1::Thread> threads_;  // By start and id.
  size_t omit_threads_at_ = 0;
  uint64_t omitted_thread_count_ = 0;
  uint64_t late_probe_gap_count_ = 0;
  Profile profile_;
  RunState analysis_{std::make_shared<CodePaths>()};
  std::map<std::pair<std::string, int32_t>, v1::GilHolder> gil_holders_;  // By series and thread.
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_RUN_DATA_H_
