#ifndef STEPSCOPE_TOOLS_TOP_PLAIN_LINES_H_
#define STEPSCOPE_TOOLS_TOP_PLAIN_LINES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "proto/control.pb.h"

namespace stepscope {

// What top prints where it has no terminal.
class PlainLines {
 public:
  // The steps and findings that are new, and once a second the busiest functions and threads.
  std::string News(const v1::Progress& progress);

 private:
  std::string NewSteps(const v1::Progress& progress);

  int64_t next_summary_ns_ = 0;
  std::string series_;
  std::optional<uint64_t> last_index_;
  std::map<std::string, std::string> findings_;  // Their texts, by id.
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_TOP_PLAIN_LINES_H_
