#include "collector/python/switch_functions.h"

#include "collector/python/variables.h"

namespace stepscope {
namespace {

// Members of a type object that have kept their distance from those in the layout.
constexpr int kAsyncSlotsAfterName = 56;
constexpr int kDictBeforeDictOffset = 24;
constexpr int kSendInAsyncSlots = 24;
constexpr uint64_t kTypesOfModuleState = 8;
// A module's static types lie side by side, and it has half a dozen.
constexpr uint64_t kNeighbouringTypesBytes = 8 << 10;

bool IsFutureIterator(ObjectReader& reader, uint64_t type) {
  constexpr absl::string_view kName = "_asyncio.FutureIter";
  char name[kName.size() + 1] = {};
  Memory& memory = reader.memory();
  return memory.Read(memory.Word(type + reader.layout().type_name), name, sizeof name) &&
         name[kName.size()] == 0 && kName == name;
}

// The module does not export it. From 3.12 it is in the module's state.
uint64_t FutureIteratorType(ObjectReader& reader, uint64_t module) {
  Memory& memory = reader.memory();
  if (reader.minor() >= 12) {
    const uint64_t state = reader.Field(module, reader.minor() >= 15 ? 1 : 2);
    for (uint64_t index = 0; index < kTypesOfModuleState; ++index) {
      const uint64_t type = memory.Word(state + index * sizeof index);
      if (IsFutureIterator(reader, type)) return type;
    }
    return 0;
  }
  const uint64_t future = InModule(reader, module, "Future");
  const uint64_t type_of_types = memory.Word(future + reader.layout().object_type);
  for (uint64_t type = future - kNeighbouringTypesBytes;
       type_of_types != 0 && type < future + kNeighbouringTypesBytes; type += sizeof type) {
    if (memory.Word(type + reader.layout().object_type) == type_of_types &&
        IsFutureIterator(reader, type)) {
      return type;
    }
  }
  return 0;
}

}  // namespace

uint64_t FindAwaitFunction(ObjectReader& reader, uint64_t runtime) {
  const uint64_t module = ModuleNamed(reader, runtime, "_asyncio");
  const uint64_t type = module == 0 ? 0 : FutureIteratorType(reader, module);
  if (type == 0) return 0;
  Memory& memory = reader.memory();
  const python_layout& layout = reader.layout();
  // These versions await by the slot for iteration, and the others by that for sending.
  if (reader.minor() == 9 || (reader.minor() >= 12 && reader.minor() <= 14))
    return memory.Word(type + layout.type_next);
  return memory.Word(memory.Word(type + layout.type_name + kAsyncSlotsAfterName) +
                     kSendInAsyncSlots);
}

// From 3.10 a traceback lies between the exception and the result.
bool IsWakeUp(const python_record& hit, int minor) {
  return hit.outcome[0] != 0 || hit.outcome[1] != 0 || (minor >= 10 && hit.outcome[2] != 0);
}

// A method's descriptor has its type and two names, and then its entry in the method table.
uint64_t FindGreenletSwitch(ObjectReader& reader, uint64_t runtime) {
  Memory& memory = reader.memory();
  const uint64_t type =
      InModule(reader, ModuleNamed(reader, runtime, "greenlet._greenlet"), "greenlet");
  const uint64_t dict =
      memory.Word(type + reader.layout().type_dict_offset - kDictBeforeDictOffset);
  const uint64_t method = Named(DictEntries(reader, dict, kMaxGlobals), "switch");
  if (reader.TypeName(method) != "method_descriptor") return 0;
  return memory.Word(reader.Field(method, 3) + sizeof method);
}

}  // namespace stepscope
