#ifndef STEPSCOPE_COLLECTOR_PYTHON_EXPRESSION_H_
#define STEPSCOPE_COLLECTOR_PYTHON_EXPRESSION_H_

#include <cstdint>
#include <vector>

namespace stepscope {

// As much of a Python expression as says where a loop starts to count.
// NOLINTNEXTLINE(misc-no-recursion): a tree is copied with its operands.
struct Expression {
  enum class Kind : uint8_t {
    kOther,
    kConstant,   // `index` is in co_consts.
    kSmallInt,   // It is the value.
    kLocal,      // It is a slot.
    kGlobal,     // It is in co_names.
    kAttribute,  // Likewise. The operand is the owner.
    kSum,
    kCall,  // The operands are the callee and the arguments.
  };

  Kind kind = Kind::kOther;
  uint32_t index = 0;
  std::vector<Expression> operands;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_EXPRESSION_H_
