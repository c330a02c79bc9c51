#ifndef STEPSCOPE_COLLECTOR_PYTHON_INTERPRETER_H_
#define STEPSCOPE_COLLECTOR_PYTHON_INTERPRETER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "collector/elf/module.h"
#include "collector/python/layout.h"

namespace stepscope {

// What a file that holds CPython says about it. Addresses are as linked.
struct Interpreter {
  struct Range {
    uint64_t start = 0;
    uint64_t end = 0;
  };

  // "Python 3.13 (free-threaded)".
  std::string Name() const;
  // Whether the code at an address is the function that runs bytecode.
  bool InEvaluator(uint64_t address) const;

  PythonVersion version;
  uint64_t module_id = 0;
  // Why its frames cannot be read. If this is set, what follows is not.
  std::string refusal;
  python_layout layout{};
  uint64_t runtime = 0;
  std::vector<Range> evaluator;
  // The file is nothing but the interpreter, and not a program that has it linked in.
  bool standalone = false;
};
using InterpreterPtr = std::shared_ptr<const Interpreter>;

// Null if the module does not hold CPython. Only for the thread that unwinds.
InterpreterPtr FindInterpreter(const Module& module);

// Whether a function of a program that has CPython linked in is, by its name, CPython's own.
bool IsInterpreterFunction(absl::string_view name);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_INTERPRETER_H_
