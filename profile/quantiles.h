#ifndef STEPSCOPE_PROFILE_QUANTILES_H_
#define STEPSCOPE_PROFILE_QUANTILES_H_

// A quantile is always one of the values, taken by nearest rank.
#include <cstdint>
#include <map>
#include <vector>

namespace stepscope {

// Zero if there are no values.
double Quantile(std::vector<double> values, double share);
inline double Median(std::vector<double> values) { return Quantile(std::move(values), 0.5); }

// The lengths of any number of steps. They are exact while there are few different ones. Beyond
// that, lengths that differ only in their last bits share a bucket.
class StepLengths {
 public:
  void Add(int64_t ns);
  uint64_t count() const { return count_; }
  // Zero if there is no step.
  int64_t QuantileNs(double share) const;

 private:
  struct Bucket {
    int64_t example_ns = 0;
    uint64_t count = 0;
  };

  void Merge(const Bucket& bucket);

  std::map<uint64_t, Bucket> buckets_;
  int significant_bits_ = 32;
  uint64_t count_ = 0;
  int64_t longest_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_QUANTILES_H_
