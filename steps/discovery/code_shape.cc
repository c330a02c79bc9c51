#include "steps/discovery/code_shape.h"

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

bool CodeLoop::Contains(uint64_t position) const {
  const auto range =
      std::ranges::upper_bound(ranges, position, {}, &std::pair<uint64_t, uint64_t>::second);
  return range != ranges.end() && position >= range->first;
}

CodeShape CodeShape::OfMachineCode(uint64_t entry, std::vector<Instruction> code) {
  std::ranges::sort(code, {}, &Instruction::address);
  CodeShape shape;
  const std::optional<uint32_t> first = IndexOf(code, entry);
  if (!first) return shape;
  const Edges successors = Successors(code, *first);
  const Walk walk = WalkDepthFirst(successors, *first);
  Edges predecessors(code.size());
  for (uint32_t i = 0; i < code.size(); ++i) {
    // A handler comes after all else, as it is mostly the end of a pass.
    shape.spots_.push_back({code[i].address, static_cast<uint32_t>(code.size()) - walk.finish[i]});
    for (const uint32_t next : successors[i]) predecessors[next].push_back(i);
  }
  for (const auto& [head, sources] : walk.back) {
    if (shape.loops_.size() == kMaxLoops) break;
    std::vector<bool> members(code.size());
    members[head] = true;
    Spread(predecessors, sources, members);
    // A loop with a second way in would take in the code before it.
    for (uint32_t i = 0; i < code.size(); ++i)
      members[i] = members[i] && walk.finish[i] <= walk.finish[head];
    shape.AddLoop(code[head].address, code[sources.back()].address, members);
  }
  shape.SortLoops();
  return shape;
}

CodeShape CodeShape::OfBytecode(const Bytecode& bytecode, const LineTable& lines) {
  CodeShape shape;
  for (const auto& [unit, stands_for] : bytecode.UnitsInSourceOrder(lines))
    shape.spots_.push_back({static_cast<uint64_t>(unit), static_cast<uint32_t>(stands_for)});
  for (const Bytecode::Loop& loop : bytecode.Loops()) {
    if (shape.loops_.size() == kMaxLoops) break;
    std::vector<bool> members;
    members.reserve(shape.spots_.size());
    for (const Spot& spot : shape.spots_) {
      members.push_back(std::cmp_greater_equal(spot.order, loop.start) &&
                        std::cmp_less_equal(spot.order, loop.back_jump));
    }
    shape.AddLoop(loop.head, loop.back_jump, members);
  }
  shape.SortLoops();
  return shape;
}

void CodeShape::AddLoop(uint64_t head, uint64_t back_jump, const std::vector<bool>& members) {
  constexpr uint64_t kLongestInstruction = 32;
  CodeLoop& loop = loops_.emplace_back(CodeLoop{head, back_jump});
  for (size_t i = 0; i < spots_.size(); ++i) {
    if (!members[i]) continue;
    ++loop.size;
    const uint64_t start = spots_[i].position;
    const uint64_t end = std::min(start + kLongestInstruction,
                                  i + 1 < spots_.size() ? spots_[i + 1].position : UINT64_MAX);
    if (loop.ranges.empty() || loop.ranges.back().second != start)
      loop.ranges.emplace_back(start, end);
    loop.ranges.back().second = end;
  }
}

void CodeShape::SortLoops() { std::ranges::stable_sort(loops_, std::greater(), &CodeLoop::size); }

uint32_t CodeShape::OrderOf(uint64_t position) const {
  const auto after = std::ranges::upper_bound(spots_, position, {}, &Spot::position);
  return after == spots_.begin() ? 0 : after[-1].order;
}

}  // namespace stepscope
