#include "collector/bpf/uprobes.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "collector/perf/perf_open.h"

namespace stepscope {
namespace {

// The link_create.uprobe_multi member of union bpf_attr.
struct MultiLinkRequest {
  uint32_t program_fd;
  uint32_t target_fd;
  uint32_t attach_type;
  uint32_t link_flags;
  const char* path;
  const uint64_t* offsets;
  const uint64_t* counter_offsets;
  const uint64_t* cookies;
  uint32_t count;
  uint32_t flags;
  int32_t pid;
  uint32_t padding;
};

UniqueFd CreateMultiLink(int program_fd, const char* path, int pid,
                         std::span<const uint64_t> offsets, const uint64_t* cookies) {
  const MultiLinkRequest request{.program_fd = static_cast<uint32_t>(program_fd),
                                 .attach_type = kUprobeMultiAttachType,
                                 .path = path,
                                 .offsets = offsets.data(),
                                 .cookies = cookies,
                                 .count = static_cast<uint32_t>(offsets.size()),
                                 .pid = pid};
  return UniqueFd(syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request));
}

absl::StatusOr<UniqueFd> OpenPerfUprobe(const std::string& path, int tid, uint64_t offset) {
  const absl::StatusOr<std::string> type = ReadFile("/sys/bus/event_source/devices/uprobe/type");
  perf_event_attr attr{.size = sizeof attr};
  if (!type.ok() || !absl::SimpleAtoi(*type, &attr.type)) {
    return absl::UnimplementedError("this kernel has no uprobes (CONFIG_UPROBE_EVENTS)");
  }
  attr.uprobe_path = reinterpret_cast<uint64_t>(path.c_str());
  attr.probe_offset = offset;
  UniqueFd perf = OpenPerfEvent(attr, tid, /*cpu=*/-1);
  if (perf.valid()) return perf;
  return errno == EACCES ? absl::PermissionDeniedError("this uprobe needs CAP_SYS_ADMIN")
                         : ErrnoError("the kernel refused a uprobe");
}

}  // namespace

// Only one who may set them gets as far as the refusal of a directory.
bool HasPerfUprobes() { return absl::IsInvalidArgument(OpenPerfUprobe("/", 0, 0).status()); }

bool HasUprobeMulti(int program_fd) {
  const uint64_t offsets[] = {0};
  const auto fails_with = [&](int pid, int error) {
    return !CreateMultiLink(program_fd, "/", pid, offsets, nullptr).valid() && errno == error;
  };
  // A directory is refused only by a kernel that knows the link. The fix that made it fire in all
  // threads also began to refuse negative PIDs, ahead of the path.
  return fails_with(getpid(), EBADF) && fails_with(-1, EINVAL);
}

absl::StatusOr<UniqueFd> LinkUprobes(int program_fd, int file_fd, int pid,
                                     std::span<const uint64_t> offsets,
                                     std::span<const uint64_t> cookies) {
  UniqueFd link =
      CreateMultiLink(program_fd, DescriptorPath(file_fd).c_str(), pid, offsets, cookies.data());
  if (!link.valid()) return ErrnoError("the kernel refused a uprobe");
  return link;
}

absl::StatusOr<UniqueFd> LinkPerfUprobe(int program_fd, int file_fd, int tid, uint64_t offset,
                                        uint64_t cookie) {
  ASSIGN_OR_RETURN(const UniqueFd perf, OpenPerfUprobe(DescriptorPath(file_fd), tid, offset));
  return LinkToPerfEvent(program_fd, perf.get(), cookie);
}

absl::StatusOr<UniqueFd> LinkToPerfEvent(int program_fd, int perf_fd, uint64_t cookie) {
  bpf_link_create_opts options;
  std::memset(&options, 0, sizeof options);
  options.sz = sizeof options;
  options.perf_event.bpf_cookie = cookie;
  UniqueFd link(bpf_link_create(program_fd, perf_fd, BPF_PERF_EVENT, &options));
  if (!link.valid()) return ErrnoError("cannot attach a BPF program to a perf event");
  return link;
}

}  // namespace stepscope
