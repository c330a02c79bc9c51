#ifndef STEPSCOPE_BASE_REDACTION_H_
#define STEPSCOPE_BASE_REDACTION_H_

#include <span>
#include <string>
#include <vector>

namespace stepscope {

// Takes secrets out of a command line, before it is stored or shown.
struct Redaction {
  // Why a pattern cannot be used, or else an empty string.
  static std::string FaultOf(const std::string& pattern);

  // Each secret becomes "***". A word may itself be a command line, as the one after `sh -c` is.
  std::vector<std::string> Apply(std::span<const std::string> words) const;

  // Beyond the built-in ones, in RE2's syntax. They are matched against the words with spaces
  // between them. The secret is the first group, or else the whole match.
  std::vector<std::string> patterns;
  bool keeps_arguments = true;
};

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_REDACTION_H_
