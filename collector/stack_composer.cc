#include "collector/stack_composer.h"

namespace stepscope {
namespace {

// The name that a JIT compiler has published for a frame; null for code that is from a file.
FramePtr GeneratedFrame(const TargetProcess& process, PerfMap& perf_map, const NativeFrame& frame,
                        int64_t time_ns) {
  if (frame.region == nullptr || !frame.region->IsGenerated()) return nullptr;
  return perf_map.FrameAt(process, frame.address, time_ns);
}

void AddNative(const NativeFrame& frame, const FramePtr& generated, RawStack* out) {
  if (generated != nullptr) {
    out->Add(generated);
  } else if (frame.region == nullptr) {
    out->locations.push_back({Location::kUnknownCode, 0});
  } else {
    out->Add(frame.region->module, frame.address - frame.region->bias);
  }
}

}  // namespace

void ComposeStack(const TargetProcess& process, PerfMap& perf_map, const StackParts& parts,
                  Runtime& runtime, int64_t time_ns, RawStack* out) {
  out->Clear();
  for (size_t i = 0; i < parts.kernel.size(); ++i) {
    out->locations.push_back({Location::kKernel, parts.kernel[i] - static_cast<uint64_t>(i > 0)});
  }
  if (parts.native == nullptr) return;
  out->end = parts.native->end;
  out->doubts = parts.native->doubts;
  if (parts.managed != nullptr) {
    const Runtime::NativeSink sink{
        [&](const NativeFrame& frame) { return GeneratedFrame(process, perf_map, frame, time_ns); },
        [out](const NativeFrame& frame, const FramePtr& named) { AddNative(frame, named, out); }};
    return runtime.Splice(process.pid, *parts.native, *parts.managed, sink, out);
  }
  const CodeRegion* added = nullptr;  // Of a file.
  for (const NativeFrame& frame : parts.native->frames) {
    if (added != nullptr && frame.region == added) {
      out->locations.push_back({added->module->id(), frame.address - added->bias});
      continue;
    }
    AddNative(frame, GeneratedFrame(process, perf_map, frame, time_ns), out);
    if (frame.region != nullptr && !frame.region->IsGenerated()) added = frame.region;
  }
}

}  // namespace stepscope
