#include "collector/arch/instructions.h"

#include <capstone/capstone.h>

#include <algorithm>
#include <cstring>
#include <ranges>
#include <string_view>

#include "collector/arch/registers.h"

namespace stepscope {
namespace {

// Bytes that a ModRM operand takes, with its SIB byte and displacement; 0 if `code` is too short.
size_t OperandLength(std::span<const uint8_t> code) {
  if (code.empty()) return 0;
  const int mode = code[0] >> 6;
  const int base = code[0] & 7;
  if (mode == 3) return 1;
  if (base == 4 && code.size() < 2) return 0;
  const size_t head = base == 4 ? 2 : 1;
  if (mode == 1) return head + 1;
  return mode == 2 || (base == 4 ? code[1] & 7 : base) == 5 ? head + 4 : head;
}

// Length of the VEX or EVEX instruction that starts `code`; 0 if there is none. Capstone 4 lacks
// many of them (AVX-512, AMX), but their encoding is regular and none changes the flow of control.
size_t VectorInstructionLength(std::span<const uint8_t> code) {
  if (code.size() < 3) return 0;
  size_t prefix = 2;
  int map = 1;
  if (code[0] == 0xc4 || code[0] == 0x62) {
    prefix = code[0] == 0xc4 ? 3 : 4;
    map = code[1] & (code[0] == 0xc4 ? 0x1f : 0x07);
  } else if (code[0] != 0xc5) {
    return 0;
  }
  if (code.size() <= prefix || map == 0 || map == 4 || map > 6) return 0;
  const uint8_t opcode = code[prefix];
  if (map == 1 && opcode == 0x77) return prefix + 1;  // vzeroupper has no operand.
  const size_t operand = OperandLength(code.subspan(prefix + 1));
  const bool immediate =
      map == 3 || (map == 1 && ((opcode >= 0x70 && opcode <= 0x73) || opcode == 0xc2 ||
                                (opcode >= 0xc4 && opcode <= 0xc6)));
  const size_t length = prefix + 1 + operand + static_cast<size_t>(immediate);
  return operand != 0 && length <= code.size() ? length : 0;
}

class Decoder {
 public:
  Decoder() {
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &handle_) != CS_ERR_OK) return;
    cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
    decoded_ = cs_malloc(handle_);
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() {
    if (decoded_ != nullptr) cs_free(decoded_, 1);
    cs_close(&handle_);
  }

  std::optional<Instruction> Decode(std::span<const uint8_t> code, uint64_t address) {
    Instruction instruction{.address = address};
    if (const size_t length = VectorInstructionLength(code); length != 0) {
      instruction.size = length;
      return instruction;
    }
    const uint8_t* bytes = code.data();
    size_t size = code.size();
    if (decoded_ == nullptr || !cs_disasm_iter(handle_, &bytes, &size, &address, decoded_)) {
      return std::nullopt;
    }
    instruction.size = decoded_->size;
    instruction.falls_through =
        decoded_->id != X86_INS_RET && decoded_->id != X86_INS_JMP && decoded_->id != X86_INS_UD2;
    if (decoded_->id == X86_INS_RET) {
      instruction.kind = Instruction::Kind::kReturn;
    } else if (In(CS_GRP_CALL)) {
      instruction.kind = Instruction::Kind::kCall;
    } else if (In(CS_GRP_JUMP) || In(CS_GRP_BRANCH_RELATIVE)) {
      instruction.kind = Instruction::Kind::kJump;
    }
    instruction.is_padding = decoded_->id == X86_INS_NOP || decoded_->id == X86_INS_INT3;
    instruction.stack = EffectOnStack();
    const cs_x86& detail = decoded_->detail->x86;
    if (instruction.kind >= Instruction::Kind::kCall && detail.op_count == 1 &&
        detail.operands[0].type == X86_OP_IMM) {
      instruction.target = detail.operands[0].imm;
    } else if (instruction.kind >= Instruction::Kind::kCall && detail.op_count == 1 &&
               detail.operands[0].type == X86_OP_MEM &&
               detail.operands[0].mem.base == X86_REG_RIP) {
      instruction.slot = address + detail.operands[0].mem.disp;  // Capstone has moved past it.
    }
    return instruction;
  }

  // These three are about the instruction that Capstone decoded last.
  bool IsPause() const { return decoded_->id == X86_INS_PAUSE; }

