#ifndef STEPSCOPE_ORCHESTRATOR_STORE_CHART_BUILDER_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_CHART_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "orchestrator/store/strips.h"
#include "proto/views.pb.h"

namespace stepscope {

// Sums any number of steps into a bounded number of columns, and keeps each column's slowest step.
// A column's width is a power of two, which doubles as steps come, so columns keep their edges as
// a run grows or a view moves.
class ChartBuilder {
 public:
  explicit ChartBuilder(size_t max_columns) : max_columns_(max_columns) {}

  // Returns the number of the new row, which has all but its columns.
  size_t AddRow(v1::Chart::Row row);
  size_t row_count() const { return rows_.size(); }
  void Add(size_t row, uint64_t position, const StripStep& step);
  // Rows that have steps, by rank.
  void Finish(v1::Chart* chart);

 private:
  struct BusiestStep {
    int64_t own_ns = 0;  // Without the waits for peers.
    uint64_t index = 0;
    uint64_t position = 0;
  };
  struct Column {
    void Merge(const Column& other);

    uint64_t count = 0;
    uint64_t failed = 0;
    uint64_t partial = 0;
    uint64_t first_index = 0;
    uint64_t last_index = 0;
    uint64_t first_failed = UINT64_MAX;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    StripTimes total;
    StripStep slowest;
    uint64_t slowest_position = 0;
    BusiestStep busiest;
  };
  struct Row {
    v1::Chart::Row head;
    std::map<uint64_t, Column> columns;  // By position, shifted.
  };

  void Widen();

  const size_t max_columns_;
  std::vector<Row> rows_;
  int shift_ = 0;
  uint64_t first_ = UINT64_MAX;
  uint64_t last_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_CHART_BUILDER_H_
