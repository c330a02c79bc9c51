#include "collector/elf/debug_file.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"

namespace stepscope {
namespace {

struct DebugLink {
  std::string name;
  uint32_t checksum = 0;
};

std::optional<DebugLink> ReadDebugLink(const ElfFile& file) {
  const ElfFile::Section* section = file.FindSection(".gnu_debuglink");
  if (section == nullptr || section->header.sh_size > 1024) return std::nullopt;
  const std::vector<uint8_t> bytes =
      file.ReadOffset(section->header.sh_offset, section->header.sh_size);
  DebugLink link{{bytes.begin(), std::ranges::find(bytes, 0)}};
  if (link.name.empty() || link.name.size() + 1 + sizeof link.checksum > bytes.size()) {
    return std::nullopt;
  }
  std::memcpy(&link.checksum, &bytes[bytes.size() - sizeof link.checksum], sizeof link.checksum);
  return link;
}

uint32_t Checksum(const ElfFile& file) {
  constexpr uint64_t kChunk = 1 << 20;
  uLong sum = crc32(0, nullptr, 0);
  for (uint64_t at = 0; at < file.size(); at += kChunk) {
    const std::vector<uint8_t> bytes = file.ReadOffset(at, std::min(kChunk, file.size() - at));
    sum = crc32(sum, bytes.data(), bytes.size());
  }
  return sum;
}

}  // namespace

UniqueFd OpenRegularFile(int root_fd, const std::string& path) {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
  const UniqueFd place(root_fd < 0 ? open(path.c_str(), O_PATH | O_CLOEXEC)
                                   : syscall(SYS_openat2, root_fd, path.c_str(), &how, sizeof how));
  struct stat status{};
  if (!place.valid() || fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return UniqueFd(open(DescriptorPath(place.get()).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

std::unique_ptr<ElfFile> FindDebugFile(const ElfFile& file, const std::string& path, int root_fd) {
  const std::string& id = file.build_id();
  const std::optional<DebugLink> link = ReadDebugLink(file);
  std::vector<std::string> candidates;
  if (!id.empty()) {
    candidates.push_back(
        absl::StrCat("/usr/lib/debug/.build-id/", id.substr(0, 2), "/", id.substr(2), ".debug"));
  }
  if (link) {
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    candidates.push_back(folder + link->name);
    candidates.push_back(absl::StrCat(folder, ".debug/", link->name));
    candidates.push_back(absl::StrCat("/usr/lib/debug", folder, link->name));
  }
  for (const int root : {root_fd, -1}) {
    for (const std::string& candidate : candidates) {
      std::unique_ptr<ElfFile> debug = ElfFile::Open(OpenRegularFile(root, candidate));
      if (debug == nullptr || (debug->FindSection(".symtab") == nullptr &&
                               debug->FindSection(".debug_info") == nullptr)) {
        continue;
      }
      if (id.empty() ? link && Checksum(*debug) == link->checksum : debug->build_id() == id) {
        return debug;
      }
    }
  }
  return nullptr;
}

}  // namespace stepscope
