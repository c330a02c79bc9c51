// A run has its steps nearly in order, so a window that lets out its least step sorts most of them.
// The exceptions are the few long steps, which come after all the steps inside them. With a window
// of two:
//
//   recorded     2 3 4 5 1 6
//   first pass   lets out 2 3 4 5 6, and sets 1 aside since it comes too late
//   second pass  does the same, and merges in what the first has set aside
#include "tools/report/step_order.h"

#include <map>
#include <string>

#include "base/status.h"

namespace stepscope {
namespace {

// The key, and the step's place in the recording.
using Position = std::pair<std::pair<int64_t, uint32_t>, uint64_t>;
using HeldSteps = std::map<Position, std::string>;

constexpr size_t kBytesOfAnEntry = 100;

// Returns what is in the window at the end.
absl::StatusOr<HeldSteps> PassThroughWindow(
    const BatchSource& source, const StepKey& key_of, size_t window_bytes,
    const std::function<void(HeldSteps::node_type)>& let_out, HeldSteps* late) {
  HeldSteps window;
  size_t bytes = 0;
  uint64_t count = 0;
  std::optional<Position> passed;
  v1::Step named;
  RETURN_IF_ERROR(source([&](const v1::Batch& batch) {
    for (const v1::Step& step : batch.steps()) {
      const auto key = key_of(step);
      if (!key) continue;
      const Position position(*key, count++);
      if (position < passed && late == nullptr) continue;
      ExpandStep(batch.functions(), &(named = step));
      if (position < passed) {
        late->emplace(position, named.SerializeAsString());
        continue;
      }
      bytes += kBytesOfAnEntry +
               window.emplace(position, named.SerializeAsString()).first->second.size();
      while (bytes > window_bytes) {
        HeldSteps::node_type least = window.extract(window.begin());
        bytes -= kBytesOfAnEntry + least.mapped().size();
        passed = least.key();
        let_out(std::move(least));
      }
    }
  }));
  return window;
}

}  // namespace

absl::Status VisitInOrder(const BatchSource& source, const StepKey& key_of,
                          const std::function<void(const v1::Step&)>& visit, size_t window_bytes) {
  HeldSteps late;
  v1::Step step;
  const auto give = [&](const std::string& bytes) {
    step.ParseFromString(bytes);
    visit(step);
  };
  const auto merge = [&](HeldSteps::node_type next) {
    for (; !late.empty() && late.begin()->first < next.key(); late.erase(late.begin()))
      give(late.begin()->second);
    give(next.mapped());
  };
  bool all_fit = true;
  ASSIGN_OR_RETURN(HeldSteps rest, PassThroughWindow(
                                       source, key_of, window_bytes,
                                       [&](HeldSteps::node_type) { all_fit = false; }, &late));
  if (!all_fit) {
    rest.clear();
    ASSIGN_OR_RETURN(rest, PassThroughWindow(source, key_of, window_bytes, merge, nullptr));
  }
  for (const auto& [position, bytes] : rest) give(bytes);
  return absl::OkStatus();
}

}  // namespace stepscope
