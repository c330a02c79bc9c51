#ifndef STEPSCOPE_TOOLS_CLI_PROGRESS_LINE_H_
#define STEPSCOPE_TOOLS_CLI_PROGRESS_LINE_H_

#include <string>

#include "tools/cli/progress_display.h"

namespace stepscope {

// Tells the user how a recording is going: a line that is redrawn if standard error is a terminal,
// and a message for each new trouble.
class ProgressLine final : public ProgressDisplay {
 public:
  // If the target writes to the same terminal, the line keeps to the right edge, out of its way.
  explicit ProgressLine(bool shares_terminal);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() override { Draw(""); }

  void Show(const v1::Progress& progress) override;

 private:
  void Draw(const std::string& text);

  const bool is_terminal_;
  const bool shares_terminal_;
  size_t drawn_width_ = 0;
  bool said_pending_ = false;
  bool said_problem_ = false;
  bool has_alert_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_PROGRESS_LINE_H_
