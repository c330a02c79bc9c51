#include "render/reasons.h"

#include <array>

namespace stepscope {
namespace {

struct ReasonWords {
  const char* name;
  const char* verb;
};

const ReasonWords& WordsOf(v1::Reason reason) {
  static constexpr std::array<ReasonWords, v1::Reason_ARRAYSIZE> kWords{{
      {"unknown", "waiting"},
      {"CPU", "using the CPU"},
      {"run queue", "waiting for a CPU"},
      {"throttled", "throttled by its CPU quota"},
      {"disk", "waiting for the disk"},
      {"sleep", "sleeping"},
      {"lock", "waiting for a lock"},
      {"pipe", "waiting on a pipe"},
      {"socket", "waiting on a socket"},
      {"child process", "waiting for a child process"},
      {"GIL", "waiting for the GIL"},
      {"garbage collection", "in garbage collection"},
      {"device", "waiting for the device"},
      {"spin-wait", "waiting by spinning"},
      {"other wait", "waiting"},
      {"await", "awaiting"},
      {"behind a task", "ready, but behind another task"},
      {"page faults", "handling page faults"},
      {"reclaim", "reclaiming memory"},
      {"compaction", "compacting memory"},
      {"swap", "swapping memory in"},
  }};
  return kWords[v1::Reason_IsValid(reason) ? reason : 0];
}

}  // namespace

absl::string_view NameOf(v1::Reason reason) { return WordsOf(reason).name; }
absl::string_view VerbOf(v1::Reason reason) { return WordsOf(reason).verb; }

}  // namespace stepscope
