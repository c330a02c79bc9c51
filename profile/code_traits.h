#ifndef STEPSCOPE_PROFILE_CODE_TRAITS_H_
#define STEPSCOPE_PROFILE_CODE_TRAITS_H_

#include <string>
#include <vector>

#include "base/code_origin.h"
#include "profile/stack_view.h"
#include "proto/events.pb.h"

namespace stepscope {

// What a function is to the job's author.
struct CodeTraits {
  CodeOrigin origin = CodeOrigin::kSystem;
  bool is_python = false;
  // Unlike a comprehension, a lambda or code without a symbol.
  bool has_name = false;
  // It only passes a call on, as a thread's entry and a decorator's wrapper do.
  bool is_plumbing = false;

  bool is_telling() const { return has_name && !is_plumbing; }
  bool is_own() const { return origin == CodeOrigin::kJob && is_telling(); }
  // How much its name says. Of a stack's most relevant functions, the innermost names the work.
  int relevance() const {
    return is_own() ? (is_python ? 4 : 3) : !is_telling() ? 0 : is_python ? 2 : 1;
  }
};

// The one judge of whose code a function of a batch is. It follows Run.own_code, or else guesses
// from paths.
class CodeClassifier {
 public:
  explicit CodeClassifier(const v1::Batch& batch);

  CodeTraits Of(const v1::Function& function) const;
  // Whether Run.own_code covers a file.
  bool IsStatedOwn(const std::string& path) const;

 private:
  CodeOrigin OriginOfFile(const std::string& path) const;

  std::vector<std::string> own_prefixes_;
  // The folders that hold a Python's standard library, and so the rest of its environment's.
  std::vector<std::string> library_folders_;
};

// For each stack, the innermost of its most relevant functions, or -1.
StackFold<int> LabelsOf(const v1::Batch& batch);

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_CODE_TRAITS_H_
