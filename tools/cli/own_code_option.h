#ifndef STEPSCOPE_TOOLS_CLI_OWN_CODE_OPTION_H_
#define STEPSCOPE_TOOLS_CLI_OWN_CODE_OPTION_H_

#include <functional>
#include <string>
#include <utility>

#include "base/command.h"
#include "base/flags.h"
#include "daemon/config/attach_options.h"
#include "profile/code_traits.h"
#include "proto/events.pb.h"

namespace stepscope {

// --own-code for a command that reads recordings. It replaces what they were recorded with.
class OwnCodeOption {
 public:
  void AddTo(FlagSet& flags) { AddOwnCodeFlag(flags, &prefixes_); }

  void Visit(const v1::Batch& batch, const std::function<void(const v1::Batch&)>& visit) const {
    if (prefixes_.empty()) return visit(batch);
    v1::Batch restated = batch;
    *restated.mutable_run()->mutable_own_code() = prefixes_;
    visit(restated);
    const CodeClassifier code(restated);
    for (const v1::Function& function : batch.functions())
      needs_remark_ &= !code.IsStatedOwn(function.file()) && !code.IsStatedOwn(function.module());
    if (batch.has_end() && std::exchange(needs_remark_, false))
      Say("--own-code matches no recorded file; give the folder as the job saw it");
  }

 private:
  mutable bool needs_remark_ = true;
  google::protobuf::RepeatedPtrField<std::string> prefixes_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_OWN_CODE_OPTION_H_
