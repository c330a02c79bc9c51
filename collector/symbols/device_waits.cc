#include "collector/symbols/device_waits.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/hash/hash.h"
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

// A function on the way into a wait is seldom sampled there more than once.
constexpr int kSightingsOfAWait = 3;
// Launches pass through many functions, so this many samples in a row do not meet one by chance.
constexpr int kSamplesOfAStay = 8;
// In a long run it is, but then it has a small share of the waits' samples.
constexpr int64_t kWaitsForASighting = 20;
// An asynchronous copy that has been queued returns in microseconds.
constexpr int kSamplesOfABlockingCopy = 3;
constexpr size_t kMaxDriverEntries = 4096;

using Frames = std::span<const FramePtr>;

bool StartsWithAny(absl::string_view text, std::initializer_list<const char*> starts) {
  return std::ranges::any_of(starts, [&](const char* one) { return absl::StartsWith(text, one); });
}

// Wheels rename their copy of a runtime, as in libcudart-f7fdd8d7.so.9.0.
bool IsInDriver(const FramePtr& frame) {
  return StartsWithAny(BaseName(frame->function->module),
                       {"libcuda.so", "libcudart", "libamdhip64", "libhsa-runtime",
                        "libze_intel_gpu", "libOpenCL", "libnvidia-opencl"});
}

bool IsInLibc(const FramePtr& frame) {
  return StartsWithAny(BaseName(frame->function->module), {"libc.so", "libc-2", "libpthread"});
}

bool IsRuntimeCall(const Function& function) {
  return function.name.size() > 4 && function.name.starts_with("cuda") &&
         absl::ascii_isupper(function.name[4]);
}

// The frames from the outermost call of the API on. `driver` is the outermost frame in the driver.
Frames CallIn(Frames frames, size_t driver) {
  size_t start = driver;
  for (size_t i = driver; i-- > 0;) {
    const Function& function = *frames[i]->function;
    if (IsRuntimeCall(function)) {
      start = i;
    } else if (!function.unnamed &&
               !StartsWithAny(function.name, {"__cudart", "libcudart_static", "cudart::"})) {
      break;
    }
  }
  return frames.subspan(start);
}

// A copy to or from ordinary memory waits for the stream, or is made by the CPU, whatever its name.
bool ShowsABlockingCopy(const FramePtr& frame) {
  const std::string& name = frame->function->name;
  return absl::StrContains(name, "DtoH") || absl::StrContains(name, "local_scalar_dense") ||
         (IsInLibc(frame) &&
          (absl::StrContains(name, "memcpy") || absl::StrContains(name, "memmove")));
}

DeviceCall KindOfCall(const Function& function) {
  const Words words = WordsOf(function.name);
  if (HasAny(words, {"memcpy"})) return DeviceCall::kCopy;
  // cudaStreamWaitEvent makes a stream wait, and not the thread.
  const bool waits = HasAny(words, {"synchronize", "finish"}) ||
                     (HasAny(words, {"wait"}) && !HasAny(words, {"stream", "async"}));
  return waits ? DeviceCall::kSynchronize : DeviceCall::kOther;
}

}  // namespace

void LabelDeviceCall(Stack& stack) {
  // A driver can call back into Python, which is then at work.
  const auto python = std::find_if(
      stack.frames.rbegin(), stack.frames.rend(),
      [](const auto& frame) { return frame->function->kind == FunctionKind::kPython; });
  const Frames native(python.base(), stack.frames.end());
  const auto driver = std::ranges::find_if(native, IsInDriver);
  if (driver == native.end()) return;
  if (native.size() == stack.frames.size() && stack.end == StackEnd::kRoot &&
      std::all_of(native.begin(), driver, IsInLibc)) {
    stack.device_call = DeviceCall::kDriversThread;
    return;
  }
  for (const FramePtr& frame : CallIn(native, driver - native.begin())) {
    const Function& function = *frame->function;
    const bool is_in_driver = IsInDriver(frame);
    if (is_in_driver) stack.driver_leaf = function.key;
    if (function.unnamed || !(is_in_driver || IsRuntimeCall(function))) continue;
    const DeviceCall kind = KindOfCall(function);
    if (stack.device_call == DeviceCall::kNone) stack.device_call = kind;
    stack.driver_waits |= kind == DeviceCall::kSynchronize ||
                          (kind == DeviceCall::kCopy && !absl::StrContains(function.name, "Async"));
  }
  stack.driver_waits |=
      stack.device_call == DeviceCall::kCopy && std::ranges::any_of(native, ShowsABlockingCopy);
  for (const FramePtr& frame : Frames(stack.frames.data(), &*driver))
    stack.driver_caller = absl::HashOf(stack.driver_caller, frame->function->key, frame->line);
  if (stack.device_call == DeviceCall::kNone) stack.device_call = DeviceCall::kOther;
  // The driver reads the clock between its looks at the device.
  stack.driver_waits |= std::any_of(driver, native.end(), [](const FramePtr& frame) {
    return absl::EndsWith(frame->function->name, "clock_gettime");
  });
}

bool DeviceWaits::IsWait(const Sample& sample) {
  const Stack& stack = *sample.stack;
  const bool is_on_cpu = sample.state == ThreadState::kRunning;
  if (stack.device_call == DeviceCall::kNone || stack.device_call == DeviceCall::kDriversThread) {
    if (!stays_.empty()) stays_.erase(sample.thread.tid);
    return false;
  }
  if (!is_on_cpu && sample.state != ThreadState::kPreempted) return true;
  if (sightings_in_waits_.size() >= kMaxDriverEntries) sightings_in_waits_.clear();
  if (stays_.size() >= kMaxDriverEntries) stays_.clear();
  int64_t& sightings = sightings_in_waits_[stack.driver_leaf];
  bool is_shown = stack.driver_waits;
  if (is_on_cpu) {
    Stay& stay = stays_[sample.thread.tid];
    stay = {stack.driver_leaf, stay.leaf == stack.driver_leaf ? stay.samples_at_leaf + 1 : 1,
            stack.driver_caller, stay.caller == stack.driver_caller ? stay.samples_in_call + 1 : 1};
    is_shown |=
        stay.samples_at_leaf >= kSamplesOfAStay ||
        (stack.device_call == DeviceCall::kCopy && stay.samples_in_call >= kSamplesOfABlockingCopy);
    sightings += is_shown ? 1 : 0;
    sighting_count_ += is_shown ? 1 : 0;
  }
  return is_shown || stack.spins || sample.yields ||
         (sightings >= kSightingsOfAWait && sightings * kWaitsForASighting >= sighting_count_);
}

}  // namespace stepscope
