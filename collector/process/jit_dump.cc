#include "collector/process/jit_dump.h"
#include "absl/strings/match.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace stepscope {
namespace {

// The format is that of tools/perf/Documentation/jitdump-specification.txt in the kernel's source.
constexpr uint32_t kJitDumpMagic = 0x4a695444;
constexpr uint32_t kCodeLoad = 0;
constexpr uint32_t kCodeMove = 1;
// About 20 ms of reading.
constexpr int kRecordsAtOnce = 20'000;

struct JitFileHeader {
  uint32_t magic;
  uint32_t version;
  uint32_t bytes;
};

struct JitRecord {
  uint32_t kind;
  uint32_t bytes;
  uint64_t time;
  uint32_t pid;
  uint32_t tid;
  // A load has two forms of its address, its size and an index, and then its name. A move has its
  // address, the old one, the new one and its size.
  uint64_t words[4];
  char name[256];
};

}  // namespace

bool JitDump::IsOne(absl::string_view path) {
  return absl::StartsWith(BaseName(path), "jit-") && absl::EndsWith(path, ".dump");
}

JitDump::JitDump(UniqueFd file, const TargetProcess& process) : file_(std::move(file)) {
  if (struct stat status{}; fstat(file_.get(), &status) == 0)
    buffer_ = StdioBuffer::Find(process, status);
}

uint64_t JitDump::FileSize() const {
  struct stat status{};
  return fstat(file_.get(), &status) == 0 ? status.st_size : 0;
}

bool JitDump::ReadBytes(uint64_t offset, std::span<char> out) {
  const size_t in_file =
      std::min<uint64_t>(out.size(), flushed_bytes_ - std::min(offset, flushed_bytes_));
  return (in_file == 0 || ReadAt(file_.get(), offset, out.data(), in_file)) &&
         (in_file == out.size() ||
          (buffer_ && buffer_->Read(offset + in_file - flushed_bytes_, out.subspan(in_file))));
}

uint64_t JitDump::ReadRecords(uint64_t offset, uint64_t end, std::vector<Code>* codes) {
  if (offset == 0) {
    JitFileHeader header{};
    if (end < sizeof header || !ReadBytes(0, {reinterpret_cast<char*>(&header), sizeof header}) ||
        header.magic != kJitDumpMagic)
      return 0;
    offset = header.bytes;
  }
  for (int count = 0; offset < end; ++count) {
    is_behind_ = count == kRecordsAtOnce;
    if (is_behind_) break;
    JitRecord record{};
    // The last record may be half written.
    if (!ReadBytes(offset, {reinterpret_cast<char*>(&record),
                            std::min<uint64_t>(sizeof record, end - offset)}) ||
        record.bytes < offsetof(JitRecord, pid) || offset + record.bytes > end) {
      break;
    }
    offset += record.bytes;
    if (record.kind == kCodeLoad) {
      codes->push_back({record.words[1],
                        record.words[2],
                        {record.name, strnlen(record.name, sizeof record.name)}});
    } else if (record.kind == kCodeMove) {
      codes->push_back(
          {.start = record.words[2], .size = record.words[3], .moved_from = record.words[1]});
    }
  }
  return offset;
}

std::vector<JitDump::Code> JitDump::ReadMore() {
  std::vector<Code> codes;
  is_behind_ = false;
  const uint64_t size = FileSize();
  const bool has_grown = std::exchange(flushed_bytes_, size) != size;
  const uint64_t reached = ReadRecords(file_offset_, size, &codes);
  if (std::exchange(file_offset_, reached) != reached || has_grown) buffered_offset_ = reached;
  if (buffer_ && !is_behind_)
    buffered_offset_ = ReadRecords(buffered_offset_, size + buffer_->Refresh(), &codes);
  return codes;
}

}  // namespace stepscope
