#ifndef STEPSCOPE_ANALYSIS_SUM_ERROR_H_
#define STEPSCOPE_ANALYSIS_SUM_ERROR_H_

#include <optional>

namespace stepscope {

// A bound on how far the summed time of some steps can be off. A boundary between two of them gives
// to one what it takes from the other, so only the steps at the ends of a sequence count.
class SumError {
 public:
  // Steps come in order. `is_inner` says that both of its boundaries are shared with steps that are
  // summed likewise, here or in a neighbouring sum.
  void Add(double error_ns, bool is_inner) {
    if (!is_inner) ends_ns_ += error_ns;
    last_inner_ns_ = is_inner ? error_ns : 0;
    if (!first_inner_ns_) first_inner_ns_ = last_inner_ns_;
  }
  void Append(const SumError& later) {
    if (!later.first_inner_ns_) return;
    ends_ns_ += later.ends_ns_;
    last_inner_ns_ = later.last_inner_ns_;
    if (!first_inner_ns_) first_inner_ns_ = later.first_inner_ns_;
  }

  // The sum's own first and last step may be inner ones.
  double OfMean(double step_count) const {
    return step_count > 0 ? (ends_ns_ + first_inner_ns_.value_or(0) + last_inner_ns_) / step_count
                          : 0;
  }

 private:
  double ends_ns_ = 0;
  std::optional<double> first_inner_ns_;
  double last_inner_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_SUM_ERROR_H_
