#include "daemon/memory_account.h"

#include <jemalloc/jemalloc.h>
#include <unistd.h>

#include <mutex>
#include <vector>

#include "absl/strings/str_cat.h"

// jemalloc reads this as it starts. Huge pages would make every arena megabytes large.
// NOLINTNEXTLINE(readability-identifier-naming)
const char* malloc_conf = "narenas:1,oversize_threshold:0,dirty_decay_ms:2000,thp:never";

namespace stepscope {
namespace {

// An arena cannot be destroyed while anything is in it, so they are used again.
struct Arenas {
  std::mutex mutex;
  std::vector<unsigned> spare;
};

Arenas& TheArenas() {
  static auto* const arenas = new Arenas();
  return *arenas;
}

void Command(const std::string& name) { mallctl(name.c_str(), nullptr, nullptr, nullptr, 0); }

int64_t BytesOf(unsigned arena) {
  // Unlike the statistics, this needs no pass over all arenas.
  size_t* pages = nullptr;
  size_t size = sizeof(pages);
  if (mallctl(absl::StrCat("experimental.arenas.", arena, ".pactivep").c_str(),
              static_cast<void*>(&pages), &size, nullptr, 0) != 0) {
    return 0;
  }
  return static_cast<int64_t>(__atomic_load_n(pages, __ATOMIC_RELAXED)) * getpagesize();
}

unsigned SwitchTo(unsigned arena) {
  unsigned previous = 0;
  size_t size = sizeof previous;
  Command("thread.tcache.flush");
  mallctl("thread.arena", &previous, &size, &arena, sizeof arena);
  return previous;
}

}  // namespace

MemoryAccount::Scope::Scope(const MemoryAccount& account) : previous_(SwitchTo(account.arena_)) {}
MemoryAccount::Scope::Scope() : previous_(SwitchTo(0)) {}
MemoryAccount::Scope::~Scope() { SwitchTo(previous_); }

MemoryAccount::MemoryAccount() {
  Arenas& arenas = TheArenas();
  const std::lock_guard lock(arenas.mutex);
  if (arenas.spare.empty()) {
    size_t size = sizeof arena_;
    mallctl("arenas.create", &arena_, &size, nullptr, 0);
    uint64_t epoch = 1;  // Until the next one, a new arena has no name.
    mallctl("epoch", nullptr, nullptr, &epoch, sizeof epoch);
  } else {
    arena_ = arenas.spare.back();
    arenas.spare.pop_back();
  }
}

void MemoryAccount::Trim() {
  Command("thread.tcache.flush");
  Command(absl::StrCat("arena.", MALLCTL_ARENAS_ALL, ".purge"));
}

MemoryAccount::~MemoryAccount() {
  Trim();
  Arenas& arenas = TheArenas();
  const std::lock_guard lock(arenas.mutex);
  arenas.spare.push_back(arena_);
}

int64_t MemoryAccount::bytes() const { return BytesOf(arena_); }
int64_t MemoryAccount::SharedBytes() { return BytesOf(0); }

}  // namespace stepscope
