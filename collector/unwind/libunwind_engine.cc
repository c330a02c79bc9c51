#include "collector/unwind/libunwind_engine.h"

#include <libunwind.h>

#include <vector>

// Exported for remote unwinders, though no header declares it.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace stepscope {
namespace {

// Made-up values lie far apart, in addresses that no process can have.
constexpr int kTagShift = 48;
constexpr uint64_t kFirstRegisterTag = 0x1000;
constexpr uint64_t kFirstWordTag = 0x2000;
constexpr uint64_t kSearchTable = uint64_t{0x0f00} << kTagShift;
// Bounds the work that a damaged table can cause.
constexpr int kMaxReads = 1 << 20;

uint64_t Tagged(uint64_t tag) { return tag << kTagShift | uint64_t{1} << (kTagShift - 1); }

// What libunwind sees during one step.
struct Scene {
  EhFrame* tables;
  EhFrame::Entry entry;
  uint64_t bias;
  Registers registers;
  const StackCopy* stack;            // Null while a rule is being learned.
  std::vector<uint64_t> words_read;  // Then, the address of each made-up word.
  int reads = 0;
};

int FindProcedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t* info,
                  int need_unwind_info, void* argument) {
  const auto& scene = *static_cast<Scene*>(argument);
  // The entry is known already, so libunwind gets a search table of that one row.
  unw_dyn_info_t table{};
  table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
  table.start_ip = table.u.rti.segbase = scene.entry.start + scene.bias;
  table.end_ip = scene.entry.end + scene.bias;
  table.u.rti.table_data = kSearchTable;
  table.u.rti.table_len = 1;
  if (ip < table.start_ip || ip >= table.end_ip) return -UNW_EINVAL;
  const int result =
      UNW_OBJ(dwarf_search_unwind_table)(space, ip, &table, info, need_unwind_info, argument);
  // On UNW_ENOINFO libunwind would start guessing.
  return result == -UNW_ENOINFO ? -UNW_EINVAL : result;
}

int AccessMemory(unw_addr_space_t, unw_word_t address, unw_word_t* value, int write,
                 void* argument) {
  auto& scene = *static_cast<Scene*>(argument);
  if (write != 0 || ++scene.reads > kMaxReads) return -UNW_EINVAL;
  if (address == kSearchTable) {
    *value = (scene.entry.address - scene.entry.start) << 32;
    return 0;
  }
  if (scene.stack == nullptr && address >> kTagShift >= kFirstRegisterTag) {
    *value = Tagged(kFirstWordTag + scene.words_read.size());
    scene.words_read.push_back(address);
    return 0;
  }
  if (scene.stack != nullptr && scene.stack->Read(address, value)) return 0;
  // Words are read aligned, so the first may begin before its segment.
  *value = 0;
  return scene.tables->reader().Read(address - scene.bias, value, sizeof *value) ? 0 : -UNW_EINVAL;
}

int AccessRegister(unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write,
                   void* argument) {
  if (write != 0 || number < 0 || number >= kRegisterCount) return -UNW_EBADREG;
  *value = static_cast<Scene*>(argument)->registers[number];
  return 0;
}

LibunwindEngine::Result StepScene(unw_addr_space_t space, Scene& scene, Registers* caller) {
  unw_cursor_t cursor;
  if (unw_init_remote(&cursor, space, &scene) != 0) return LibunwindEngine::Result::kFailed;
  const int stepped = unw_step(&cursor);
  if (stepped <= 0) {
    return stepped == 0 ? LibunwindEngine::Result::kRoot : LibunwindEngine::Result::kFailed;
  }
  for (int number = 0; number < kRegisterCount; ++number) {
    if (unw_get_reg(&cursor, number, &(*caller)[number]) != 0) (*caller)[number] = 0;
  }
  return LibunwindEngine::Result::kStepped;
}

