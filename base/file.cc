#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <vector>

#include "base/status.h"

namespace stepscope {

UniqueFd UniqueFd::Duplicate() const { return UniqueFd(fcntl(fd_, F_DUPFD_CLOEXEC, 0)); }

void UniqueFd::Reset() {
  if (fd_ < 0) return;
  const int saved = errno;
  close(std::exchange(fd_, -1));
  errno = saved;
}

absl::StatusOr<SharedMapping> SharedMapping::Create(int fd, size_t size, int protection,
                                                    off_t offset) {
  void* data = mmap(nullptr, size, protection, MAP_SHARED, fd, offset);
  if (data == MAP_FAILED) return ErrnoError("cannot map a buffer of ", size / 1024, " KiB");
  SharedMapping mapping;
  mapping.data_ = data;
  mapping.size_ = size;
  return mapping;
}

SharedMapping::~SharedMapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

Latch::Latch() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Latch::Raise() const { eventfd_write(fd_.get(), 1); }

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid()) return ErrnoError("cannot open ", path);
  return ReadAll(fd.get());
}

absl::StatusOr<std::string> ReadAll(int fd) {
  std::string text;
  char buffer[16384];
  while (true) {
    ASSIGN_OR_RETURN(const size_t count, ReadUpTo(fd, buffer, sizeof buffer));
    text.append(buffer, count);
    if (count < sizeof buffer) return text;
  }
}

absl::Status WriteAll(int fd, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return ErrnoError("write failed");
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status CopyAll(int from, int to) {
  std::string piece(1 << 16, '\0');
  for (size_t count = piece.size(); count == piece.size();) {
    ASSIGN_OR_RETURN(count, ReadUpTo(from, piece.data(), piece.size()));
    RETURN_IF_ERROR(WriteAll(to, {piece.data(), count}));
  }
  return absl::OkStatus();
}

absl::Status ReplaceFile(const std::string& path, absl::string_view bytes) {
  const std::string draft = path + ".new";
  const UniqueFd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (file.valid() && WriteAll(file.get(), bytes).ok() && rename(draft.c_str(), path.c_str()) == 0)
    return absl::OkStatus();
  absl::Status error = ErrnoError("cannot write ", path);
  unlink(draft.c_str());
  return error;
}

absl::StatusOr<size_t> ReadUpTo(int fd, void* buffer, size_t size) {
  size_t done = 0;
  while (done < size) {
    const ssize_t count = read(fd, static_cast<char*>(buffer) + done, size - done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return ErrnoError("read failed");
    if (count == 0) break;
    done += count;
  }
  return done;
}

bool ReadAt(int fd, uint64_t offset, void* buffer, size_t size) {
  return pread(fd, buffer, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
}

bool WaitReadable(int fd, int timeout_ms) { return FirstReadable({fd}, timeout_ms) >= 0; }

int FirstReadable(std::initializer_list<int> fds, int timeout_ms) {
  std::vector<pollfd> requests;
  for (const int fd : fds) requests.push_back({.fd = fd, .events = POLLIN});
  TEMP_FAILURE_RETRY(poll(requests.data(), requests.size(), timeout_ms));
  for (const pollfd& request : requests) {
    if (request.revents != 0) return request.fd;
  }
  return -1;
}

std::string DescriptorPath(int fd) { return absl::StrCat("/proc/self/fd/", fd); }

absl::string_view BaseName(absl::string_view path) { return path.substr(path.rfind('/') + 1); }

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace stepscope
