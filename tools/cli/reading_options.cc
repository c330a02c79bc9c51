#include "tools/cli/reading_options.h"

#include <filesystem>
#include <utility>

#include "base/text.h"
#include "daemon/config/attach_options.h"
#include "profile/code_traits.h"

namespace stepscope {

void ReadingOptions::AddTo(FlagSet& flags) {
  AddOwnCodeFlag(flags, &own_code_);
  flags.Add("--symbols DIR",
            "name frames from the programs and debug files in this folder; repeatable",
            [this](const std::string& folder) {
              std::error_code ignored;
              symbols_.AddFolder(folder);
              symbols_need_remark_ = true;
              return std::filesystem::is_directory(folder, ignored) ? "" : "a folder that exists";
            });
}

void ReadingOptions::Visit(const v1::Batch& batch, const Visitor& visit) {
  const std::optional<v1::Batch> named = symbols_.Name(batch);
  VisitWithOwnCode(named ? *named : batch, visit);
  if (batch.has_end() && std::exchange(symbols_need_remark_, false) &&
      !symbols_.has_used_a_folder())
    Say("--symbols has no file for a frame that lacks its name or line; give it the unstripped "
        "files of the very build that ran");
}

void ReadingOptions::VisitWithOwnCode(const v1::Batch& batch, const Visitor& visit) {
  if (own_code_.empty()) return visit(batch);
  v1::Batch restated = batch;
  *restated.mutable_run()->mutable_own_code() = own_code_;
  visit(restated);
  const CodeClassifier code(restated);
  for (const v1::Function& function : batch.functions())
    own_code_needs_remark_ &=
        !code.IsStatedOwn(function.file()) && !code.IsStatedOwn(function.module());
  if (batch.has_end() && std::exchange(own_code_needs_remark_, false))
    Say("--own-code matches no recorded file; give the folder as the job saw it");
}

BatchSource ReadingOptions::Apply(BatchSource source) {
  return [this, source = std::move(source)](const Visitor& visit) {
    return source([&](const v1::Batch& batch) { Visit(batch, visit); });
  };
}

}  // namespace stepscope
