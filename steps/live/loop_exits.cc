#include "steps/live/loop_exits.h"

#include <algorithm>
#include <ranges>

namespace stepscope {

void LoopExits::OnArrival(const StepMark& mark, const ArrivalPlace& place) {
  Pass& pass = passes_[{mark.thread.tid, mark.series}];
  const SiteId loop = pass.place.site == place.site ? pass.loop : 0;
  pass = {place, loop, mark.at, /*is_open=*/true};
}

void LoopExits::OnObservation(const Observation& seen) {
  const int32_t tid = seen.thread.tid;
  const Path& path = seen.path;
  for (auto& [key, pass] : std::ranges::subrange(passes_.lower_bound({tid, 0}),
                                                 passes_.upper_bound({tid, UINT32_MAX}))) {
    if (!pass.is_open || !seen.has_path) continue;
    const auto call = std::ranges::find(path, pass.place.site, &Place::id);
    if (call != path.end() && !pass.place.is_function) {
      pass.loop = call->id;
    } else if (call != path.end()) {
      auto callers = std::ranges::subrange(path.begin(), call) | std::views::reverse;
      const auto loop = std::ranges::find(callers, Place::Kind::kLoop, &Place::kind);
      // A generator's or a coroutine's loop goes on while it is on no stack.
      pass.loop = loop == callers.end() || loop->Has(Place::kResumable) ? 0 : loop->id;
    }
    if (pass.loop == 0 || std::ranges::count(path, pass.loop, &Place::id) > 0) {
      pass.was_seen = true;
      pass.previous = seen.to;
    } else if (!seen.is_cut) {
      const int64_t error_ns =
          std::max<int64_t>(seen.from.time_ns - pass.previous.time_ns + 1, 0) / 2;
      const bool is_pass = pass.was_seen || !pass.place.is_last_test;
      pass.is_open = false;
      emit_({.thread = seen.thread,
             .at = Interpolate(pass.previous, seen.from, pass.previous.time_ns + error_ns),
             .kind = is_pass ? StepMark::Kind::kEnd : StepMark::Kind::kDiscard,
             .series = key.second,
             .sampled = true,
             .error_ns = error_ns + seen.delay_ns});
    }
  }
}

void LoopExits::OnThreadEnd(int32_t tid) {
  passes_.erase(passes_.lower_bound({tid, 0}), passes_.upper_bound({tid, UINT32_MAX}));
}

}  // namespace stepscope
