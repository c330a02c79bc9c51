#include "tools/symbols/late_symbols.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kMaxLateNameBytes = 1024;
constexpr size_t kMaxLatePathBytes = 512;

// It becomes part of a path and of a URL, and a recording can come from anywhere.
bool IsBuildId(const std::string& text) {
  return text.size() > 2 && text.size() <= 128 && std::ranges::all_of(text, absl::ascii_isxdigit);
}

}  // namespace

LateSymbols::Build* LateSymbols::BuildOf(const v1::Function& function) {
  if (!function.file().empty() || !IsBuildId(function.build_id())) return nullptr;
  const auto [entry, is_new] = builds_.try_emplace(function.build_id());
  Build& build = entry->second;
  std::unique_ptr<ElfFile> file = is_new ? store_.FindInFolders(function.build_id()) : nullptr;
  has_used_a_folder_ |= file != nullptr;
  // Lines alone are not worth a download that nobody has asked for.
  if (file == nullptr && build.module == nullptr && function.unnamed() &&
      !std::exchange(build.is_sought_elsewhere, true))
    file = store_.FindElsewhere(function.build_id(), function.module());
  if (file != nullptr)
    build.module = std::make_unique<Module>(function.module(), std::move(file), TargetRoot());
  // A function must be the same in every batch, whether or not the file had been sought by then.
  return build.module != nullptr && (function.unnamed() || !build.is_sought_elsewhere) ? &build
                                                                                       : nullptr;
}

std::optional<v1::Batch> LateSymbols::Name(const v1::Batch& batch) {
  std::optional<v1::Batch> named;
  for (int index = 0; index < batch.frames_size(); ++index) {
    const v1::Frame& recorded = batch.frames(index);
    const int number = static_cast<int>(recorded.function());
    Build* build = BuildOf(batch.functions(number));
    if (build == nullptr) continue;
    FramePtr& frame = build->frames[recorded.address()];
    if (frame == nullptr) frame = symbolizer_.NativeFramesAt(*build->module, recorded.address())[0];
    if (frame->function->unnamed) continue;
    if (!named) named = batch;
    named->mutable_frames(index)->set_line(frame->line);
    v1::Function& function = *named->mutable_functions(number);
    if (function.unnamed()) function.set_name(ValidUtf8(frame->function->name, kMaxLateNameBytes));
    function.set_unnamed(false);
    function.set_file(ValidUtf8(frame->function->file, kMaxLatePathBytes));
    function.set_line(frame->function->line);
  }
  return named;
}

}  // namespace stepscope
