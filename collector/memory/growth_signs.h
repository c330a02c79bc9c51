#ifndef STEPSCOPE_COLLECTOR_MEMORY_GROWTH_SIGNS_H_
#define STEPSCOPE_COLLECTOR_MEMORY_GROWTH_SIGNS_H_

#include <algorithm>
#include <cstdint>

namespace stepscope {

// Tells whether a process keeps growing, early enough to look for the cause. It follows the floor
// of its memory: the least in each window, which leaves out what a step frees again. Pure.
//
//   floor in MB   300  300  302  301  304  306  306  306
//   new highs               1         2    3               growing from the third, until they stop
class GrowthSigns {
 public:
  void Add(int64_t time_ns, int64_t floor_bytes);
  bool IsGrowing(int64_t now_ns) const;
  // A warm-up has just stopped for a while before IsGrowing says so.
  bool IsOnPace(int64_t now_ns) const;

  // These four are of the present run of new highs.
  int64_t since_ns() const { return since_ns_; }
  int64_t grown_bytes() const { return highest_bytes_ - first_bytes_; }
  double bytes_per_ns() const;
  int64_t ns_between_highs() const {
    return (latest_high_ns_ - since_ns_) / std::max<int64_t>(high_count_, 1);
  }

 private:
  int64_t patience_ns() const;

  int64_t since_ns_ = 0;
  int64_t latest_high_ns_ = 0;
  int64_t first_bytes_ = 0;
  int64_t highest_bytes_ = 0;
  int64_t high_count_ = 0;
  int64_t near_high_ns_ = 0;
  int restart_count_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_MEMORY_GROWTH_SIGNS_H_
