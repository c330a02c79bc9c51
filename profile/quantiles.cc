#include "profile/quantiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace stepscope {
namespace {

// If lengths lie within a factor of 60,000 of each other, a bucket is at most 0.4% wide.
constexpr size_t kMaxLengthBuckets = 4096;

// It counts from 1.
uint64_t NearestRank(uint64_t count, double share) {
  constexpr double kRounding = 1e-9;  // 0.9 * 10 must not come out above 9.
  return std::max<uint64_t>(std::llround(std::ceil(share * static_cast<double>(count) - kRounding)),
                            1);
}

}  // namespace

double Quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  const auto at = values.begin() + static_cast<ptrdiff_t>(NearestRank(values.size(), share) - 1);
  std::ranges::nth_element(values, at);
  return *at;
}

void StepLengths::Add(int64_t ns) {
  ++count_;
  longest_ns_ = std::max(longest_ns_, ns);
  Merge({ns, 1});
  while (buckets_.size() > kMaxLengthBuckets) {
    --significant_bits_;
    for (const auto& [key, bucket] : std::exchange(buckets_, {})) Merge(bucket);
  }
}

void StepLengths::Merge(const Bucket& bucket) {
  const auto ns = static_cast<uint64_t>(bucket.example_ns);
  const int dropped = std::max(static_cast<int>(std::bit_width(ns)) - significant_bits_, 0);
  buckets_.try_emplace(ns >> dropped << dropped, Bucket{bucket.example_ns}).first->second.count +=
      bucket.count;
}

int64_t StepLengths::QuantileNs(double share) const {
  const uint64_t rank = NearestRank(count_, share);
  uint64_t passed = 0;
  for (const auto& [key, bucket] : buckets_) {
    passed += bucket.count;
    if (passed >= rank && rank < count_) return bucket.example_ns;
  }
  return longest_ns_;
}

}  // namespace stepscope
