#ifndef STEPSCOPE_BASE_HIDDEN_VARIABLES_H_
#define STEPSCOPE_BASE_HIDDEN_VARIABLES_H_

namespace stepscope {

// The tarball and the wheel start each program through a launcher; see packaging/launcher.cc. It
// hides some variables from the dynamic loader by giving their names this prefix.
inline constexpr char kHiddenVariablePrefix[] = "STEPSCOPE_HIDDEN_";

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_HIDDEN_VARIABLES_H_
