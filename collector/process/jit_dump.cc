#include "collector/process/jit_dump.h"
#include "absl/strings/match.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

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

std::vector<JitDump::Code> JitDump::ReadMore() {
  if (JitFileHeader header{}; offset_ == 0 && ReadAt(file_.get(), 0, &header, sizeof header) &&
                              header.magic == kJitDumpMagic) {
    offset_ = header.bytes;
  }
  struct stat status{};
  if (offset_ == 0 || fstat(file_.get(), &status) != 0) return {};
  std::vector<Code> codes;
  for (int count = 0; count < kRecordsAtOnce; ++count) {
    JitRecord record{};
    const ssize_t read = pread(file_.get(), &record, sizeof record, static_cast<off_t>(offset_));
    // The last record may be half written.
    if (read <= 0 || record.bytes < offsetof(JitRecord, pid) ||
        std::cmp_greater(offset_ + record.bytes, status.st_size)) {
      break;
    }
    offset_ += record.bytes;
    if (record.kind == kCodeLoad) {
      codes.push_back({record.words[1], record.words[2], {record.name, strnlen(record.name, sizeof record.name)}});
    } else if (record.kind == kCodeMove) {
      codes.push_back({.start = record.words[2], .size = record.words[3], .moved_from = record.words[1]});
    }
  }
  return codes;
}

}  // namespace stepscope
