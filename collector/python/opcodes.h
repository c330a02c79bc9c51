#ifndef STEPSCOPE_COLLECTOR_PYTHON_OPCODES_H_
#define STEPSCOPE_COLLECTOR_PYTHON_OPCODES_H_

#include <cstdint>
#include <string_view>

namespace stepscope {

// What finding a loop, its counter or a return needs to know of an opcode.
enum class OpcodeRole : char {
  kOther = '.',
  kExtendedArgument = 'x',
  kNothing = 'n',
  kResume = 's',
  kReturn = 'r',
  kAppend = 'a',  // Adds to a comprehension's result.
  kAbsoluteJump = 'j',
  kBackwardJump = 'b',
  kForwardBranch = 'c',
  kBackwardBranch = 'd',
  kCleanUpThrow = 't',  // Out of line. A jump back into an await follows it.
  kForwardJump = 'f',
  kFetch = 'i',  // FOR_ITER.
  kYield = 'y',
  kCall = 'C',
  kCallWithKeywords = 'K',  // Their names are on the stack.
  kPrepareCall = 'q',       // Does nothing that shows in the source.
  kLoadLocal = 'L',
  kLoadTwoLocals = 'T',  // From 3.13, with four bits for each.
  kLoadConstant = 'k',
  kLoadSmallInt = 'u',
  kAddInPlace = '+',
  kSubtractInPlace = '-',
  kAdd = 'p',
  kBinaryOperation = 'o',  // From 3.11, any of the three above, by its argument.
  kOtherBinaryOperation = 'B',
  kSwap = 'w',
  kStoreLocal = 'l',
  kStoreFusedLocal = 'F',  // From 3.13, with a load or another store.
  kStoreGlobal = 'g',
  kStoreAttribute = 'm',
  kLoadGlobal = 'G',
  kLoadName = 'N',
  kLoadOther = 'D',  // A value that is not followed, such as a cell's.
  kLoadAttribute = 'A',
  kLoadMethod = 'M',
};

inline constexpr uint8_t kYieldFrom = 72;  // Up to 3.10.
// Set in RESUME's argument after an `await` or a `yield from`.
inline constexpr uint32_t kResumesDelegation = 2;

// BINARY_OP's arguments.
inline constexpr uint32_t kOperatorAdd = 0;
inline constexpr uint32_t kOperatorAddInPlace = 13;
inline constexpr uint32_t kOperatorSubtractInPlace = 23;

// One character for each opcode of a version, as tools/dev/python_tables.py prints them.
struct Opcodes {
  std::string_view caches;  // A hexadecimal digit.
  std::string_view roles;

  // The number of code units after the instruction that are not instructions.
  int CacheUnits(uint8_t opcode) const {
    return caches[opcode] - (caches[opcode] >= 'a' ? 'a' - 10 : '0');
  }
  OpcodeRole RoleOf(uint8_t opcode) const { return static_cast<OpcodeRole>(roles[opcode]); }
};

// `minor` must be one that has a layout.
const Opcodes& OpcodesFor(int minor);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_OPCODES_H_
