#include "collector/bpf/type_subset.h"

#include <bpf/btf.h>

#include <cstdint>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "base/file.h"

namespace stepscope {
namespace {

class TypeCopier {
 public:
  TypeCopier(const btf* from, btf* to) : from_(from), to_(to) {}

  bool ok() const { return ok_; }

  // Gives the copy's id. Every pointer becomes one to void, since a relocation never follows one.
  uint32_t Copy(uint32_t id) {
    if (const auto known = copies_.find(id); known != copies_.end()) return known->second;
    const btf_type* type = btf__type_by_id(from_, id);
    const int copy = btf_is_ptr(type) ? btf__add_ptr(to_, 0) : btf__add_type(to_, from_, type);
    if (copy < 0) {
      ok_ = false;
      return 0;
    }
    copies_[id] = copy;
    // Each addition may move the copy, so it is looked up after the assigned value is known.
    const auto edited = [&] { return const_cast<btf_type*>(btf__type_by_id(to_, copy)); };
    if (btf_is_composite(type)) {
      for (int i = 0; i < btf_vlen(type); ++i)
        btf_members(edited())[i].type = Copy(btf_members(type)[i].type);
    } else if (btf_is_array(type)) {
      btf_array(edited())->type = Copy(btf_array(type)->type);
      btf_array(edited())->index_type = Copy(btf_array(type)->index_type);
    } else if (btf_is_mod(type) || btf_is_typedef(type)) {
      edited()->type = Copy(type->type);
    }
    return copy;
  }

 private:
  const btf* from_;
  btf* to_;
  absl::flat_hash_map<uint32_t, uint32_t> copies_{{0, 0}};  // Zero is void.
  bool ok_ = true;
};

// Empty for any other type. To libbpf, "mm_struct___shared" is another form of "mm_struct".
absl::string_view NameOfStruct(const btf* types, uint32_t id) {
  const btf_type* type = btf__type_by_id(types, id);
  if (!btf_is_struct(type)) return {};
  const absl::string_view name = btf__name_by_offset(types, type->name_off);
  return name.substr(0, name.find("___"));
}

}  // namespace

absl::Status WriteTypeSubset(const btf* kernel, const btf* programs, int fd) {
  absl::flat_hash_set<absl::string_view> wanted;
  for (uint32_t id = 1; id < btf__type_cnt(programs); ++id)
    wanted.insert(NameOfStruct(programs, id));
  const std::unique_ptr<btf, decltype(&btf__free)> subset(btf__new_empty(), btf__free);
  TypeCopier copier(kernel, subset.get());
  for (uint32_t id = 1; id < btf__type_cnt(kernel); ++id) {
    const absl::string_view name = NameOfStruct(kernel, id);
    if (!name.empty() && wanted.contains(name)) copier.Copy(id);
  }
  uint32_t size = 0;
  const void* bytes = copier.ok() ? btf__raw_data(subset.get(), &size) : nullptr;
  if (bytes == nullptr) return absl::InternalError("libbpf cannot read the kernel's types");
  return WriteAll(fd, {static_cast<const char*>(bytes), size});
}

}  // namespace stepscope
