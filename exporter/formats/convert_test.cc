#include "exporter/formats/convert.h"

#include <gmock/gmock.h>
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <gtest/gtest.h>

#include <map>
#include <sstream>

#include "exporter/formats/perfetto.pb.h"
#include "exporter/formats/pprof.pb.h"
#include "tests/support/protos.h"

namespace stepscope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

// Thread 1 has steps from 100 to 200 and from 300 to 400, which arrive after their samples. One
// wait lasts from 150 to 350. Thread 2 has no steps, and waits throughout.
std::vector<v1::Batch> Batches() {
  const std::string run = R"pb(
    run {
      id: "a"
      pid: 1
      start_unix_ns: 1000
      hz: 99
      series { name: "step" }
      series { name: "inner" }
    })pb";
  return {FromText<v1::Batch>(run + R"pb(
            functions { name: "main" }
            functions { name: "work(\x1b[2J;\n" }
            functions { name: "nap" }
            frames { function: 0 }
            frames { function: 1 line: 7 }
            frames { function: 2 }
            stacks {
              parent_distance: [ 1, 1, 2 ]
              frame: [ 0, 1, 2 ]
            }
            threads { pid: 1 tid: 1 name: "trainer" }
            samples { pid: 1 tid: 1 offset_ns: 50 stack: 2 cpu_ns: 10 }
            samples { pid: 1 tid: 1 offset_ns: 120 stack: 2 cpu_ns: 10 }
            samples {
              pid: 1
              tid: 1
              offset_ns: 150
              stack: 3
              blocked_ns: 201
              wait { blocked_ns: 200 }
            }
            samples {
              pid: 1
              tid: 2
              offset_ns: 0
              stack: 1
              blocked_ns: 500
              wait { blocked_ns: 500 }
            })pb"),
          FromText<v1::Batch>(run + R"pb(
            sequence: 1
            sealed_unix_ns: 1500
            steps {
              name: "inner"
              pid: 1
              tid: 1
              start_unix_ns: 1100
              wall_ns: 100
              depth: 1
              parent { name: "step" }
            }
            steps { name: "step" pid: 1 tid: 1 start_unix_ns: 1100 wall_ns: 100 }
            steps { name: "step" index: 1 pid: 1 tid: 1 start_unix_ns: 1300 wall_ns: 100 })pb")};
}

absl::StatusOr<std::string> Converted(const char* format, const StepRange& range = {},
                                      bool cpu_only = false,
                                      const std::vector<v1::Batch>& batches = Batches()) {
  const BatchSource source = [&](const std::function<void(const v1::Batch&)>& visit) {
    std::ranges::for_each(batches, visit);
    return absl::OkStatus();
  };
  std::ostringstream out;
  absl::Status status = ConvertRun(source, range, **FindFileFormat(format), cpu_only, out).status();
  if (!status.ok()) return status;
  return out.str();
}

TEST(Convert, FoldedStacksAreOnOneLineWhateverTheNames) {
  EXPECT_EQ(*Converted("folded", {}, /*cpu_only=*/true), "main;work(\\x1b[2J:\\x0a 20\n");
  EXPECT_THAT(*Converted("folded"), testing::StartsWith("main 500\nmain;nap 201\n"));
}

TEST(Convert, ARangeHasItsStepsOwnTimeAndOtherThreadsThroughout) {
  EXPECT_EQ(*Converted("folded", {"", 1, 1}), "main 100\nmain;nap 51\n");
  EXPECT_THAT(*Converted("folded", {"step", 0, 1}),
              testing::StartsWith("main 300\nmain;nap 101\n"));
}

TEST(Convert, AWrongRangeOrNameSaysWhatThereIs) {
  EXPECT_THAT(std::string(Converted("folded", {"", 2, 9}).status().message()),
              HasSubstr("the last step is 1"));
  EXPECT_THAT(std::string(Converted("folded", {"stp"}).status().message()),
              HasSubstr("one of: step, inner"));
}

