#ifndef STEPSCOPE_COLLECTOR_MEMORY_GLIBC_MALLOC_H_
#define STEPSCOPE_COLLECTOR_MEMORY_GLIBC_MALLOC_H_

#include <vector>

#include "collector/feed/watchpoint.h"
#include "collector/memory/live_blocks.h"
#include "collector/process/address_space.h"
#include "collector/process/remote_memory.h"

namespace stepscope {

// What is known of glibc's allocator.

// The breakpoints at which malloc, calloc, realloc and the aligned allocators have a new block in a
// register: their returns, and calloc's jump to memset. Empty if the process has no shared glibc.
std::vector<Watchpoint> AllocationSitesIn(const AddressSpace& space);

// Whether a block still belongs to the call that got it. The allocator's headers must say that it
// is in use. Its first bytes may have changed once, as it was filled, but a block that is freed and
// handed out again keeps changing.
bool IsStillAllocated(Memory& memory, LiveBlock& block);

// The smallest block that can be told to have been freed. Small ones wait in caches with their
// headers unchanged, and are known there by a link that only glibc 2.32 and later scramble.
uint64_t SmallestTraceableBlockIn(const AddressSpace& space);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_MEMORY_GLIBC_MALLOC_H_
