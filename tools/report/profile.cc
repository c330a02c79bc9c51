#include "tools/report/profile.h"

#include <algorithm>

#include "profile/reasons.h"
#include "profile/stack_view.h"
#include "proto/batch.h"

namespace stepscope {

void Cost::Add(const Cost& other) {
  // Capped, so that no recording can overflow a sum.
  constexpr int64_t kMost = INT64_MAX / 4;
  cpu_ns = std::min(cpu_ns + other.cpu_ns, kMost);
  waiting_ns = std::min(waiting_ns + other.waiting_ns, kMost);
}

void Profile::Add(const v1::Batch& batch) {
  std::vector<uint32_t> function_ids;
  for (const v1::Function& function : batch.functions()) {
    const auto [entry, added] = function_ids_.try_emplace(FunctionKey(function), functions_.size());
    if (added) functions_.push_back(function);
    function_ids.push_back(entry->second);
  }
  StackFold<Key> keys(batch, {}, [&](const Key& caller, const v1::Frame& frame) {
    const uint32_t function = function_ids[frame.function()];
    const bool is_python = functions_[function].kind() == v1::FUNCTION_KIND_PYTHON;
    return Key{.path = paths_.FindOrAdd(caller.path, function),
               .python_line = is_python ? frame.line() : caller.python_line};
  });
  ForEachSampleOfSteps(batch, [&](const v1::Sample& sample) {
    Key key = keys.Of(sample.stack());
    key.series_mask = sample.series_mask();
    key.tid = IsSuspended(sample.reason()) ? 0 : sample.tid();
    costs_[key].Add({sample.cpu_ns(), sample.run_queue_ns() + sample.blocked_ns()});
  });
}

void Profile::MergeThreads(const absl::flat_hash_set<int32_t>& tids) {
  if (tids.empty()) return;
  for (const auto& [old_key, cost] : std::exchange(costs_, {})) {
    Key key = old_key;
    if (tids.contains(key.tid)) key.tid = 0;
    costs_[key].Add(cost);
  }
}

std::vector<const v1::Function*> Profile::Functions(uint32_t path) const {
  std::vector<const v1::Function*> functions;
  for (; path != 0; path = paths_.parent(path))
    functions.push_back(&functions_[paths_.label(path)]);
  std::ranges::reverse(functions);
  return functions;
}

}  // namespace stepscope
