#ifndef STEPSCOPE_BASE_FILE_H_
#define STEPSCOPE_BASE_FILE_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace stepscope {

// Owns a file descriptor.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int64_t fd) : fd_(fd < 0 ? -1 : static_cast<int>(fd)) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    other.Reset();
    return *this;
  }
  ~UniqueFd() { Reset(); }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  UniqueFd Duplicate() const;
  int Release() { return std::exchange(fd_, -1); }
  // Closes the descriptor and leaves errno as it was.
  void Reset();

 private:
  int fd_ = -1;
};

// Owns a shared mapping of a file.
class SharedMapping {
 public:
  static absl::StatusOr<SharedMapping> Create(int fd, size_t size, int protection,
                                              off_t offset = 0);
  SharedMapping() = default;
  SharedMapping(SharedMapping&& other) noexcept { *this = std::move(other); }
  SharedMapping& operator=(SharedMapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~SharedMapping();

  template <typename T>
  T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

// A flag that one thread raises and others can poll for. It stays raised.
class Latch {
 public:
  Latch();
  void Raise() const;
  int fd() const { return fd_.get(); }

 private:
  UniqueFd fd_;
};

absl::StatusOr<std::string> ReadFile(const std::string& path);
absl::StatusOr<std::string> ReadAll(int fd);
absl::Status WriteAll(int fd, absl::string_view bytes);
absl::Status CopyAll(int from, int to);
// Writes a private file by way of PATH.new, so that a crash leaves the old or the new one. Nothing
// is synced.
absl::Status ReplaceFile(const std::string& path, absl::string_view bytes);
// Reads until `size` bytes have come or the file ends, and returns how many came.
absl::StatusOr<size_t> ReadUpTo(int fd, void* buffer, size_t size);
// True if all `size` bytes at `offset` were read.
bool ReadAt(int fd, uint64_t offset, void* buffer, size_t size);
// True if `fd` is or becomes readable within the timeout. A negative timeout waits for ever.
bool WaitReadable(int fd, int timeout_ms);
// The first of `fds` that is or becomes readable or closed; -1 at the timeout. Skips negative ones.
int FirstReadable(std::initializer_list<int> fds, int timeout_ms);
// The name under which this process can open `fd` again.
std::string DescriptorPath(int fd);
absl::string_view BaseName(absl::string_view path);
// Lifts the soft limit on descriptors to the hard one.
void RaiseDescriptorLimit();

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_FILE_H_
