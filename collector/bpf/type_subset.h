#ifndef STEPSCOPE_COLLECTOR_BPF_TYPE_SUBSET_H_
#define STEPSCOPE_COLLECTOR_BPF_TYPE_SUBSET_H_

#include "absl/status/status.h"

struct btf;

namespace stepscope {

// Writes, as BTF, those of the kernel's structs that `programs` names, with all that they embed.
// libbpf walks its whole input once for each struct that it relocates, and a kernel has over a
// hundred thousand types.
absl::Status WriteTypeSubset(const btf* kernel, const btf* programs, int fd);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_BPF_TYPE_SUBSET_H_
