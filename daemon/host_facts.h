#ifndef STEPSCOPE_DAEMON_HOST_FACTS_H_
#define STEPSCOPE_DAEMON_HOST_FACTS_H_

#include "daemon/kernel_source.h"
#include "proto/control.pb.h"

namespace stepscope {

// Tries out what the host allows this process.
v1::HostFacts ProbeHost(KernelSource& kernel);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_HOST_FACTS_H_
