#include <bit>
#include <sstream>

#include "collector/elf/demangle.h"
#include "collector/perf/sideband.h"
#include "collector/process/perf_map.h"
#include "collector/symbols/kernel_symbols.h"
#include "collector/threads/thread_event.h"
#include "steps/named/mark.h"
#include "tests/support/fuzzing.h"

namespace stepscope {
namespace {

void ParseRecord(std::span<const uint8_t> record) {
  ParseSidebandRecord(record);
  const std::optional<ThreadEvent> event = ParseThreadEvent(record);
  if (!event || event->stack.empty()) return;
  const auto* head = reinterpret_cast<const stack_record*>(event->stack.data());
  Require(event->stack.size() >= sizeof *head + head->stack_bytes);
}

// Perf's records, and the marks, maps and names that a target writes.
void Fuzz(std::span<const uint8_t> bytes) {
  ParseRecord(bytes);
  const std::span<const uint8_t> ring = bytes.first(std::bit_floor(bytes.size()));
  if (ring.size() >= 64) {
    const uint64_t tail = uint64_t{ring.back()} * 8;
    ReadPerfRing(ring, tail, tail + ring.size(), ParseRecord);
  }
  if (const std::optional<Mark> mark = Mark::Parse(bytes)) {
    StepLabels labels = mark->labels;
    MergeLabels(mark->labels, &labels);
    Require(labels.attributes.size() <= StepLabels::kMaxAttributes);
  }
  const absl::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  PerfMap map;
  map.AddLines(text);
  map.Find(bytes.size());
  KernelSymbols(std::istringstream(std::string(text))).NameAt(bytes.size());
  PlainName(Demangle(text));
}

}  // namespace
}  // namespace stepscope

STEPSCOPE_FUZZ_WITH(stepscope::Fuzz)