// The rule that a step from made-up registers reveals. `skew` is added to each of them.
UnwindRule Observe(unw_addr_space_t space, EhFrame& tables, const EhFrame::Entry& entry,
                   uint64_t address, uint64_t skew) {
  Scene scene{.tables = &tables, .entry = entry};
  for (int i = 0; i < kRegisterCount; ++i)
    scene.registers[i] = Tagged(kFirstRegisterTag + i) + skew;
  scene.registers[kProgramCounter] = address;
  Registers caller;
  switch (StepScene(space, scene, &caller)) {
    case LibunwindEngine::Result::kRoot:
      return {.kind = UnwindRule::Kind::kRoot};
    case LibunwindEngine::Result::kFailed:
      return {.kind = UnwindRule::Kind::kNone};
    case LibunwindEngine::Result::kStepped:
      break;
  }
  const UnwindRule general{.kind = UnwindRule::Kind::kGeneral, .signal_frame = entry.signal_frame};
  const uint64_t sp = caller[kStackPointer];
  // Where a value was loaded from. Zero if it was not.
  const auto source_of = [&](uint64_t value) -> uint64_t {
    const uint64_t word = (value >> kTagShift) - kFirstWordTag;
    const bool loaded = word < scene.words_read.size() && value == Tagged(kFirstWordTag + word);
    return loaded ? scene.words_read[word] : 0;
  };
  const bool is_realigned = source_of(sp) != 0;
  const uint64_t by_base = is_realigned ? source_of(sp) : sp;
  const uint64_t base = (by_base >> kTagShift) - kFirstRegisterTag;
  if (entry.signal_frame || base >= kProgramCounter ||
      source_of(caller[kProgramCounter]) != sp - kReturnAddressSize) {
    return general;
  }
  const auto offset = static_cast<int64_t>(by_base - scene.registers[base]);
  UnwindRule rule{.kind = is_realigned ? UnwindRule::Kind::kRealigned : UnwindRule::Kind::kSimple,
                  .base = static_cast<uint8_t>(base),
                  .offset = static_cast<int32_t>(offset)};
  if (rule.offset != offset) return general;
  for (size_t i = 0; i < kCalleeSaved.size(); ++i) {
    const uint64_t value = caller[kCalleeSaved[i]];
    if (value == scene.registers[kCalleeSaved[i]]) continue;
    uint64_t origin = sp;
    if (is_realigned && source_of(value) >> kTagShift == by_base >> kTagShift) {
      origin = scene.registers[base] + kFrameRecordBytes;
      rule.saved_by_base |= 1U << i;
    }
    rule.saved[i] = static_cast<int16_t>(source_of(value) - origin);
    if (rule.saved[i] == 0 || origin + rule.saved[i] != source_of(value)) return general;
  }
  return rule;
}

}  // namespace

LibunwindEngine::LibunwindEngine() {
  unw_accessors_t accessors{};
  accessors.find_proc_info = FindProcedure;
  accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) -> int {
    return -UNW_ENOINFO;
  };
  accessors.access_mem = AccessMemory;
  accessors.access_reg = AccessRegister;
  space_ = unw_create_addr_space(&accessors, 0);
  // Its cache is keyed by address, and this one space serves every process.
  unw_set_caching_policy(space_, UNW_CACHE_NONE);
}

LibunwindEngine::~LibunwindEngine() { unw_destroy_addr_space(space_); }

UnwindRule LibunwindEngine::Learn(const Module& module, uint64_t address) {
  const std::optional<EhFrame::Entry> entry = module.eh_frame().Find(address);
  if (!entry) return {};
  UnwindRule rule = Observe(space_, module.eh_frame(), *entry, address, 0);
  if (rule.kind != UnwindRule::Kind::kSimple && rule.kind != UnwindRule::Kind::kRealigned)
    return rule;
  // An expression that masks a register would pass for an addition in one trial.
  if (Observe(space_, module.eh_frame(), *entry, address, 0xff8) != rule)
    rule.kind = UnwindRule::Kind::kGeneral;
  return rule;
}

LibunwindEngine::Result LibunwindEngine::Step(const Module& module, uint64_t bias, uint64_t address,
                                              const StackCopy& stack, Registers* registers) {
  const std::optional<EhFrame::Entry> entry = module.eh_frame().Find(address);
  if (!entry) return Result::kFailed;
  Scene scene{&module.eh_frame(), *entry, bias, *registers, &stack};
  scene.registers[kProgramCounter] = address + bias;
  return StepScene(space_, scene, registers);
}

}  // namespace stepscope
