#ifndef STEPSCOPE_ANALYSIS_MEAN_NOISE_H_
#define STEPSCOPE_ANALYSIS_MEAN_NOISE_H_

#include <cstdint>
#include <vector>

namespace stepscope {

// Of a normal distribution, for 95%.
inline constexpr double kDeviations = 1.96;

// How far the mean of a sequence of step times could be off by chance. Neighbouring steps are
// alike, since a host's speed drifts. So the scatter is taken among the means of long batches of
// them.
class MeanNoise {
 public:
  void Add(double ns);

  // Half the width of the mean's 95% interval. Infinite if there are too few steps to tell.
  double MarginNs() const;

 private:
  std::vector<double> sums_;
  uint64_t batch_size_ = 1;
  uint64_t count_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_MEAN_NOISE_H_
