#ifndef STEPSCOPE_PROFILE_NUMBERED_TABLE_H_
#define STEPSCOPE_PROFILE_NUMBERED_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace stepscope {

// Numbers its entries from 1, and never uses a number twice. Entries lie in the order of their
// numbers, so that a lookup needs no hash. Only those that have outlasted a KeepIf take one.
template <typename Entry>
class NumberedTable {
 public:
  uint32_t Add(Entry entry) {
    recent_.push_back(std::move(entry));
    return first_recent_ + static_cast<uint32_t>(recent_.size()) - 1;
  }

  // Null if there is none. Valid until the next change.
  const Entry* Find(uint32_t number) const {
    if (number - first_recent_ < recent_.size()) return &recent_[number - first_recent_];
    const auto found = kept_.find(number);
    return found == kept_.end() ? nullptr : &found->second;
  }
  Entry* Find(uint32_t number) { return const_cast<Entry*>(std::as_const(*this).Find(number)); }

  size_t size() const { return kept_.size() + recent_.size(); }

  // These two call their argument with a number and its entry, in no fixed order.
  void ForEach(const auto& visit) const {
    for (const auto& [number, entry] : kept_) visit(number, entry);
    for (uint32_t i = 0; i < recent_.size(); ++i) visit(first_recent_ + i, recent_[i]);
  }
  void KeepIf(const auto& keeps) {
    absl::erase_if(kept_, [&](const auto& one) { return !keeps(one.first, one.second); });
    for (Entry& entry : std::exchange(recent_, {})) {
      if (keeps(first_recent_, entry)) kept_.emplace(first_recent_, std::move(entry));
      ++first_recent_;
    }
  }

 private:
  absl::flat_hash_map<uint32_t, Entry> kept_;
  std::vector<Entry> recent_;
  uint32_t first_recent_ = 1;
};

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_NUMBERED_TABLE_H_