TEST(Convert, PprofDividesAWaitAmongItsSteps) {
  const std::string bytes = *Converted("pprof");
  google::protobuf::io::ArrayInputStream file(bytes.data(), static_cast<int>(bytes.size()));
  google::protobuf::io::GzipInputStream plain(&file);
  pprof::Profile profile;
  ASSERT_TRUE(profile.ParseFromZeroCopyStream(&plain));
  std::map<int64_t, int64_t> wall_by_step;
  for (const pprof::Sample& sample : profile.sample()) {
    int64_t step = -1;
    for (const pprof::Label& label : sample.label()) {
      if (profile.string_table(static_cast<int>(label.key())) == "step" && label.num_unit() != 0)
        step = label.num();
    }
    wall_by_step[step] += sample.value(1);
  }
  EXPECT_THAT(wall_by_step, ElementsAre(Pair(-1, 610), Pair(0, 60), Pair(1, 51)));
}

TEST(Convert, NamesStayTextInAnSvg) {
  std::vector<v1::Batch> batches = Batches();
  batches[0].mutable_functions(2)->set_name("</text><script>&");
  EXPECT_THAT(*Converted("svg", {}, false, batches),
              testing::AllOf(HasSubstr("&lt;/text&gt;&lt;script&gt;&amp;"),
                             testing::Not(HasSubstr("\x1b"))));
}

TEST(Convert, PerfettoSlicesGoNoDeeperThanItTakes) {
  std::vector<v1::Batch> batches = Batches();
  v1::StackTable& stacks = *batches[0].mutable_stacks();
  stacks.mutable_parent_distance()->Resize(700, 1);
  stacks.mutable_frame()->Resize(700, 0);
  for (v1::Sample& sample : *batches[0].mutable_samples()) sample.set_stack(700);
  perfetto::Trace trace;
  ASSERT_TRUE(trace.ParseFromString(*Converted("perfetto", {}, false, batches)));
  std::map<uint64_t, int> depths;
  int deepest = 0;
  for (const perfetto::TracePacket& packet : trace.packet()) {
    if (!packet.has_track_event()) continue;
    const bool begins = packet.track_event().type() == perfetto::TrackEvent::TYPE_SLICE_BEGIN;
    deepest = std::max(deepest, depths[packet.track_event().track_uuid()] += begins ? 1 : -1);
  }
  EXPECT_EQ(deepest, 512);
  EXPECT_THAT(depths, testing::Each(Pair(testing::_, 0)));
}

TEST(Convert, PerfettoSlicesNestOnDescribedTracks) {
  perfetto::Trace trace;
  ASSERT_TRUE(trace.ParseFromString(*Converted("perfetto")));
  std::map<uint64_t, std::string> names;
  std::map<uint64_t, std::vector<std::pair<std::string, uint64_t>>> open;
  std::map<uint64_t, uint64_t> latest;
  std::map<std::string, uint64_t> lengths;
  for (const perfetto::TracePacket& packet : trace.packet()) {
    EXPECT_NE(packet.trusted_packet_sequence_id(), 0);
    if (packet.has_track_descriptor()) open[packet.track_descriptor().uuid()];
    for (const auto& name : packet.interned_data().event_names()) names[name.iid()] = name.name();
    if (!packet.has_track_event()) continue;
    const perfetto::TrackEvent& event = packet.track_event();
    auto& slices = open.at(event.track_uuid());
    EXPECT_GE(packet.timestamp(), std::exchange(latest[event.track_uuid()], packet.timestamp()));
    if (event.type() == perfetto::TrackEvent::TYPE_SLICE_BEGIN) {
      slices.emplace_back(event.has_name() ? event.name() : names.at(event.name_iid()),
                          packet.timestamp());
      continue;
    }
    ASSERT_FALSE(slices.empty());
    lengths[slices.back().first] += packet.timestamp() - slices.back().second;
    slices.pop_back();
  }
  for (const auto& [track, slices] : open) EXPECT_TRUE(slices.empty());
  EXPECT_THAT(lengths, testing::IsSupersetOf({Pair("step", 200), Pair("inner", 100),
                                              Pair("nap", 200), Pair("main", 720)}));
}

}  // namespace

}  // namespace stepscope
