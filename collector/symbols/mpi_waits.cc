#include "collector/symbols/mpi_waits.h"

#include <algorithm>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/file.h"

namespace stepscope {
namespace {

// How the names of the calls that wait begin, after "MPI_". A job waits by repeating a test.
constexpr absl::string_view kWaitingMpiCalls[] = {
    "Wait",      "Test",     "Barrier", "Recv",   "Mrecv",     "Probe",     "Mprobe",   "Iprobe",
    "Improbe",   "Send",     "Ssend",   "Bcast",  "Reduce",    "Allreduce", "Gather",   "Scatter",
    "Allgather", "Alltoall", "Scan",    "Exscan", "Neighbor_", "Win_fence", "Win_wait", "Finalize"};

// In the names of libc, the kernel, Open MPI and MPICH.
constexpr absl::string_view kWorkOnMessages[] = {
    "memcpy",   "memmove",           "process_vm_",    "ompi_op_",     "opal_convertor_",
    "MPIR_SUM", "MPIR_Reduce_local", "MPIR_Localcopy", "MPIR_Typerep_"};

bool IsWaitingMpiCall(const FramePtr& frame) {
  absl::string_view name = absl::StripPrefix(frame->function->name, "P");
  return absl::ConsumePrefix(&name, "MPI_") &&
         absl::StartsWith(BaseName(frame->function->module), "libmpi") && name != "Reduce_local" &&
         !absl::EndsWith(name, "_init") &&
         std::ranges::any_of(kWaitingMpiCalls,
                             [=](absl::string_view call) { return absl::StartsWith(name, call); });
}

}  // namespace

bool PollsInMpi(const Stack& stack) {
  const auto call = std::ranges::find_if(stack.frames, IsWaitingMpiCall);
  if (call == stack.frames.end()) return false;
  const std::string& library = (*call)->function->module;
  const std::string& caller = call == stack.frames.begin() ? library : call[-1]->function->module;
  return std::none_of(call, stack.frames.end(), [&](const FramePtr& frame) {
    const Function& function = *frame->function;
    return function.kind == FunctionKind::kPython ||
           (function.module == caller && caller != library) ||
           std::ranges::any_of(kWorkOnMessages, [&](absl::string_view work) {
             return absl::StrContains(function.name, work);
           });
  });
}

}  // namespace stepscope
