#ifndef STEPSCOPE_EXPORTER_SPOOL_FILES_H_
#define STEPSCOPE_EXPORTER_SPOOL_FILES_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace stepscope {

// A queue of records in a folder of numbered files. Numbers in them are 32-bit little-endian.
//
//   "STEPSPOOL\r\n\x1a"  version  { length  record }...
//
// A file is removed when all its records have been taken, so after a restart those of the first
// file may come again. A record that a crash has cut is ignored. Used by one thread at a time.
class SpoolFiles {
 public:
  static constexpr uint32_t kVersion = 1;

  // `complaints` gets a line for each file that is damaged, or is left alone as too new.
  SpoolFiles(std::string folder, std::vector<std::string>* complaints);

  // Begins a new file if the last has `file_bytes`. After an error the queue is as it was.
  absl::Status Append(absl::string_view record, uint64_t file_bytes);
  // The first record and as many more as fit. Empty if the first file has become unreadable.
  std::vector<std::string> Front(size_t max_count, size_t max_bytes) const;
  void PopFront();
  // Returns how many records it had left.
  uint64_t DropFirstFile();
  // The files written since the last call, and then the folder: what a power cut could still harm.
  std::vector<std::string> TakeUnsynced();

  uint64_t count() const { return count_; }
  uint64_t bytes() const { return bytes_; }

 private:
  struct File {
    uint64_t number = 0;
    uint64_t bytes = 0;
    std::deque<uint32_t> lengths;  // Of the records not yet taken.
    uint64_t taken_bytes = 0;
    bool synced = true;
  };

  std::string PathOf(uint64_t number) const;
  absl::Status Adopt(uint64_t number);

  const std::string folder_;
  std::deque<File> files_;
  UniqueFd last_;  // Invalid if the next record begins a file.
  uint64_t next_number_ = 1;
  uint64_t count_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_SPOOL_FILES_H_
