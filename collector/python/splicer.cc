#include "collector/python/splicer.h"

#include <algorithm>

namespace stepscope {
namespace {

constexpr size_t kMaxJudgedAddresses = 1 << 16;

struct Markers {
  static FramePtr Named(std::string name) {
    return std::make_shared<const Frame>(Frame{MakeMarker(std::move(name))});
  }
  FramePtr gil = Named("[waiting for the GIL]");
  FramePtr collection = Named("[garbage collection]");
  FramePtr freed = Named("[Python code that has gone]");
  FramePtr too_deep = Named("[cut: too many Python frames]");
  FramePtr unreadable = Named("[cut: unreadable Python frame]");
};

const Markers& TheMarkers() {
  static const auto* const markers = new Markers();
  return *markers;
}

}  // namespace

void Splicer::Splice(const Interpreter& interpreter, const NativeStack& stack, PythonStack& python,
                     const Runtime::NativeSink& sink, RawStack* out) {
  const std::vector<NativeFrame>& native = stack.frames;
  spots_.clear();
  for (const NativeFrame& frame : native) {
    const bool inside = frame.region != nullptr && frame.region->module != nullptr &&
                        frame.region->module->id() == interpreter.module_id;
    spots_.push_back(
        {frame.sp, inside, inside && interpreter.InEvaluator(frame.address - frame.region->bias)});
  }
  // The innermost call may be just entering or leaving.
  if (python.frames.empty() && std::ranges::count_if(spots_, &NativeSpot::in_evaluator) > 1) {
    python.end = PythonStack::End::kUnreadable;
  }
  out->doubts.python_incomplete =
      python.end != PythonStack::End::kRoot ||
      std::ranges::count(python.frames, nullptr, &PythonFrame::code) > 0;
  PlacePythonFrames(python, interpreter.version.minor >= 11, spots_, stack.end == StackEnd::kRoot,
                    &places_);

  const bool hide = !show_interpreter_ && !python.frames.empty();
  bool gil_marker_due = python.activity.waiting_for_gil;
  size_t next = 0;
  for (size_t i = 0; i < native.size(); ++i) {
    if (spots_[i].in_interpreter && std::exchange(gil_marker_due, false))
      out->Add(TheMarkers().gil);
    for (; next < places_.size() && places_[next] == i; ++next) AddPython(python, next, out);
    const bool is_root = i + 1 == native.size() && stack.end == StackEnd::kRoot;
    if (hide && spots_[i].in_interpreter && !is_root && IsPlumbing(interpreter, native[i]))
      continue;
    const FramePtr generated = sink.generated_frame(native[i]);
    // With -X perf, each Python frame has a trampoline as well.
    if (hide && generated != nullptr && generated->function->name.starts_with("py::")) continue;
    sink.add(native[i], generated);
  }
  if (next < places_.size()) out->locations.push_back({Location::kCut, 0});
  for (; next < places_.size(); ++next) AddPython(python, next, out);
}

void Splicer::AddPython(const PythonStack& python, size_t index, RawStack* out) const {
  const Markers& markers = TheMarkers();
  const PythonFrame& frame = python.frames[index];
  if (index == 0 && python.activity.collecting_garbage) out->Add(markers.collection);
  out->Add(frame.code == nullptr ? markers.freed : frame.code->FrameAt(frame.unit));
  if (index + 1 == python.frames.size() && python.end != PythonStack::End::kRoot) {
    out->Add(python.end == PythonStack::End::kTooDeep ? markers.too_deep : markers.unreadable);
  }
}

bool Splicer::IsPlumbing(const Interpreter& interpreter, const NativeFrame& frame) {
  if (interpreter.standalone) return true;
  const Module& module = *frame.region->module;
  const uint64_t address = frame.address - frame.region->bias;
  if (is_plumbing_.size() >= kMaxJudgedAddresses) is_plumbing_.clear();
  const auto [entry, added] = is_plumbing_.try_emplace({module.id(), address});
  if (added) {
    const SymbolTable::Symbol* symbol = module.symbols().Covering(address);
    entry->second = symbol == nullptr ? interpreter.InEvaluator(address)
                                      : IsInterpreterFunction(module.symbols().NameOf(*symbol));
  }
  return entry->second;
}

}  // namespace stepscope
