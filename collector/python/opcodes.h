#ifndef STEPSCOPE_COLLECTOR_PYTHON_OPCODES_H_
#define STEPSCOPE_COLLECTOR_PYTHON_OPCODES_H_

#include <cstdint>
#include <string_view>

namespace stepscope {

// What finding a loop or a return needs to know of an opcode.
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
};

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
