#include "steps/live/native_functions.h"

#include "absl/hash/hash.h"
#include "base/one_off_work.h"
#include "collector/elf/go_table.h"
#include "steps/live/machine_code_shape.h"
#include "steps/native/function_code.h"

namespace stepscope {
namespace {

constexpr size_t kMaxAddresses = 100'000;
constexpr size_t kMaxFunctions = 10'000;
// Decoding an instruction and finding its place in the loops.
constexpr int64_t kNsOfAnInstruction = 600;

}  // namespace

const NativeFunctionPtr& NativeFunctions::At(const ModulePtr& module, uint64_t address,
                                             int64_t time_ns) {
  static const auto* const none = new NativeFunctionPtr();
  if (const auto known = by_address_.find({module->id(), address}); known != by_address_.end())
    return known->second;
  if (by_address_.size() >= kMaxAddresses) by_address_.clear();
  if (by_part_.size() >= kMaxFunctions) by_part_.clear();
  const std::optional<EhFrame::Entry> part = module->eh_frame().Find(address);
  if (!part) return by_address_[{module->id(), address}];
  if (const auto known = by_part_.find({module->id(), part->start}); known != by_part_.end())
    return by_address_[{module->id(), address}] = known->second;
  if (decoding_ns_.IsEmpty(time_ns)) return *none;

  const OneOffWork one_off;
  std::optional<FunctionCode> code = FunctionCode::At(*module, part->start);
  // Go moves its calls between threads.
  NativeFunction function{absl::HashOf(module->id(), part->start), module, part->start,
                          GoTable::IsGo(*module->file())};
  if (code) {
    decoding_ns_.Take(std::ssize(code->instructions) * kNsOfAnInstruction, time_ns);
    function.shape = ShapeOfMachineCode(part->start, std::move(code->instructions));
  }
  const auto shared = std::make_shared<const NativeFunction>(std::move(function));
  by_part_[{module->id(), part->start}] = shared;
  if (code) {
    for (const EhFrame::Entry& cold : code->cold_parts)
      by_part_[{module->id(), cold.start}] = shared;
  }
  return by_address_[{module->id(), address}] = shared;
}

}  // namespace stepscope
