#include "timeline/window_cutter.h"

#include <algorithm>

namespace stepscope {
namespace {

// Readings pile up only while a thread waits, and then its wait says more than they do.
constexpr size_t kMaxKnownMoments = 64;

}  // namespace

WindowCutter::WindowCutter(const Moment& start, int64_t window_ns)
    : window_ns_(window_ns), next_edge_ns_(start.time_ns + window_ns), before_(start) {}

void WindowCutter::Note(const Moment& known) {
  if (known.time_ns < next_edge_ns_) {
    if (known.time_ns >= before_.time_ns) before_ = known;
    return;
  }
  beyond_.insert(std::ranges::upper_bound(beyond_, known.time_ns, {}, &Moment::time_ns), known);
  if (beyond_.size() > kMaxKnownMoments) beyond_.erase(beyond_.begin() + kMaxKnownMoments / 2);
}

std::optional<Moment> WindowCutter::TakeEdge(int64_t time_ns) {
  if (time_ns < next_edge_ns_ || beyond_.empty()) return std::nullopt;
  const Moment edge = before_ = Interpolate(before_, beyond_.front(), next_edge_ns_);
  next_edge_ns_ += window_ns_;
  const auto passed = std::ranges::lower_bound(beyond_, next_edge_ns_, {}, &Moment::time_ns);
  if (passed != beyond_.begin()) before_ = passed[-1];
  beyond_.erase(beyond_.begin(), passed);
  return edge;
}

std::pair<Sample, Sample> SplitWait(const Sample& wait, int64_t time_ns) {
  const int64_t length = time_ns - wait.at.time_ns;
  Sample first = wait;
  first.wait.blocked_ns = std::min(length, wait.wait.blocked_ns);
  first.wait.run_queue_ns = length - first.wait.blocked_ns;
  first.weight.blocked_ns =
      Share(wait.weight.blocked_ns, first.wait.blocked_ns, wait.wait.blocked_ns);
  first.weight.run_queue_ns =
      Share(wait.weight.run_queue_ns, first.wait.run_queue_ns, wait.wait.run_queue_ns);
  first.ongoing = true;
  first.waker = {};

  Sample second = wait;
  second.at = first.end();
  for (const auto part : {&TimeSplit::blocked_ns, &TimeSplit::run_queue_ns}) {
    second.wait.*part -= first.wait.*part;
    second.weight.*part -= first.weight.*part;
  }
  return {std::move(first), std::move(second)};
}

}  // namespace stepscope
