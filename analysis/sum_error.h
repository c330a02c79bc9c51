#ifndef STEPSCOPE_ANALYSIS_SUM_ERROR_H_
#define STEPSCOPE_ANALYSIS_SUM_ERROR_H_

#include <algorithm>

namespace stepscope {

// A bound on how far the summed time of some steps can be off. A boundary between two of them gives
// to one what it takes from the other, so only the steps at the ends of a sequence count.
class SumError {
 public:
  // Steps come in order. `is_inner` says that both of its boundaries are shared with steps that are
  // summed likewise, here or in a neighbouring sum.
  void Add(double error_ns, bool is_inner) {
    if (!is_inner) ends_ns_ += error_ns;
    widest_inner_ns_ = std::max(widest_inner_ns_, is_inner ? error_ns : 0);
  }
  void Add(const SumError& other) {
    ends_ns_ += other.ends_ns_;
    widest_inner_ns_ = std::max(widest_inner_ns_, other.widest_inner_ns_);
  }

  // The sum's own first and last step may be inner ones.
  double OfMean(double step_count) const {
    return step_count > 0 ? (ends_ns_ + 2 * widest_inner_ns_) / step_count : 0;
  }

 private:
  double ends_ns_ = 0;
  double widest_inner_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_SUM_ERROR_H_
