#ifndef STEPSCOPE_COLLECTOR_PYTHON_CODE_CACHE_H_
#define STEPSCOPE_COLLECTOR_PYTHON_CODE_CACHE_H_

#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "collector/python/objects.h"
#include "collector/python/python_stack.h"

namespace stepscope {

// The code objects of all of an attachment's processes. Address and fingerprint identify one, so a
// forked child finds what was read from its parent. Used by one thread.
class CodeCache {
 public:
  // Null if the code is no longer there. Ask for a stack's frames from the outermost: up to 3.10 a
  // caller's constants may be all that gives a function its qualified name.
  const PythonCode* Find(Memory& memory, const Interpreter& interpreter, const python_frame& frame);
  const PythonCode& Add(ObjectReader& reader, int minor, const CodeHead& head,
                        const std::string& qualified_name);
  // Empties the cache if it has grown large, which ends the life of what it has returned.
  void Trim();

 private:
  using Key = std::pair<uint64_t, uint32_t>;

  std::string QualifiedName(Memory& memory, const Interpreter& interpreter, const CodeHead& head,
                            uint64_t globals);

  absl::flat_hash_map<Key, PythonCodePtr> codes_;
  absl::flat_hash_map<Key, std::string> qualified_names_;
  absl::flat_hash_map<uint64_t, uint64_t> searched_globals_;  // Their stamps then.
  size_t bytes_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_CODE_CACHE_H_
