#include "collector/symbols/waiting_code.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/file.h"

namespace stepscope {
namespace {

using Words = std::vector<std::string>;

// "ns::cuStreamSynchronize(int)" has ns, cu, stream and synchronize.
Words WordsOf(absl::string_view name) {
  Words words;
  char previous = ' ';
  for (const char letter : name.substr(0, name.find_first_of("(<", 1))) {
    if (absl::ascii_isalpha(letter)) {
      if (!absl::ascii_isalpha(previous) ||
          (absl::ascii_isupper(letter) && absl::ascii_islower(previous))) {
        words.emplace_back();
      }
      words.back() += absl::ascii_tolower(letter);
    }
    previous = letter;
  }
  return words;
}

bool HasAny(const Words& words, std::initializer_list<const char*> wanted) {
  return std::ranges::find_first_of(words, wanted) != words.end();
}

bool IsDriver(absl::string_view module) {
  const absl::string_view name = BaseName(module);
  return std::ranges::any_of(
      std::initializer_list<const char*>{"libcuda.so", "libcudart.so", "libamdhip64",
                                         "libhsa-runtime", "libze_intel_gpu", "libOpenCL",
                                         "libnvidia-opencl"},
      [&](const char* start) { return absl::StartsWith(name, start); });
}

bool AwaitsDevice(const Function& function) {
  if (function.unnamed || !IsDriver(function.module)) return false;
  const Words words = WordsOf(function.name);
  // A copy to the host first waits for all the work before it.
  return HasAny(words, {"wait", "synchronize", "sync", "finish"}) ||
         (HasAny(words, {"memcpy"}) && !HasAny(words, {"async"}));
}

// A virtual disk does much of its work while the thread is still handing it the request.
bool HandsOverToDisk(const Function& function) {
  return function.kind == FunctionKind::kKernel &&
         (function.name.starts_with("submit_bio") || function.name == "blk_mq_flush_plug_list");
}

}  // namespace

void LabelWaits(Stack& stack) {
  for (const FramePtr& frame : stack.frames | std::views::reverse) {
    // A driver can call back into Python, which is then at work.
    if (frame->function->kind == FunctionKind::kPython) break;
    stack.awaits_disk |= HandsOverToDisk(*frame->function);
    stack.awaits_device |= AwaitsDevice(*frame->function);
  }
}

}  // namespace stepscope
