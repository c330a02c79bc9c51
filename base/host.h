#ifndef STEPSCOPE_BASE_HOST_H_
#define STEPSCOPE_BASE_HOST_H_

#include <unistd.h>

#include <string>

#include "base/text.h"

namespace stepscope {

// As a run gives it.
inline std::string HostName() {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return ValidUtf8(host, sizeof host);
}

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_HOST_H_
