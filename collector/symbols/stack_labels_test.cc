#include "collector/symbols/waiting_code.h"

#include "gtest/gtest.h"

namespace stepscope {
namespace {

// Outermost first, each as a name and a module.
Stack Labelled(const std::vector<std::pair<std::string, std::string>>& functions) {
  Stack stack;
  for (const auto& [name, module] : functions) {
    const FunctionKind kind = module.empty() ? FunctionKind::kKernel : FunctionKind::kNative;
    stack.frames.push_back(std::make_shared<Frame>(
        Frame{MakeFunction({.name = name, .module = module, .kind = kind})}));
  }
  LabelWaits(stack);
  return stack;
}

TEST(LabelWaits, ANameOutsideADriverIsNoEvidence) {
  for (const char* name :
       {"price_barrier_option", "wait_all()", "sync_device_state", "cuStreamSynchronize"}) {
    const Stack stack = Labelled({{name, "/opt/job"}});
    EXPECT_FALSE(stack.spins || stack.awaits_device) << name;
  }
}

TEST(LabelWaits, ADeviceIsAwaitedInADriversWaitsAndCopies) {
  EXPECT_TRUE(Labelled({{"cuStreamSynchronize", "/usr/lib/libcuda.so.1"}, {"poll", "/lib/libc.so"}})
                  .awaits_device);
  EXPECT_TRUE(Labelled({{"cudaMemcpy", "/opt/libcudart.so.12"}}).awaits_device);
  EXPECT_FALSE(Labelled({{"cudaMemcpyAsync", "/opt/libcudart.so.12"}}).awaits_device);
  EXPECT_FALSE(Labelled({{"cuLaunchKernel", "/usr/lib/libcuda.so.1"}}).awaits_device);
}

TEST(LabelWaits, HandingARequestToADiskIsWaitingForIt) {
  EXPECT_TRUE(Labelled({{"read", "/lib/libc.so"}, {"submit_bio_noacct", ""}, {"iowrite16", ""}})
                  .awaits_disk);
  EXPECT_FALSE(Labelled({{"read", "/lib/libc.so"}, {"filemap_read", ""}}).awaits_disk);
}

}  // namespace
}  // namespace stepscope
