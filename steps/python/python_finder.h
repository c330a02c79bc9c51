#ifndef STEPSCOPE_STEPS_PYTHON_PYTHON_FINDER_H_
#define STEPSCOPE_STEPS_PYTHON_PYTHON_FINDER_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/text.h"
#include "collector/python/python_processes.h"
#include "collector/python/python_stack.h"
#include "steps/python/step_code.h"
#include "steps/step_spec.h"

namespace stepscope {

// Decides which Python code the step names mean, and explains those that have meant none.
class PythonFinder {
 public:
  explicit PythonFinder(std::vector<StepSpec> specs);

  const std::vector<StepSpec>& specs() const { return specs_; }
  uint32_t all_series() const { return all_series_; }
  uint32_t found_series() const { return found_series_; }

  // Whether code of this name and file is worth reading in full.
  bool MayMatch(const std::string& qualified_name, const std::string& file);
  // One for each name that means the code.
  std::vector<StepCodePtr> Match(ObjectReader& reader, const Interpreter& interpreter,
                                 const PythonCode& code);
  std::string Explain(const StepSpec& spec) const;

 private:
  struct Clues {
    NearNames names;
    NearNames files;
    bool saw_file = false;
    std::string refusal;
  };

  const std::vector<StepSpec> specs_;
  std::map<uint32_t, Clues> clues_;  // By series.
  uint32_t all_series_ = 0;
  uint32_t found_series_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_PYTHON_FINDER_H_
