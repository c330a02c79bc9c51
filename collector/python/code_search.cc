#include "collector/python/code_search.h"

#include "absl/strings/str_cat.h"

namespace stepscope {
namespace {

// They bound the search's memory, at about 20 MB. PyTorch needs a fifth of that.
constexpr size_t kMaxPending = 100'000;
constexpr size_t kMaxVisited = 500'000;
constexpr size_t kMaxScopeBytes = 1024;

// As the compiler names what a code object defines.
std::string ScopeInside(const CodeHead& head, const std::string& name) {
  if (name == "<module>" || name.size() > kMaxScopeBytes) return "";
  const bool is_comprehension = name.ends_with("comp>") || name.ends_with("<genexpr>");
  const bool has_locals = (head.flags & CodeHead::kFunction) != 0 && !is_comprehension;
  return absl::StrCat(name, has_locals ? ".<locals>." : ".");
}

}  // namespace

void CodeSearch::Run(ObjectReader& reader, size_t max_objects, const Visitor& visit) {
  using Kind = ObjectReader::Kind;
  for (size_t count = 0; count < max_objects && !pending_.empty(); ++count) {
    const Pending next = std::move(pending_.back());
    pending_.pop_back();
    const Kind kind = next.is_namespace ? Kind::kOther : reader.TypeOf(next.address).kind;
    if (next.address == 0 || (kind == Kind::kOther && !next.is_namespace) ||
        pending_.size() >= kMaxPending || visited_.size() >= kMaxVisited ||
        !visited_.emplace(next.address, !next.scope.empty()).second) {
      continue;
    }
    if (next.is_namespace) {
      for (const uint64_t value : reader.DictValues(next.address)) pending_.push_back({value});
    } else if (kind == Kind::kCode) {
      VisitCode(reader, next, visit);
    } else if (kind == Kind::kHolder) {
      // What it holds is its first member.
      pending_.push_back({reader.memory().Word(next.address + reader.layout().object_size)});
    } else {
      AddNamespace(reader.DictOf(next.address));
      if (kind == Kind::kFunction) VisitFunction(reader, next.address);
    }
  }
  if (pending_.empty()) *this = {};
}

void CodeSearch::VisitFunction(ObjectReader& reader, uint64_t function) {
  const python_layout& layout = reader.layout();
  Memory& memory = reader.memory();
  if (const uint64_t closure = memory.Word(function + layout.function_closure); closure != 0) {
    for (const uint64_t cell : reader.TupleItems(closure)) pending_.push_back({cell});
  }
  AddCode(memory.Word(function + layout.function_code),
          layout.code_qualified_name == PYTHON_ABSENT
              ? reader.Text(memory.Word(function + layout.function_qualified_name))
              : "");
}

void CodeSearch::VisitCode(ObjectReader& reader, const Pending& code, const Visitor& visit) {
  const std::optional<CodeHead> head = reader.Code(code.address);
  if (!head) return;
  std::string name = reader.Text(head->name);
  std::string scope;
  if (reader.layout().code_qualified_name == PYTHON_ABSENT) {
    name = code.name.ends_with("." + name) ? code.name : code.scope + name;
    scope = ScopeInside(*head, name);
  }
  visit(*head, name);
  for (const uint64_t constant : reader.TupleItems(head->constants)) {
    if (reader.TypeOf(constant).kind == ObjectReader::Kind::kCode) {
      pending_.push_back({.address = constant, .scope = scope});
    }
  }
}

bool ModuleWatcher::HasImported(ObjectReader& reader, uint64_t runtime) const {
  return reader.DictStamp(reader.Modules(runtime)) != modules_stamp_;
}

void ModuleWatcher::AddChanged(ObjectReader& reader, uint64_t runtime, CodeSearch* search) {
  const uint64_t modules = reader.Modules(runtime);
  modules_stamp_ = reader.DictStamp(modules);
  absl::flat_hash_map<uint64_t, uint64_t> stamps;
  for (const uint64_t module : reader.DictValues(modules)) {
    const uint64_t dict = reader.DictOf(module);
    const uint64_t stamp = stamps[dict] = reader.DictStamp(dict);
    if (stamps_[dict] != stamp) search->AddNamespace(dict);
  }
  stamps_ = std::move(stamps);
}

}  // namespace stepscope
