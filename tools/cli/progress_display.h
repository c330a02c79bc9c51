#ifndef STEPSCOPE_TOOLS_CLI_PROGRESS_DISPLAY_H_
#define STEPSCOPE_TOOLS_CLI_PROGRESS_DISPLAY_H_

#include "proto/control.pb.h"

namespace stepscope {

// Shows a run as it goes on.
class ProgressDisplay {
 public:
  virtual ~ProgressDisplay() = default;

  virtual void Show(const v1::Progress& progress) = 0;
  // Where the user's keys come from, or else -1.
  virtual int input_fd() const { return -1; }
  // Returns whether the user wants the run to end.
  virtual bool OnInput() { return false; }
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_PROGRESS_DISPLAY_H_
