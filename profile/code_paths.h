#ifndef STEPSCOPE_PROFILE_CODE_PATHS_H_
#define STEPSCOPE_PROFILE_CODE_PATHS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "profile/code_traits.h"
#include "profile/numbered_table.h"
#include "profile/stack_view.h"
#include "proto/events.pb.h"

namespace stepscope {

// Neither is ever used again for something else. Zero is the unknown function, and the empty path.
using FunctionId = uint32_t;
using PathId = uint32_t;

struct CodeSite {
  FunctionId function = 0;
  uint32_t line = 0;
};

// Outermost first.
using SharedStack = std::shared_ptr<const std::vector<v1::Place>>;

// Gives the stacks of all batches lasting numbers. A path is a stack without the frames that tell
// a reader little: it keeps Python's, the job's own, and the innermost of a native package.
//
// When there are too many, those that have taken least time are forgotten, and then read as empty.
class CodePaths {
 public:
  struct Function : CodeTraits {
    v1::Place place;  // Its line is that of the declaration.
    // A child of multiprocessing has its parent's frames above this.
    bool starts_process = false;
  };

  // Two runs of one job can be in different folders, as two checkouts are.
  enum class Matching : uint8_t { kByPath, kByFileName };

  // Reads the stacks of one valid batch.
  class Reader {
   public:
    Reader(const v1::Batch& batch, CodePaths* paths);
    PathId PathOf(uint32_t stack);
    const CodePaths& paths() const { return *paths_; }
    // With native and kernel frames.
    SharedStack InnermostFrames(uint32_t stack, size_t count);

   private:
    // One of the batch's functions. `traits` is null until it has been read.
    struct Known {
      FunctionId id = 0;
      const Function* traits = nullptr;
    };

    const Known& FunctionOf(const v1::Frame& frame);

    const StackView view_;
    const CodeClassifier classifier_;
    CodePaths* paths_;
    std::vector<Known> functions_;
    absl::flat_hash_map<uint32_t, PathId> known_;
    std::vector<CodeSite> kept_;
    absl::flat_hash_map<uint32_t, SharedStack> frames_;
  };

  explicit CodePaths(Matching matching = Matching::kByPath) : matching_(matching) {}

  // Outermost first.
  std::vector<CodeSite> Sites(PathId path) const;
  // The innermost `count` in the job's own Python code, or else its native code, or else any.
  std::vector<CodeSite> InnermostOwn(PathId path, size_t count) const;
  bool HasOwnCode(PathId path) const;
  const Function& Leaf(PathId path) const;
  const Function& function(FunctionId id) const;
  v1::Place PlaceOf(const CodeSite& site) const;

 private:
  struct Node {
    PathId parent = 0;
    PathId first_child = 0;  // Most nodes have no other. It may have been forgotten.
    CodeSite site;
    double ns = 0;  // Without callees.
  };

  FunctionId Intern(const v1::Function& function, const CodeClassifier& classifier);
  PathId Child(PathId parent, const CodeSite& site);
  void ForgetLightPaths();

  const Matching matching_;
  NumberedTable<std::unique_ptr<const Function>> functions_;
  absl::flat_hash_map<std::string, FunctionId> function_ids_;
  NumberedTable<Node> nodes_;
  // The roots, and all children but the first.
  absl::flat_hash_map<std::tuple<PathId, FunctionId, uint32_t>, PathId> children_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_CODE_PATHS_H_
