#ifndef STEPSCOPE_COLLECTOR_PYTHON_VARIABLES_H_
#define STEPSCOPE_COLLECTOR_PYTHON_VARIABLES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "collector/python/objects.h"

namespace stepscope {

inline constexpr size_t kMaxGlobals = 4096;

// A named reference to an object, and the way to it. Each hop adds an offset and follows the
// pointer there, as in counter_path.
struct Variable {
  // The same object, from further out.
  Variable Within(const Variable& owner) const;

  std::string name;
  uint64_t object = 0;
  std::vector<int32_t> hops;
  uint64_t key = 0;  // If not zero, the word before the last pointer for as long as the way holds.
};

// All of these give hops from their argument, and leave out what is unbound.
// The first `most` entries whose keys are strings.
std::vector<Variable> DictEntries(ObjectReader& reader, uint64_t dict, size_t most);
// Of an instance of a class, wherever its version keeps them. Slots are not read.
std::vector<Variable> Attributes(ObjectReader& reader, uint64_t object);
// A frame's locals; for a cell, its contents.
std::vector<Variable> Locals(ObjectReader& reader, const CodeHead& code, uint64_t frame);
std::vector<Variable> Globals(ObjectReader& reader, uint64_t frame);
// The iterator of the `for` loop that has this many others around it in the frame's code. From 3.15
// a list, tuple or string stands in for its iterator, and the next slot has the index.
std::optional<Variable> IteratorAt(ObjectReader& reader, const CodeHead& code, uint64_t frame,
                                   size_t depth);
// Nothing if the word is a reference to an object.
std::optional<int64_t> IndexInSlot(uint64_t slot);

// Zero if there is none.
uint64_t Named(const std::vector<Variable>& variables, absl::string_view name);
// Likewise: a module's global, and an imported module.
uint64_t InModule(ObjectReader& reader, uint64_t module, absl::string_view name);
uint64_t ModuleNamed(ObjectReader& reader, uint64_t runtime, absl::string_view name);
// A namespace's value for a name that code uses. Both strings are interned, so no key is read.
uint64_t UnderInternedName(ObjectReader& reader, uint64_t dict, uint64_t name);
// Takes the words from an int's size or tag on. Nothing beyond 60 bits.
std::optional<int64_t> DecodeInt(int minor, uint64_t size, uint64_t digits);
// Nothing for any other type.
std::optional<int64_t> IntAt(ObjectReader& reader, uint64_t object);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_VARIABLES_H_
