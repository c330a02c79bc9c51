#ifndef STEPSCOPE_COLLECTOR_PYTHON_LINE_TABLE_H_
#define STEPSCOPE_COLLECTOR_PYTHON_LINE_TABLE_H_

#include <cstdint>
#include <span>
#include <vector>

namespace stepscope {

// The source line of each code unit (two bytes of bytecode) of a code object.
class LineTable {
 public:
  LineTable() = default;
  // From co_lnotab (3.9) or co_linetable. Any bytes are accepted.
  LineTable(int minor, std::span<const uint8_t> table, int32_t first_line);

  // Zero where the compiler gave none.
  int32_t LineAt(int32_t unit) const;
  bool HasLine(int32_t line) const;

 private:
  struct Run {
    int32_t first_unit;
    int32_t line;
  };

  void Add(int64_t unit, int64_t line);
  void ReadLocations(std::span<const uint8_t> table, int64_t line);

  std::vector<Run> runs_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_LINE_TABLE_H_
