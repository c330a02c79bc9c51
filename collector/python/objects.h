#ifndef STEPSCOPE_COLLECTOR_PYTHON_OBJECTS_H_
#define STEPSCOPE_COLLECTOR_PYTHON_OBJECTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/process/remote_memory.h"
#include "collector/python/bytecode.h"
#include "collector/python/interpreter.h"

namespace stepscope {

// The fixed part of a code object. Its strings and tables are addresses.
struct CodeHead {
  static constexpr uint32_t kFunction = 0x2;  // CO_NEWLOCALS: not a module or a class body.
  static constexpr uint32_t kCoroutine = 0x80;
  static constexpr uint32_t kGenerator = 0x20 | 0x200;  // Plain or asynchronous.
  static constexpr uint32_t kResumable = kCoroutine | kGenerator;

  uint64_t address = 0;
  uint64_t references = 0;
  uint32_t fingerprint = 0;  // As in python_frame.
  uint32_t flags = 0;
  int32_t first_line = 0;
  uint64_t name = 0;  // The qualified one, from 3.11.
  uint64_t file = 0;
  uint64_t lines = 0;
  uint64_t handlers = 0;
  uint64_t constants = 0;
  uint64_t bytecode = 0;  // The first instruction.
  int32_t units = 0;
};

// Reads objects from a running interpreter. They can change or go at any time, and a process can
// put anything there, so every size is bounded and every failure gives an empty result.
class ObjectReader {
 public:
  enum class Kind : uint8_t {
    kOther,
    kCode,
    kFunction,
    kHolder,    // A cell, method, staticmethod, classmethod or property.
    kCallable,  // Any other, such as a class.
  };
  struct Type {
    Kind kind = Kind::kOther;
    int64_t dict_offset = 0;
  };

  ObjectReader(Memory* memory, const Interpreter& interpreter)
      : memory_(memory), layout_(interpreter.layout), minor_(interpreter.version.minor) {}

  Memory& memory() const { return *memory_; }
  const python_layout& layout() const { return layout_; }
  int minor() const { return minor_; }
  // The word at this index after an object's header.
  uint64_t Field(uint64_t object, int index) const {
    return memory_->Word(object + OffsetOfField(index));
  }
  int32_t OffsetOfField(int index) const { return layout_.object_size + index * 8; }

  Type TypeOf(uint64_t object);
  // The object's __dict__, if it has one in the ordinary place.
  uint64_t DictOf(uint64_t object);
  // Does not check the type, which a freed object may have lost.
  std::optional<CodeHead> Code(uint64_t address);
  // Nothing if it is no longer the code that `head` was read from.
  std::optional<Bytecode> BytecodeOf(const CodeHead& head);
  // As the type itself has it, cut at 31 bytes.
  std::string TypeName(uint64_t object);
  // The main interpreter's sys.modules.
  uint64_t Modules(uint64_t runtime);
  // In UTF-8, cut at 1,024 characters.
  std::string Text(uint64_t address);
  std::vector<uint8_t> Bytes(uint64_t address);
  std::vector<uint64_t> TupleItems(uint64_t address);
  std::vector<uint64_t> DictValues(uint64_t address);
  // Changes when a key is added.
  uint64_t DictStamp(uint64_t address);

  // The entries of a dict's keys, in order. Each is a hash unless all keys are strings, a key and a
  // value.
  struct Entries {
    int32_t offset = 0;  // Of the first, in the keys.
    size_t words_each = 0;
    std::vector<uint64_t> words;
  };
  Entries EntriesOf(uint64_t keys, uint64_t most);

 private:
  template <typename T>
  std::vector<T> Array(uint64_t address, uint64_t count, uint64_t limit);

  Memory* memory_;
  const python_layout& layout_;
  const int minor_;
  absl::flat_hash_map<uint64_t, Type> types_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_OBJECTS_H_
