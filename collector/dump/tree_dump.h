#ifndef STEPSCOPE_COLLECTOR_DUMP_TREE_DUMP_H_
#define STEPSCOPE_COLLECTOR_DUMP_TREE_DUMP_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "collector/access/rights.h"
#include "collector/dump/python_census.h"
#include "model/event.h"

namespace stepscope {

struct ThreadDump {
  std::string name;
  std::string python_name;
  Sample sample;  // It has no times, and its stack may have no frames.
};

struct ProcessDump {
  // In the order of stepscope.v1.Dump.Process.State.
  enum class State : uint8_t { kLive, kZombie, kForbidden };

  int32_t pid = 0;
  int32_t parent_pid = 0;
  std::vector<std::string> command;
  State state = State::kLive;
  std::string runtime;
  int32_t gil_holder_tid = 0;
  std::vector<ThreadDump> threads;
  std::vector<TaskGroupDump> tasks;
};

struct TreeDump {
  std::vector<ProcessDump> processes;  // Parents first.
  std::vector<Notice> notices;
  bool truncated = false;
};

struct DumpOptions {
  int32_t pid = 0;
  int32_t except_pid = 0;  // The caller, which may be in the tree.
  RightsPtr rights;
  // As for a Symbolizer. Once it is negative, the rest of the tree is left out.
  std::function<int64_t()> spare_bytes;
};

// The stacks of a process and its descendants, now. It stops none of them.
TreeDump DumpTree(const DumpOptions& options);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_DUMP_TREE_DUMP_H_