  bool Loads() const {
    const cs_x86& detail = decoded_->detail->x86;
    return decoded_->id != X86_INS_NOP &&
           std::any_of(detail.operands, detail.operands + detail.op_count,
                       [](const cs_x86_op& operand) { return operand.type == X86_OP_MEM; });
  }

  // Whether running it again, with the same memory, would do the same.
  bool OnlyLooks() const {
    const cs_x86& detail = decoded_->detail->x86;
    const cs_x86_op* operands = detail.operands;
    switch (decoded_->id) {
      case X86_INS_CMP:
      case X86_INS_TEST:
      case X86_INS_NOP:
        return true;
      case X86_INS_MOV:
      case X86_INS_MOVZX:
      case X86_INS_MOVSX:
      case X86_INS_MOVSXD:
        // A load into a whole register from itself walks a list.
        return operands[0].type == X86_OP_REG && operands[1].type == X86_OP_MEM &&
               operands[1].mem.index == X86_REG_INVALID && operands[0].reg != operands[1].mem.base;
      default:
        return In(CS_GRP_JUMP);
    }
  }

 private:
  bool In(unsigned group) const { return cs_insn_group(handle_, decoded_, group); }

  StackEffect EffectOnStack() const {
    using Kind = StackEffect::Kind;
    constexpr x86_reg kKept[] = {X86_REG_RBX, X86_REG_RBP, X86_REG_R12,
                                 X86_REG_R13, X86_REG_R14, X86_REG_R15};
    const cs_x86& detail = decoded_->detail->x86;
    const auto register_of = [&](int i) {
      return i < detail.op_count && detail.operands[i].type == X86_OP_REG ? detail.operands[i].reg
                                                                          : X86_REG_INVALID;
    };
    const x86_reg* kept = std::ranges::find(kKept, register_of(0));
    const auto number =
        static_cast<int8_t>(kept == std::end(kKept) ? -1 : kCalleeSaved[kept - kKept]);
    const unsigned id = decoded_->id;
    if (id == X86_INS_PUSH || id == X86_INS_PUSHFQ) return {Kind::kPush, number, 8};
    if (id == X86_INS_POP || id == X86_INS_POPFQ) return {Kind::kPop, number, -8};
    if (id == X86_INS_LEAVE) return {Kind::kLeave};
    if (id == X86_INS_MOV && register_of(0) == X86_REG_RBP && register_of(1) == X86_REG_RSP)
      return {Kind::kSetFramePointer};
    if (register_of(0) != X86_REG_RSP || id == X86_INS_CMP) return {};
    if ((id != X86_INS_SUB && id != X86_INS_ADD) || detail.operands[1].type != X86_OP_IMM)
      return {Kind::kUnknown};
    const int64_t bytes = static_cast<int32_t>(detail.operands[1].imm);
    return {.growth = static_cast<int32_t>(id == X86_INS_SUB ? bytes : -bytes)};
  }

  csh handle_ = 0;
  cs_insn* decoded_ = nullptr;
};

}  // namespace

bool IsInSpinLoop(std::span<const uint8_t> code, size_t at) {
  thread_local Decoder decoder;
  const auto decode = [&](size_t offset) {
    return offset < code.size() && VectorInstructionLength(code.subspan(offset)) == 0
               ? decoder.Decode(code.subspan(offset), offset)
               : std::nullopt;
  };
  std::optional<Instruction> back = decode(at);
  while (back && !(back->kind == Instruction::Kind::kJump && back->target.value_or(at + 1) <= at))
    back = back->falls_through ? decode(back->address + back->size) : std::nullopt;
  // A timer's interrupt nearly always lands just after the pause, whatever the loop's shape.
  if (!back) return at >= 2 && at <= code.size() && code[at - 2] == 0xf3 && code[at - 1] == 0x90;

  bool loads = false;
  bool only_looks = true;
  for (std::optional<Instruction> next = decode(back->target.value_or(at)); next;
       next = decode(next->address + next->size)) {
    if (decoder.IsPause()) return true;
    loads |= decoder.Loads();
    only_looks &= decoder.OnlyLooks();
    if (next->address >= back->address) return loads && only_looks;
  }
  return false;
}

