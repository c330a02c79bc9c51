#include <gmock/gmock.h>

#include <cstring>

#include "collector/perf/perf_open.h"
#include "collector/perf/sampling_event.h"
#include "collector/perf/sideband.h"

namespace stepscope {
namespace {

TEST(SamplingEvent, NamesComeFromLibpfm) {
  EXPECT_EQ(SamplingEvent::Named("cpu-clock", 1000)->attr().sample_period, 1'000'000);
  const auto faults = SamplingEvent::Named("page-faults", 99);
  ASSERT_TRUE(faults.ok());
  EXPECT_EQ(faults->attr().config, PERF_COUNT_SW_PAGE_FAULTS);
  EXPECT_FALSE(faults->is_clock());
  EXPECT_THAT(std::string(SamplingEvent::Named("cpu-clok", 99).status().message()),
              testing::HasSubstr("did you mean cpu-clock"));
}

TEST(CpuList, HasRangesAndHoles) {
  EXPECT_THAT(*ParseCpuList("0-2,8\n"), testing::ElementsAre(0, 1, 2, 8));
}

TEST(Sideband, ReadsARecordAcrossTheRingsEnd) {
  struct {
    perf_event_header header{PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, 32};
    int32_t ids[2] = {7, 8};
    char name[8] = "job";
    int64_t time = 99;
  } record;
  std::vector<uint8_t> ring(64);
  std::memcpy(&ring[48], &record, 16);
  std::memcpy(ring.data(), record.name, 8);
  std::memcpy(&ring[8], &record.time, 8);
  std::vector<SidebandRecord> records;
  ReadPerfRing(ring, 112, 144, [&](std::span<const uint8_t> bytes) {
    records.push_back(ParseSidebandRecord(bytes).value_or(SidebandRecord()));
  });
  ASSERT_EQ(records.size(), 1);
  EXPECT_EQ(records[0].kind, SidebandRecord::Kind::kExec);
  EXPECT_EQ(records[0].name, "job");
  EXPECT_EQ(records[0].time_ns, 99);

  record.header.type = PERF_RECORD_MMAP2;
  EXPECT_FALSE(ParseSidebandRecord({reinterpret_cast<uint8_t*>(&record), sizeof record}))
      << "too short";
}

}  // namespace
}  // namespace stepscope
