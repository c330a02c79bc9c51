#include "steps/live/machine_code_shape.h"

#include <algorithm>
#include <map>
#include <optional>

namespace stepscope {
namespace {

constexpr size_t kMaxLoops = 256;

using Edges = std::vector<std::vector<uint32_t>>;

std::optional<uint32_t> IndexOf(const std::vector<Instruction>& code, uint64_t address) {
  const auto found = std::ranges::lower_bound(code, address, {}, &Instruction::address);
  if (found == code.end() || found->address != address) return std::nullopt;
  return found - code.begin();
}

// Marks all that can be got to from `pending` without passing what is marked already.
void Spread(const Edges& edges, std::vector<uint32_t> pending, std::vector<bool>& marked) {
  while (!pending.empty()) {
    const uint32_t node = pending.back();
    pending.pop_back();
    if (marked[node]) continue;
    marked[node] = true;
    pending.insert(pending.end(), edges[node].begin(), edges[node].end());
  }
}

// An exception's handler and a switch's case have no jump that leads to them. They are taken to
// follow a jump through a table, if there is one.
Edges Successors(const std::vector<Instruction>& code, uint32_t entry) {
  Edges edges(code.size());
  std::vector<bool> has_way_in(code.size());
  has_way_in[entry] = true;
  std::vector<uint32_t> switches;
  for (uint32_t i = 0; i < code.size(); ++i) {
    const auto link = [&](uint64_t address) {
      if (const std::optional<uint32_t> next = IndexOf(code, address)) edges[i].push_back(*next);
    };
    const bool jumps = code[i].kind == Instruction::Kind::kJump;
    if (jumps) link(code[i].target.value_or(0));
    if (jumps && !code[i].target) switches.push_back(i);
    if (code[i].falls_through) link(code[i].address + code[i].size);
    for (const uint32_t next : edges[i]) has_way_in[next] = true;
  }
  for (uint32_t i = 0; i < code.size() && !switches.empty(); ++i) {
    if (has_way_in[i]) continue;
    const auto after = std::ranges::lower_bound(switches, i);
    edges[after == switches.begin() ? *after : after[-1]].push_back(i);
  }
  return edges;
}

struct Walk {
  std::vector<uint32_t> finish;                    // Counts from 1; zero where it never came.
  std::map<uint32_t, std::vector<uint32_t>> back;  // The sources of the edges back to each head.
};

Walk WalkDepthFirst(const Edges& edges, uint32_t entry) {
  Walk walk{std::vector<uint32_t>(edges.size())};
  std::vector<bool> entered(edges.size());
  std::vector<std::pair<uint32_t, size_t>> way = {{entry, 0}};
  entered[entry] = true;
  for (uint32_t finished = 0; !way.empty();) {
    const auto [node, taken] = way.back();
    if (taken == edges[node].size()) {
      walk.finish[node] = ++finished;
      way.pop_back();
      continue;
    }
    const uint32_t next = edges[node][way.back().second++];
    if (!entered[next]) {
      entered[next] = true;
      way.emplace_back(next, 0);
    } else if (walk.finish[next] == 0) {
      walk.back[next].push_back(node);
    }
  }
  return walk;
}

}  // namespace

CodeShape ShapeOfMachineCode(uint64_t entry, std::vector<Instruction> code) {
  std::ranges::sort(code, {}, &Instruction::address);
  const std::optional<uint32_t> first = IndexOf(code, entry);
  if (!first) return {};
  const Edges successors = Successors(code, *first);
  const Walk walk = WalkDepthFirst(successors, *first);
  Edges predecessors(code.size());
  std::vector<CodeShape::Instruction> instructions;
  for (uint32_t i = 0; i < code.size(); ++i) {
    // A handler comes after all else, as it is mostly the end of a pass.
    instructions.push_back({code[i].address, static_cast<uint32_t>(code.size()) - walk.finish[i]});
    for (const uint32_t next : successors[i]) predecessors[next].push_back(i);
  }
  CodeShape shape(std::move(instructions));
  for (const auto& [head, sources] : walk.back) {
    if (shape.loops().size() == kMaxLoops) break;
    std::vector<bool> members(code.size());
    members[head] = true;
    Spread(predecessors, sources, members);
    // A loop with a second way in would take in the code before it.
    for (uint32_t i = 0; i < code.size(); ++i)
      members[i] = members[i] && walk.finish[i] <= walk.finish[head];
    const Instruction& back_jump = code[sources.back()];
    // A compiler that has moved the test to the bottom makes the jump back a conditional one.
    shape.AddLoop(
        {.head = code[head].address,
         .back_jump = back_jump.address,
         .tests_first = back_jump.kind != Instruction::Kind::kJump || !back_jump.falls_through},
        members);
  }
  return shape;
}

}  // namespace stepscope
