#ifndef STEPSCOPE_RENDER_PHRASES_H_
#define STEPSCOPE_RENDER_PHRASES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "proto/events.pb.h"

namespace stepscope {

// "362 ms".
std::string Time(double ns);
// "75%".
std::string Share(double part, double whole);
// "20th".
std::string Ordinal(uint64_t number);
// "a, b and c".
std::string Listed(const std::vector<std::string>& items);
// "rank 2", "ranks 0, 1 and 3", or the first few and how many more.
std::string Numbered(absl::string_view one, absl::string_view many,
                     const std::vector<int64_t>& numbers);
std::string Capitalized(std::string text);
// "load (train.py:29)".
std::string Where(const v1::Place& place);
// "process 4243", or as seen from `from`, "rank 2 (process 4243)" or "thread 4250 (saver)".
std::string Who(const v1::Thread& thread, const v1::Thread* from);

}  // namespace stepscope

#endif  // STEPSCOPE_RENDER_PHRASES_H_
