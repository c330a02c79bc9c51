#include "analysis/mean_noise.h"

#include <cmath>
#include <numeric>
#include <span>

namespace stepscope {
namespace {

// With fewer, their scatter says little. With more, they are too short to be independent.
constexpr size_t kFewestBatches = 3;
constexpr size_t kMostBatches = 16;

// Student's t for 97.5%, within 10% from 2 degrees of freedom on.
double StudentsT(double freedom) { return kDeviations + 2.4 / freedom + 3.5 / (freedom * freedom); }

}  // namespace

void MeanNoise::Add(double ns) {
  if (count_ == kMostBatches * batch_size_) {
    for (size_t i = 0; i < kMostBatches / 2; ++i) sums_[i] = sums_[2 * i] + sums_[2 * i + 1];
    sums_.resize(kMostBatches / 2);
    batch_size_ *= 2;
  }
  if (count_++ % batch_size_ == 0) sums_.push_back(0);
  sums_.back() += ns;
}

double MeanNoise::MarginNs() const {
  const std::span<const double> whole = std::span(sums_).first(count_ / batch_size_);
  if (whole.size() < kFewestBatches) return INFINITY;
  const auto count = static_cast<double>(whole.size());
  const double mean = std::reduce(whole.begin(), whole.end()) / count;
  double squares = 0;
  for (const double sum : whole) squares += (sum - mean) * (sum - mean);
  return StudentsT(count - 1) * std::sqrt(squares / (count - 1) / count) /
         static_cast<double>(batch_size_);
}

}  // namespace stepscope
