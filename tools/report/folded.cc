#include "tools/report/folded.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace stepscope {

void WriteFolded(const Profile& profile, bool cpu_only, std::ostream& out) {
  absl::flat_hash_map<uint32_t, Cost> by_path;
  for (const auto& [key, cost] : profile.costs()) by_path[key.path].Add(cost);
  std::map<std::string, Cost> lines;
  for (const auto& [path, cost] : by_path) {
    std::string line;
    for (const v1::Function* function : profile.Functions(path)) {
      std::string name = Printable(function->name());
      std::ranges::replace(name, ';', ':');  // The format has no escapes.
      line.append(line.empty() ? "" : ";").append(name);
    }
    lines[line].Add(cost);
  }
  for (const auto& [line, cost] : lines) {
    if (const int64_t ns = cpu_only ? cost.cpu_ns : cost.wall_ns(); ns > 0)
      out << line << ' ' << ns << '\n';
  }
}

}  // namespace stepscope
