#include "collector/python/code_cache.h"

#include "base/one_off_work.h"
#include "collector/python/code_search.h"

namespace stepscope {
namespace {

constexpr size_t kMaxCachedBytes = 24 << 20;
constexpr size_t kBytesOfAnEntry = 128;
// A few milliseconds' worth.
constexpr size_t kMaxSearchedObjects = 8000;

}  // namespace

const PythonCode* CodeCache::Find(Memory& memory, const Interpreter& interpreter,
                                  const python_frame& frame) {
  if (const auto known = codes_.find(Key(frame.code, frame.fingerprint)); known != codes_.end()) {
    return known->second.get();
  }
  const OneOffWork one_off;
  ObjectReader reader(&memory, interpreter);
  const std::optional<CodeHead> head = reader.Code(frame.code);
  if (!head || (frame.fingerprint != 0 && frame.fingerprint != head->fingerprint) ||
      reader.TypeOf(frame.code).kind != ObjectReader::Kind::kCode) {
    return nullptr;
  }
  const int minor = interpreter.version.minor;
  const std::string name = minor >= 11 ? reader.Text(head->name)
                                       : QualifiedName(memory, interpreter, *head, frame.context);
  return name.empty() ? nullptr : &Add(reader, minor, *head, name);
}

const PythonCode& CodeCache::Add(ObjectReader& reader, int minor, const CodeHead& head,
                                 const std::string& qualified_name) {
  PythonCodePtr& code = codes_[Key(head.address, head.fingerprint)];
  if (code == nullptr) {
    const std::vector<uint8_t> lines = reader.Bytes(head.lines);
    code = std::make_shared<PythonCode>(head, qualified_name, reader.Text(head.file),
                                        LineTable(minor, lines, head.first_line));
    bytes_ += 4 * kBytesOfAnEntry + code->name().size() + code->file().size() + 4 * lines.size();
  }
  return *code;
}

std::string CodeCache::QualifiedName(Memory& memory, const Interpreter& interpreter,
                                     const CodeHead& head, uint64_t globals) {
  CachedMemory cached(&memory);
  ObjectReader reader(&cached, interpreter);
  const auto keep_longest = [this](const CodeHead& found, const std::string& name) {
    std::string& known = qualified_names_[Key(found.address, found.fingerprint)];
    if (name.size() <= known.size()) return;
    known = name;
    bytes_ += kBytesOfAnEntry + name.size();
  };
  const Key key(head.address, head.fingerprint);
  CodeSearch search;
  if (!qualified_names_.contains(key) && (head.flags & CodeHead::kFunction) != 0) {
    const uint64_t stamp = reader.DictStamp(globals);
    if (std::exchange(searched_globals_[globals], stamp) != stamp) search.AddNamespace(globals);
    bytes_ += kBytesOfAnEntry;
    search.Run(reader, kMaxSearchedObjects, keep_longest);
  }
  search = {};
  search.AddCode(head.address, qualified_names_[key]);
  search.Run(reader, kMaxSearchedObjects, keep_longest);
  return qualified_names_[key];
}

void CodeCache::Trim() {
  if (bytes_ > kMaxCachedBytes) *this = {};
}

}  // namespace stepscope
