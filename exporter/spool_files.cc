#include "exporter/spool_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "proto/batch.h"

namespace stepscope {
namespace {

constexpr absl::string_view kMagic = "STEPSPOOL\r\n\x1a";
constexpr size_t kNumberBytes = sizeof(uint32_t);
constexpr size_t kHeaderBytes = kMagic.size() + kNumberBytes;

absl::string_view BytesOf(const uint32_t& number) {
  return {reinterpret_cast<const char*>(&number), kNumberBytes};
}

}  // namespace

SpoolFiles::SpoolFiles(std::string folder, std::vector<std::string>* complaints)
    : folder_(std::move(folder)) {
  std::set<uint64_t> numbers;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
    uint64_t number = 0;
    if (absl::SimpleAtoi(entry.path().filename().string(), &number)) numbers.insert(number);
  }
  for (const uint64_t number : numbers) {
    next_number_ = number + 1;
    if (const absl::Status status = Adopt(number); !status.ok())
      complaints->push_back(absl::StrCat(PathOf(number), " ", status.message()));
  }
}

std::string SpoolFiles::PathOf(uint64_t number) const {
  return absl::StrFormat("%s/%016d", folder_, number);
}

absl::Status SpoolFiles::Adopt(uint64_t number) {
  const UniqueFd fd(open(PathOf(number).c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid()) return ErrnoError("cannot be read, and is left as it is");
  File file{.number = number, .bytes = static_cast<uint64_t>(lseek(fd.get(), 0, SEEK_END))};
  std::string magic(kMagic.size(), '\0');
  uint32_t version = 0;
  bool damaged = ReadAt(fd.get(), 0, magic.data(), magic.size()) &&
                 ReadAt(fd.get(), kMagic.size(), &version, kNumberBytes) && magic != kMagic;
  if (!damaged && version > kVersion) {
    return absl::UnimplementedError("is from a newer stepscoped; use that one to deliver it");
  }
  uint32_t length = 0;
  uint64_t at = kHeaderBytes;
  while (!damaged && ReadAt(fd.get(), at, &length, kNumberBytes)) {
    damaged = length == 0 || length > kMaxPackedBatchBytes;
    at += kNumberBytes + length;
    if (!damaged && at <= file.bytes) file.lengths.push_back(length);
  }
  const bool is_cut = at != file.bytes;
  if (file.lengths.empty()) {
    unlink(PathOf(number).c_str());
  } else {
    count_ += file.lengths.size();
    bytes_ += file.bytes;
    files_.push_back(std::move(file));
  }
  if (damaged) return absl::DataLossError("is damaged; the batches after the damage are lost");
  return is_cut ? absl::DataLossError("ends within a batch, which is lost") : absl::OkStatus();
}

absl::Status SpoolFiles::Append(absl::string_view record, uint64_t file_bytes) {
  const bool begins = !last_.valid() || files_.back().bytes >= file_bytes;
  const std::string path = PathOf(next_number_);
  if (begins) {
    last_ = UniqueFd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!last_.valid()) return ErrnoError("cannot write to ", folder_);
  }
  const std::string bytes = absl::StrCat(begins ? absl::StrCat(kMagic, BytesOf(kVersion)) : "",
                                         BytesOf(static_cast<uint32_t>(record.size())), record);
  if (!WriteAll(last_.get(), bytes).ok()) {
    absl::Status error = ErrnoError("cannot write to ", folder_);
    // If this fails too, the file gets no more, and so merely ends with a cut record.
    std::ignore = begins ? unlink(path.c_str())
                         : ftruncate(last_.get(), static_cast<off_t>(files_.back().bytes));
    last_.Reset();
    return error;
  }
  if (begins) files_.push_back({.number = next_number_++});
  files_.back().lengths.push_back(record.size());
  files_.back().bytes += bytes.size();
  files_.back().synced = false;
  bytes_ += bytes.size();
  ++count_;
  return absl::OkStatus();
}

std::vector<std::string> SpoolFiles::Front(size_t max_count, size_t max_bytes) const {
  std::vector<std::string> records;
  const File& file = files_.front();
  const UniqueFd fd(open(PathOf(file.number).c_str(), O_RDONLY | O_CLOEXEC));
  uint64_t bytes = 0;
  for (const uint32_t length : file.lengths) {
    if (!records.empty() && (records.size() == max_count || bytes + length > max_bytes)) break;
    std::string record(length, '\0');
    bytes += kNumberBytes;
    if (!ReadAt(fd.get(), kHeaderBytes + file.taken_bytes + bytes, record.data(), length)) break;
    bytes += length;
    records.push_back(std::move(record));
  }
  return records;
}

void SpoolFiles::PopFront() {
  File& file = files_.front();
  file.taken_bytes += kNumberBytes + file.lengths.front();
  file.lengths.pop_front();
  --count_;
  if (file.lengths.empty()) DropFirstFile();
}

uint64_t SpoolFiles::DropFirstFile() {
  const uint64_t left = files_.front().lengths.size();
  unlink(PathOf(files_.front().number).c_str());
  count_ -= left;
  bytes_ -= files_.front().bytes;
  files_.pop_front();
  if (files_.empty()) last_.Reset();
  return left;
}

std::vector<std::string> SpoolFiles::TakeUnsynced() {
  std::vector<std::string> paths;
  for (File& file : files_) {
    if (!std::exchange(file.synced, true)) paths.push_back(PathOf(file.number));
  }
  if (!paths.empty()) paths.push_back(folder_);
  return paths;
}

}  // namespace stepscope
