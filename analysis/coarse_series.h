#ifndef STEPSCOPE_ANALYSIS_COARSE_SERIES_H_
#define STEPSCOPE_ANALYSIS_COARSE_SERIES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace stepscope {

// A series of any length in a bounded number of buckets. When they are full, neighbours are merged
// with Bucket::Append.
template <typename Bucket>
class CoarseSeries {
 public:
  void Add(const Bucket& latest) {
    if (room_in_last_ == 0 && buckets_.size() == kMaxBuckets) {
      for (size_t i = 0; i < kMaxBuckets / 2; ++i) {
        buckets_[i] = buckets_[2 * i];
        buckets_[i].Append(buckets_[2 * i + 1]);
      }
      buckets_.resize(kMaxBuckets / 2);
      bucket_size_ *= 2;
    }
    if (room_in_last_ == 0) {
      buckets_.push_back(latest);
      room_in_last_ = bucket_size_;
    } else {
      buckets_.back().Append(latest);
    }
    --room_in_last_;
  }

  const std::vector<Bucket>& buckets() const { return buckets_; }

 private:
  static constexpr size_t kMaxBuckets = 256;

  std::vector<Bucket> buckets_;
  uint64_t bucket_size_ = 1;
  uint64_t room_in_last_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_COARSE_SERIES_H_
