#ifndef STEPSCOPE_STEPS_PYTHON_COPY_NOTES_H_
#define STEPSCOPE_STEPS_PYTHON_COPY_NOTES_H_

#include "collector/process/copy_meter.h"
#include "collector/symbols/raw_events.h"

namespace stepscope {

// Tells once that watchpoints were given up for a job's copies. Tells what keeping them costs, and
// again whenever that has doubled.
class CopyNotes {
 public:
  explicit CopyNotes(RawEvents* output) : output_(output) {}

  void OnPause();
  // The two readings are of one process, which has had watchpoints all the time between them.
  void OnWatched(const CopyMeter::Totals& before, const CopyMeter::Totals& now);

 private:
  RawEvents* output_;
  bool has_noted_pause_ = false;
  int64_t next_percent_ = 100 / kFrugalCopies.tolerated_part;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_COPY_NOTES_H_
