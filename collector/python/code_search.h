#ifndef STEPSCOPE_COLLECTOR_PYTHON_CODE_SEARCH_H_
#define STEPSCOPE_COLLECTOR_PYTHON_CODE_SEARCH_H_

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "collector/python/objects.h"

namespace stepscope {

// Finds the code objects that a namespace or a code object leads to: through functions, classes,
// decorators and nested definitions, but never through data. It can be run a little at a time.
class CodeSearch {
 public:
  // Up to 3.10 a code object lacks its qualified name, which comes from the way to it.
  using Visitor = std::function<void(const CodeHead& head, const std::string& qualified_name)>;

  void AddNamespace(uint64_t dict) { pending_.push_back({.address = dict, .is_namespace = true}); }
  void AddCode(uint64_t code, std::string qualified_name) {
    pending_.push_back({.address = code, .name = std::move(qualified_name)});
  }

  // Looks at up to `max_objects`, the latest added first.
  void Run(ObjectReader& reader, size_t max_objects, const Visitor& visit);
  bool done() const { return pending_.empty(); }

 private:
  struct Pending {
    uint64_t address = 0;
    bool is_namespace = false;
    std::string name;   // For code: its function's __qualname__, which a decorator may have set.
    std::string scope;  // For a constant: what comes before the name, if it is code.
  };

  void VisitCode(ObjectReader& reader, const Pending& code, const Visitor& visit);
  void VisitFunction(ObjectReader& reader, uint64_t function);

  std::vector<Pending> pending_;
  absl::flat_hash_set<std::pair<uint64_t, bool>> visited_;  // By address, and whether in a scope.
};

// Tells a search of the imported modules, and of those that come or grow later.
class ModuleWatcher {
 public:
  // Whether sys.modules has changed since the last AddChanged. Takes a few reads.
  bool HasImported(ObjectReader& reader, uint64_t runtime) const;
  // Takes a few reads for each module.
  void AddChanged(ObjectReader& reader, uint64_t runtime, CodeSearch* search);

 private:
  uint64_t modules_stamp_ = 0;
  absl::flat_hash_map<uint64_t, uint64_t> stamps_;  // By the module's dict.
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_CODE_SEARCH_H_
