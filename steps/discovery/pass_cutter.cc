#include "steps/discovery/pass_cutter.h"

#include <algorithm>

namespace stepscope {
namespace {

// A loop's last test is an arrival too, and another this soon is its next run's first.
constexpr int64_t kEmptyPassNs = 200 * kMicrosecond;

}  // namespace

void PassCutter::Use(const Measurement& measurement) {
  measured_from_ns_ = measurement.from_ns;
  measured_until_ns_ = measurement.until_ns;
  measured_.assign(
      std::ranges::upper_bound(measurement.arrivals, std::max(previous_.time_ns, pass_start_ns_)),
      measurement.arrivals.end());
}

void PassCutter::OnSight(const Sight& sight, bool is_inside, bool has_turned, const Emit& emit) {
  const int64_t since_ns = previous_.time_ns;
  ArriveAsMeasured(sight.from, sight.from.time_ns, emit);
  const bool is_known = is_exact_ || (in_pass_ && pass_start_ns_ > since_ns) ||
                        (since_ns >= measured_from_ns_ && sight.from.time_ns <= measured_until_ns_);
  if (!is_inside) {
    if (loop_.can_be_left) Leave(sight.from, emit);
  } else {
    if (!is_known && (has_turned || (is_outside_ && (loop_.can_be_left || !in_pass_))))
      Arrive(Midway(sight.from), emit);
    seen_in_pass_ = true;
  }
  is_outside_ = !is_inside;
  previous_ = sight.to;
}

void PassCutter::OnExactArrival(const Moment& at, const Emit& emit) {
  // The measurement may have counted this one too.
  ArriveAsMeasured(at, at.time_ns - kEmptyPassNs, emit);
  measured_.clear();
  is_exact_ = true;
  Arrive({.at = at}, emit);
}

void PassCutter::ArriveAsMeasured(const Moment& noticed, int64_t until_ns, const Emit& emit) {
  for (; !measured_.empty() && measured_.front() <= until_ns; measured_.pop_front())
    Arrive({.at = Interpolate(previous_, noticed, measured_.front()), .sampled = true}, emit);
}

void PassCutter::Arrive(StepMark mark, const Emit& emit) {
  if (in_pass_ && !seen_in_pass_ && mark.at.time_ns - pass_start_ns_ < kEmptyPassNs)
    emit({.at = mark.at, .kind = StepMark::Kind::kDiscard});
  in_pass_ = true;
  seen_in_pass_ = is_outside_ = false;
  previous_ = mark.at;
  pass_start_ns_ = mark.at.time_ns;
  mark.kind = StepMark::Kind::kArrival;
  emit(std::move(mark));
}

void PassCutter::Leave(const Moment& noticed, const Emit& emit) {
  if (!std::exchange(in_pass_, false)) return;
  StepMark mark = Midway(noticed);
  const bool was_a_pass = seen_in_pass_ && mark.at.time_ns - pass_start_ns_ >= loop_.period_ns / 2;
  mark.kind = was_a_pass ? StepMark::Kind::kEnd : StepMark::Kind::kDiscard;
  emit(std::move(mark));
}

StepMark PassCutter::Midway(const Moment& noticed) const {
  const int64_t error_ns = std::max<int64_t>(noticed.time_ns - previous_.time_ns + 1, 0) / 2;
  return {.at = Interpolate(previous_, noticed, previous_.time_ns + error_ns),
          .sampled = true,
          .error_ns = error_ns};
}

}  // namespace stepscope
