#include "collector/elf/debug_file.h"

#include <lzma.h>
#include <sys/mman.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace stepscope {
namespace {

// Reading this much takes about a second.
constexpr uint64_t kLargestChecksummed = 1 << 30;
// Room for about half a million functions, packed or unpacked.
constexpr uint64_t kLargestEmbedded = 64 << 20;

struct DebugLink {
  std::string name;
  uint32_t checksum = 0;
};

std::vector<uint8_t> ReadLink(const ElfFile& file, absl::string_view section_name) {
  const ElfFile::Section* section = file.FindSection(section_name);
  if (section == nullptr || section->header.sh_size > 1024) return {};
  return file.ReadOffset(section->header.sh_offset, section->header.sh_size);
}

std::optional<DebugLink> ReadDebugLink(const ElfFile& file) {
  const std::vector<uint8_t> bytes = ReadLink(file, ".gnu_debuglink");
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

// A file with this build id, or if there is none, with this checksum.
std::unique_ptr<ElfFile> FirstMatch(const TargetRoot& root, const std::vector<std::string>& paths,
                                    const std::string& id, std::optional<uint32_t> checksum) {
  std::vector<std::pair<TargetRoot, std::string>> places;
  const std::string by_id = id.empty() ? ""
                                       : absl::StrCat("/usr/lib/debug/.build-id/", id.substr(0, 2),
                                                      "/", id.substr(2), ".debug");
  if (!id.empty()) places.emplace_back(root, by_id);
  for (const std::string& path : paths) places.emplace_back(root, path);
  // A container seldom has debug files, and its host may.
  if (!id.empty()) places.emplace_back(root.Own(), by_id);
  for (const auto& [folder, path] : places) {
    std::unique_ptr<ElfFile> debug = ElfFile::Open(folder.Open(path));
    const auto has = [&](const char* section) { return debug->FindSection(section) != nullptr; };
    if (debug != nullptr && (has(".symtab") || has(".debug_info") || has(".debug_str")) &&
        (id.empty() ? debug->size() <= kLargestChecksummed && Checksum(*debug) == checksum
                    : debug->build_id() == id)) {
      return debug;
    }
  }
  return nullptr;
}

std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

}  // namespace

std::unique_ptr<ElfFile> FindDebugFile(const ElfFile& file, const std::string& path,
                                       const TargetRoot& root) {
  const std::optional<DebugLink> link = ReadDebugLink(file);
  if (!link) return FirstMatch(root, {}, file.build_id(), std::nullopt);
  const std::string folder = FolderOf(path);
  return FirstMatch(root,
                    {folder + link->name, absl::StrCat(folder, ".debug/", link->name),
                     absl::StrCat("/usr/lib/debug", folder, link->name)},
                    file.build_id(), link->checksum);
}

std::unique_ptr<ElfFile> FindSharedDebugFile(const ElfFile& file, const std::string& path,
                                             const TargetRoot& root) {
  const std::vector<uint8_t> bytes = ReadLink(file, ".gnu_debugaltlink");
  const auto name_end = std::ranges::find(bytes, 0);
  if (name_end == bytes.end()) return nullptr;
  const std::string name(bytes.begin(), name_end);
  return FirstMatch(root, {name.starts_with('/') ? name : FolderOf(path) + name},
                    absl::BytesToHexString(std::string(name_end + 1, bytes.end())), std::nullopt);
}

std::unique_ptr<ElfFile> UnpackEmbeddedSymbols(const ElfFile& file) {
  const ElfFile::Section* section = file.FindSection(".gnu_debugdata");
  if (section == nullptr || section->header.sh_size > kLargestEmbedded) return nullptr;
  const std::vector<uint8_t> packed =
      file.ReadOffset(section->header.sh_offset, section->header.sh_size);
  lzma_stream stream = LZMA_STREAM_INIT;
  stream.next_in = packed.data();
  stream.avail_in = packed.size();
  UniqueFd copy(memfd_create("symbols", MFD_CLOEXEC));
  std::string piece(1 << 16, '\0');
  // The strongest of xz's settings needs a little over the limit.
  lzma_ret result = lzma_stream_decoder(&stream, 2 * kLargestEmbedded, 0);
  while (result == LZMA_OK && stream.total_out < kLargestEmbedded) {
    stream.next_out = reinterpret_cast<uint8_t*>(piece.data());
    stream.avail_out = piece.size();
    result = lzma_code(&stream, LZMA_FINISH);
    if (!WriteAll(copy.get(), {piece.data(), piece.size() - stream.avail_out}).ok())
      result = LZMA_MEM_ERROR;
  }
  lzma_end(&stream);
  return result == LZMA_STREAM_END ? ElfFile::Open(std::move(copy)) : nullptr;
}

}  // namespace stepscope
