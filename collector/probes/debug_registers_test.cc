#include "collector/probes/debug_registers.h"

#include <gtest/gtest.h>

namespace stepscope {
namespace {

// Every thread lives, and gets any register.
class WillingKernel final : public Subscription {
 public:
  std::optional<ThreadView> View(uint32_t /*slot*/, int32_t /*tid*/) const override {
    return ThreadView();
  }
  absl::StatusOr<WatchEvent> Watch(const ThreadId& /*thread*/,
                                   const Watchpoint& /*watchpoint*/) override {
    return WatchEvent();
  }

  absl::Status Enrol(int /*pid*/) override { return {}; }
  void Drop(uint32_t /*slot*/, int32_t /*tid*/) override {}
  void Withdraw() override {}
  absl::Status ChangeRate(const SamplingEvent& /*event*/, int64_t /*wait_interval_ns*/) override {
    return {};
  }
  const KernelFeatures& features() const override { return features_; }
  size_t ring_bytes() const override { return 0; }
  std::vector<int> descriptors() const override { return {}; }
  std::vector<SidebandRecord> BeginRound() override { return {}; }
  std::optional<std::span<const uint8_t>> Next() override { return {}; }
  bool round_complete() const override { return true; }
  std::vector<Gap> TakeGaps() override { return {}; }
  std::vector<ThreadView> WaitingSince(int64_t /*time_ns*/) override { return {}; }
  std::vector<Snapshot> TakeSnapshots(std::span<const uint32_t> /*slots*/,
                                      const SnapshotReader& /*read_more*/) override {
    return {};
  }
  std::optional<uint64_t> DescribePython(uint64_t /*runtime*/,
                                         const python_layout& /*layout*/) override {
    return {};
  }
  void ReadPythonOf(uint32_t /*slot*/, int32_t /*tid*/, uint64_t /*description*/) override {}
  uint64_t ThreadPointerOf(uint32_t /*slot*/, int32_t /*tid*/) override { return 0; }
  void ReadCountersOf(int32_t /*tid*/, const counter_paths& /*paths*/) override {}
  absl::StatusOr<std::vector<UniqueFd>> Arm(int /*file_fd*/, int /*pid*/, int /*live_tid*/,
                                            std::span<const ProbeSite> /*sites*/) override {
    return absl::UnimplementedError("");
  }

 private:
  KernelFeatures features_;
};

struct ThreadPoolOutcome {
  bool keeps_watchpoint = false;
  int64_t cost_ns = 0;
};

// A job with one watchpoint starts 100 threads in a second.
ThreadPoolOutcome StartThreads(int64_t set_up_ns, bool limited) {
  WillingKernel kernel;
  DebugRegisters registers(&kernel, 0.01, [=] { return set_up_ns; });
  const TargetProcess process{.pid = 7, .thread_slots = {{7, 0}}};
  registers.OnThreadStart(process, {.tid = 7});
  const auto lease = registers.Arm(process, 7, {.address = 64, .bytes = 8, .limited = limited});
  EXPECT_TRUE(lease.ok());
  int64_t now_ns = MonotonicNow();
  for (int32_t tid = 8; tid < 108; ++tid)
    registers.OnThreadStart(process, {.tid = tid, .at = {.time_ns = now_ns += 10 * kMillisecond}});
  return {registers.Allows(7, DebugRegisters::Use::kRequestedWatchpoint, now_ns),
          registers.side_cost_ns()};
}

TEST(DebugRegisters, WhatNewThreadsPayToInheritIsCounted) {
  const ThreadPoolOutcome outcome = StartThreads(10 * kMicrosecond, /*limited=*/false);
  EXPECT_TRUE(outcome.keeps_watchpoint);
  EXPECT_EQ(outcome.cost_ns, kMillisecond);
}

TEST(DebugRegisters, AWatchpointGoesWhereInheritingItIsSlow) {
  EXPECT_FALSE(StartThreads(2 * kMillisecond, /*limited=*/false).keeps_watchpoint);
}

TEST(DebugRegisters, OneThreadsOwnRegisterCostsNewThreadsNothing) {
  EXPECT_EQ(StartThreads(2 * kMillisecond, /*limited=*/true).cost_ns, 0);
}

}  // namespace
}  // namespace stepscope
