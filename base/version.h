#ifndef STEPSCOPE_BASE_VERSION_H_
#define STEPSCOPE_BASE_VERSION_H_

namespace stepscope {

inline constexpr char kVersion[] = "0.1.0";

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_VERSION_H_
