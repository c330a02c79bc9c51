#include "collector/elf/module.h"

#include <atomic>

#include "collector/elf/debug_file.h"

namespace stepscope {
namespace {

uint64_t NextModuleId() {
  static std::atomic<uint64_t> next = Module::kFirstId;  // Orders nothing else.
  return next++;
}

}  // namespace

Module::Module(std::string path, std::unique_ptr<ElfFile> file, UniqueFd root)
    : id_(NextModuleId()),
      path_(std::move(path)),
      file_(std::move(file)),
      root_(std::move(root)),
      eh_frame_(file_.get()) {}

const ElfFile* Module::debug_file() const {
  std::call_once(debug_file_once_, [this] {
    if (file_->FindSection(".symtab") == nullptr || file_->FindSection(".debug_info") == nullptr) {
      debug_file_ = FindDebugFile(*file_, path_, root_.get());
    }
    root_.Reset();
  });
  return debug_file_.get();
}

const ElfFile& Module::file_with_dwarf() const {
  const bool own = file_->FindSection(".debug_info") != nullptr || debug_file() == nullptr;
  return own ? *file_ : *debug_file();
}

const SymbolTable& Module::symbols() const {
  std::call_once(symbols_once_,
                 [this] { symbols_ = std::make_unique<SymbolTable>(file_.get(), debug_file()); });
  return *symbols_;
}

DebugInfo* Module::debug_info() const {
  std::call_once(debug_info_once_, [this] { debug_info_ = DebugInfo::Open(file_with_dwarf()); });
  return debug_info_.get();
}

bool Module::debug_info_too_large() const {
  return debug_info() == nullptr && DebugInfo::BytesIn(file_with_dwarf()) > DebugInfo::kMaxBytes;
}

}  // namespace stepscope
