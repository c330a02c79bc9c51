#include "tools/symbols/symbol_store.h"

#include <elfutils/debuginfod.h>
#include <fcntl.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"

namespace stepscope {
namespace {

// Ubuntu and Fedora set DEBUGINFOD_URLS for everyone, also on hosts that cannot reach the server.
// The library's own limit is 90 s for each file.
constexpr int64_t kFirstByteNs = 10 * kSecond;

std::unique_ptr<ElfFile> OpenElf(const std::string& path) {
  return ElfFile::Open(UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
}

// Zero if it is as stripped as the job's own copy.
int WorthOf(const ElfFile& file) {
  return (file.FindSection(".symtab") != nullptr ? 2 : 0) +
         (file.FindSection(".debug_info") != nullptr ? 1 : 0);
}

struct Transfer {
  const std::string& module;
  int64_t deadline_ns = MonotonicNow() + kFirstByteNs;
  bool has_begun = false;
};

// Returns whether to give up.
// NOLINTNEXTLINE(google-runtime-int): the library's type.
int OnTransfer(debuginfod_client* client, long /*done*/, long /*total*/) {
  auto& transfer = *static_cast<Transfer*>(debuginfod_get_user_data(client));
  if (debuginfod_get_url(client) != nullptr && !std::exchange(transfer.has_begun, true))
    Say(absl::StrCat("downloading the symbols of ", BaseName(transfer.module)));
  return !transfer.has_begun && MonotonicNow() > transfer.deadline_ns ? 1 : 0;
}

}  // namespace

void SymbolStore::IndexFolders() {
  namespace fs = std::filesystem;
  for (const std::string& folder : std::exchange(folders_, {})) {
    std::error_code error;
    for (fs::recursive_directory_iterator
             entry(folder, fs::directory_options::skip_permission_denied, error),
         end;
         !error && entry != end; entry.increment(error)) {
      std::error_code ignored;
      const std::unique_ptr<ElfFile> file =
          entry->is_regular_file(ignored) ? OpenElf(entry->path()) : nullptr;
      if (file == nullptr) continue;
      auto& best = paths_[file->build_id()];
      if (WorthOf(*file) > best.first) best = {WorthOf(*file), entry->path()};
    }
  }
}

std::unique_ptr<ElfFile> SymbolStore::FindInFolders(const std::string& build_id) {
  IndexFolders();
  const auto found = paths_.find(build_id);
  return found == paths_.end() ? nullptr : OpenElf(found->second.second);
}

std::unique_ptr<ElfFile> SymbolStore::FindElsewhere(const std::string& build_id,
                                                    const std::string& module) {
  std::unique_ptr<ElfFile> file = OpenElf(absl::StrCat(
      "/usr/lib/debug/.build-id/", build_id.substr(0, 2), "/", build_id.substr(2), ".debug"));
  const char* servers = std::getenv(DEBUGINFOD_URLS_ENV_VAR);
  if (file == nullptr && servers != nullptr && *servers != '\0' && !servers_are_silent_) {
    const std::unique_ptr<debuginfod_client, decltype(&debuginfod_end)> client(debuginfod_begin(),
                                                                               debuginfod_end);
    if (client == nullptr) return nullptr;
    Transfer transfer{module};
    debuginfod_set_user_data(client.get(), &transfer);
    debuginfod_set_progressfn(client.get(), OnTransfer);
    const int result = debuginfod_find_debuginfo(
        client.get(), reinterpret_cast<const unsigned char*>(build_id.c_str()), 0, nullptr);
    servers_are_silent_ =
        result < 0 && (result != -ENOENT || MonotonicNow() > transfer.deadline_ns);
    if (servers_are_silent_)
      Say(absl::StrCat("no symbols came from ", servers,
                       "; check DEBUGINFOD_URLS, or set it to nothing"));
    file = ElfFile::Open(UniqueFd(result));
  }
  return file != nullptr && file->build_id() == build_id ? std::move(file) : nullptr;
}

}  // namespace stepscope
