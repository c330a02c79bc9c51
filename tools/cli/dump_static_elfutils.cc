// The static libraries of elfutils 0.192, which Debian 13 has, call these and lack them. Its search
// tree begins with the root pointer of tsearch. A dump has one thread, so no lock is needed.
#include <search.h>

// NOLINTBEGIN(readability-identifier-naming): the library's names.
extern "C" {

[[gnu::weak]] void eu_search_tree_init(void** tree) { *tree = nullptr; }

[[gnu::weak]] void eu_search_tree_fini(void** tree, __free_fn_t free_node) {
  tdestroy(*tree, free_node);
  *tree = nullptr;
}

[[gnu::weak]] void* eu_tsearch(const void* key, void** tree, __compar_fn_t compare) {
  return tsearch(key, tree, compare);
}

[[gnu::weak]] void* eu_tfind(const void* key, void** tree, __compar_fn_t compare) {
  return tfind(key, tree, compare);
}

[[gnu::weak]] void* eu_tdelete(const void* key, void** tree, __compar_fn_t compare) {
  return tdelete(key, tree, compare);
}
}
// NOLINTEND(readability-identifier-naming)
