#include "collector/symbols/kernel_work.h"

#include <optional>
#include <ranges>

#include "base/text.h"

namespace stepscope {
namespace {

// A virtual disk does much of its work while the thread is still handing it the request.
bool HandsOverToDisk(const Function& function) {
  return function.kind == FunctionKind::kKernel &&
         (function.name.starts_with("submit_bio") || function.name == "blk_mq_flush_plug_list");
}

// The innermost of these functions decides, since a fault may have to reclaim before it can go on.
std::optional<Reason> MemoryWorkOf(const Function& function) {
  if (function.kind != FunctionKind::kKernel) return std::nullopt;
  // The compiler adds endings such as ".isra.0".
  const absl::string_view name =
      absl::string_view(function.name).substr(0, function.name.find('.'));
  if (IsOneOf(name, {"try_to_free_pages", "try_to_free_mem_cgroup_pages", "node_reclaim",
                     "mem_cgroup_handle_over_high", "__mem_cgroup_handle_over_high"}))
    return Reason::kReclaim;
  if (IsOneOf(name, {"try_to_compact_pages", "compact_zone"})) return Reason::kCompaction;
  if (IsOneOf(name, {"do_swap_page", "shmem_swapin_folio", "shmem_swapin_page"}))
    return Reason::kSwap;
  if (IsOneOf(name, {"asm_exc_page_fault", "exc_page_fault", "handle_mm_fault"}))
    return Reason::kPageFault;
  return std::nullopt;
}

}  // namespace

void LabelKernelWork(Stack& stack) {
  for (const FramePtr& frame : stack.frames | std::views::reverse) {
    if (frame->function->kind != FunctionKind::kKernel) break;
    stack.awaits_disk |= HandsOverToDisk(*frame->function);
    if (stack.memory_work.value_or(Reason::kPageFault) != Reason::kPageFault) continue;
    if (const std::optional<Reason> work = MemoryWorkOf(*frame->function)) stack.memory_work = work;
  }
}

}  // namespace stepscope
