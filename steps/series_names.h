#ifndef STEPSCOPE_STEPS_SERIES_NAMES_H_
#define STEPSCOPE_STEPS_SERIES_NAMES_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/step.h"

namespace stepscope {

// The names of a run's series, by number. Those that nobody asked for are added as they turn up.
class SeriesNames {
 public:
  struct Entry {
    std::string name;
    bool named = false;  // By the job's code.
  };

  void Add(Entry entry) { entries_.push_back(std::move(entry)); }
  const std::vector<Entry>& all() const { return entries_; }

  // The series of that name and kind, which may be new. Nothing if another kind has the name, or if
  // a new one would not leave `spare` numbers.
  std::optional<uint32_t> Claim(const std::string& name, bool named, size_t spare = 1) {
    const auto known = std::ranges::find(entries_, name, &Entry::name);
    if (known != entries_.end())
      return known->named == named ? std::optional<uint32_t>(known - entries_.begin())
                                   : std::nullopt;
    if (entries_.size() + spare >= kMaxSeries ||
        (!named && std::ranges::count(entries_, false, &Entry::named) > kMaxDiscovered)) {
      return std::nullopt;
    }
    entries_.push_back({name, named});
    return entries_.size() - 1;
  }

 private:
  static constexpr ptrdiff_t kMaxDiscovered = 12;

  std::vector<Entry> entries_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_SERIES_NAMES_H_
