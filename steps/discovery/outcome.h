#ifndef STEPSCOPE_STEPS_DISCOVERY_OUTCOME_H_
#define STEPSCOPE_STEPS_DISCOVERY_OUTCOME_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "model/event.h"

namespace stepscope {

struct CutPass {
  bool is_exact() const { return !begin.sampled && !end.sampled; }

  StepMark begin;
  StepMark end;
};

// For tests: what discovery has output, with its marks paired into passes.
struct Outcome {
  void Add(const Event& event) {
    if (const auto* found = std::get_if<SeriesFound>(&event)) series.push_back(*found);
    if (const auto* notice = std::get_if<Notice>(&event)) notices.push_back(*notice);
    if (const auto* mark = std::get_if<StepMark>(&event)) Add(*mark);
    if (const auto* late = std::get_if<LateMarks>(&event)) {
      for (const StepMark& mark : late->marks) Add(mark);
    }
  }

  void Add(const StepMark& mark) {
    using enum StepMark::Kind;
    const std::pair key(mark.thread.tid, mark.series);
    if (const auto begun = open.extract(key)) {
      if (mark.kind == kArrival || mark.kind == kEnd)
        passes[mark.series].push_back({begun.mapped(), mark});
      if (mark.kind == kUncounted) ++uncounted;
    }
    if (mark.kind == kArrival) open[key] = mark;
  }

  // Of the longest series whose name begins so.
  std::vector<CutPass> PassesOf(const std::string& prefix) const {
    std::vector<CutPass> longest;
    for (const SeriesFound& found : series) {
      const auto cut = passes.find(found.series);
      if (found.name.starts_with(prefix) && cut != passes.end() &&
          cut->second.size() > longest.size()) {
        longest = cut->second;
      }
    }
    return longest;
  }

  std::vector<SeriesFound> series;
  std::vector<Notice> notices;
  std::map<uint32_t, std::vector<CutPass>> passes;
  std::map<std::pair<int32_t, uint32_t>, StepMark> open;
  int uncounted = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_OUTCOME_H_
