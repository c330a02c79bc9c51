#include "collector/elf/module.h"

#include <atomic>

#include "base/one_off_work.h"
#include "collector/elf/debug_file.h"

namespace stepscope {
namespace {

uint64_t NextModuleId() {
  static std::atomic<uint64_t> next = Module::kFirstId;  // Orders nothing else.
  return next++;
}

}  // namespace

Module::Module(std::string path, std::unique_ptr<ElfFile> file, TargetRoot root)
    : id_(NextModuleId()),
      path_(std::move(path)),
      file_(std::move(file)),
      root_(std::move(root)),
      eh_frame_(file_.get()) {}

const ElfFile* Module::debug_file() const {
  std::call_once(debug_file_once_, [this] {
    const OneOffWork one_off;
    if (file_->FindSection(".symtab") == nullptr || file_->FindSection(".debug_info") == nullptr) {
      debug_file_ = FindDebugFile(*file_, path_, root_);
    }
    const bool own = file_->FindSection(".debug_info") != nullptr || debug_file_ == nullptr;
    shared_debug_file_ = FindSharedDebugFile(own ? *file_ : *debug_file_, path_, root_);
    // Only split units are looked for later, and they need this section.
    if ((own ? file_ : debug_file_)->FindSection(".debug_addr") == nullptr) root_ = {};
  });
  return debug_file_.get();
}

const ElfFile& Module::file_with_dwarf() const {
  const bool own = debug_file() == nullptr || file_->FindSection(".debug_info") != nullptr;
  return own ? *file_ : *debug_file();
}

bool Module::HasForeignDebugFile() const {
  const auto owner_of = [](const ElfFile* file) {
    struct stat status{};
    return file != nullptr && fstat(file->fd(), &status) == 0 ? status.st_uid : 0;
  };
  const auto is_foreign = [&](const ElfFile* other) {
    return owner_of(other) != 0 && owner_of(other) != owner_of(file());
  };
  return is_foreign(debug_file()) || is_foreign(shared_debug_file_.get());
}

const SymbolTable& Module::symbols() const {
  std::call_once(symbols_once_, [this] {
    const OneOffWork one_off;
    symbols_ = std::make_unique<SymbolTable>(file_.get(), debug_file());
  });
  return *symbols_;
}

DebugInfo* Module::debug_info() const {
  std::call_once(debug_info_once_, [this] {
    const OneOffWork one_off;
    const ElfFile& file = file_with_dwarf();
    if (debug_bytes() <= DebugInfo::kMaxBytes)
      debug_info_ = DebugInfo::Open(file, shared_debug_file_.get(), SplitDwarf(path_, root_));
  });
  return debug_info_.get();
}

std::optional<GoTable::Place> Module::GoPlaceAt(uint64_t address) const {
  std::call_once(go_table_once_, [this] {
    const OneOffWork one_off;
    go_table_ = GoTable::Open(*file_);
  });
  return go_table_ == nullptr ? std::nullopt : go_table_->PlaceAt(address);
}

uint64_t Module::debug_bytes() const {
  const uint64_t own = DebugInfo::BytesIn(file_with_dwarf());
  return own + (shared_debug_file_ == nullptr ? 0 : DebugInfo::BytesIn(*shared_debug_file_));
}

}  // namespace stepscope