std::optional<std::vector<Instruction>> DecodeAll(std::span<const uint8_t> code, uint64_t address) {
  Decoder decoder;
  std::vector<Instruction> instructions;
  for (size_t done = 0; done < code.size(); done += instructions.back().size) {
    const std::optional<Instruction> next = decoder.Decode(code.subspan(done), address + done);
    if (!next) return std::nullopt;
    instructions.push_back(*next);
  }
  for (const Instruction& instruction : instructions) {
    if (instruction.target && *instruction.target - address < code.size() &&
        !std::ranges::binary_search(instructions, *instruction.target, {}, &Instruction::address)) {
      return std::nullopt;
    }
  }
  return instructions;
}

std::vector<uint64_t> FindPossibleCalls(std::span<const uint8_t> code, uint64_t address,
                                        uint64_t target) {
  std::vector<uint64_t> calls;
  for (size_t i = 0; i + 5 <= code.size(); ++i) {
    int32_t distance = 0;
    std::memcpy(&distance, &code[i + 1], sizeof distance);
    if (address + i + 5 + distance == target && code[i] == 0xe8) calls.push_back(address + i);
  }
  return calls;
}

std::optional<size_t> FirstProbeable(std::span<const uint8_t> code) {
  const auto among = [](std::string_view bytes, uint8_t byte) {
    return bytes.find(static_cast<char>(byte)) != std::string_view::npos;
  };
  constexpr std::string_view kPrefixes = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";
  constexpr std::string_view kRefusedPrefixes = "\x26\x2e\x36\x3e\xf0";
  // Traps, port access, interrupt flags and segment loads.
  constexpr std::string_view kRefusedOpcodes =
      "\x6c\x6d\x6e\x6f\x8e\xcc\xcd\xcf\xe4\xe5\xe6\xe7\xec\xed\xee\xef\xf1\xf4\xfa\xfb";
  Decoder decoder;
  for (size_t at = 0; at < std::min(code.size(), kFurthestProbe);) {
    const std::span<const uint8_t> rest = code.subspan(at);
    const auto opcode =
        std::ranges::find_if_not(rest, [&](uint8_t byte) { return among(kPrefixes, byte); });
    if (opcode == rest.end() || among(kRefusedOpcodes, *opcode)) return std::nullopt;
    // Linux 6.18 turns a probe on this NOP into a call of a page that a forked child lacks.
    constexpr uint8_t kFiveByteNop[] = {0x0f, 0x1f, 0x44};
    const bool refused = std::ranges::equal(rest | std::views::take(3), kFiveByteNop) ||
                         VectorInstructionLength(rest) != 0 ||
                         std::any_of(rest.begin(), opcode,
                                     [&](uint8_t byte) { return among(kRefusedPrefixes, byte); });
    if (!refused) return at;
    const std::optional<Instruction> instruction = decoder.Decode(rest, 0);
    // Assemblers pad with segment prefixes, and then the instruction can be any.
    const bool leaves_stack =
        *opcode == 0x0f || opcode == rest.begin() || std::count(rest.begin(), opcode, 0xf0) > 0;
    if (!instruction || instruction->kind != Instruction::Kind::kOther || !leaves_stack)
      return std::nullopt;
    at += instruction->size;
  }
  return std::nullopt;
}

bool EndsWithCall(std::span<const uint8_t> code) {
  return (code.size() >= 5 && code[code.size() - 5] == 0xe8) || EndsWithIndirectCall(code);
}

bool MayBranchInto(std::span<const uint8_t> code, uint64_t address, uint64_t start, uint64_t end) {
  constexpr size_t kLength = 6;
  for (size_t at = 0; at + kLength <= code.size(); ++at) {
    if (code[at] != 0x0f || (code[at + 1] & 0xf0) != 0x80) continue;
    int32_t distance = 0;
    std::memcpy(&distance, &code[at + 2], sizeof distance);
    if (address + at + kLength + distance - start < end - start) return true;
  }
  return false;
}

bool EndsWithIndirectCall(std::span<const uint8_t> code) {
  for (size_t length = 2; length <= std::min<size_t>(code.size(), 7); ++length) {
    const std::span<const uint8_t> tail = code.last(length);
    if (tail[0] == 0xff && (tail[1] >> 3 & 7) == 2 &&
        OperandLength(tail.subspan(1)) == length - 1) {
      return true;
    }
  }
  return false;
}

}  // namespace stepscope
