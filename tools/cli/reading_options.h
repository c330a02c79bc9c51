#ifndef STEPSCOPE_TOOLS_CLI_READING_OPTIONS_H_
#define STEPSCOPE_TOOLS_CLI_READING_OPTIONS_H_

#include <functional>
#include <string>

#include "base/flags.h"
#include "proto/batch.h"
#include "tools/symbols/late_symbols.h"

namespace stepscope {

// --own-code and --symbols, which change a recording's batches as they are read.
class ReadingOptions {
 public:
  using Visitor = std::function<void(const v1::Batch&)>;

  // The flags write into this object.
  void AddTo(FlagSet& flags);

  void Visit(const v1::Batch& batch, const Visitor& visit);
  // This object must outlive the result.
  BatchSource Apply(BatchSource source);

 private:
  void VisitWithOwnCode(const v1::Batch& batch, const Visitor& visit);

  google::protobuf::RepeatedPtrField<std::string> own_code_;
  bool own_code_needs_remark_ = true;
  LateSymbols symbols_;
  bool symbols_need_remark_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_READING_OPTIONS_H_
