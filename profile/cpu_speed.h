#ifndef STEPSCOPE_PROFILE_CPU_SPEED_H_
#define STEPSCOPE_PROFILE_CPU_SPEED_H_

#include <algorithm>
#include <cstdint>

namespace stepscope {

// How fast the CPU was over some samples, from their Sample.gauge_ns. Speeds are averaged, not
// times, since work done is the sum of speeds and one interrupted reading must not weigh much.
class CpuSpeed {
 public:
  void AddReading(uint32_t gauge_ns) {
    if (gauge_ns == 0) return;
    const double speed = 1.0 / gauge_ns;
    ++count_;
    sum_ += speed;
    squares_ += speed * speed;
  }
  void Add(const CpuSpeed& other) {
    count_ += other.count_;
    sum_ += other.sum_;
    squares_ += other.squares_;
  }

  double count() const { return count_; }
  // This one takes a reading, and the next two.
  double mean() const { return sum_ / count_; }
  // Of the mean's logarithm, by chance.
  double LogVariance() const {
    return std::max(squares_ * count_ / (sum_ * sum_) - 1, 0.0) / (count_ - 1);
  }

 private:
  double count_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_CPU_SPEED_H_
