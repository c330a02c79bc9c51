#ifndef STEPSCOPE_TESTS_SUPPORT_PROTOS_H_
#define STEPSCOPE_TESTS_SUPPORT_PROTOS_H_

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <string>

#include "proto/events.pb.h"

namespace stepscope {

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(text, &message)) << text;
  return message;
}

// A valid batch with one step of 10 ms, whose index is the sequence number, and one sample in it.
inline v1::Batch OneStepBatch(uint64_t sequence, const std::string& run_id = "run1") {
  auto batch = FromText<v1::Batch>(R"pb(
    format_version: 1
    run {
      pid: 7
      hz: 99
      event: "cpu-clock"
      command: "job"
      series { name: "work" kind: KIND_CALL }
    }
    functions { name: "main" kind: FUNCTION_KIND_NATIVE }
    functions { name: "work()" file: "job.cc" line: 3 kind: FUNCTION_KIND_NATIVE }
    frames { function: 0 }
    frames { function: 1 }
    stacks {
      parent_distance: [ 1, 1 ]
      frame: [ 0, 1 ]
    }
    steps {
      name: "work"
      wall_ns: 10000000
      cpu_ns: 6000000
      blocked_ns: 4000000
      sample_count: 1
      status: STATUS_OK
      boundary: BOUNDARY_EXACT
      functions { function: 1 wall_ns: 10000000 cpu_ns: 6000000 }
    }
    samples { stack: 2 state: THREAD_STATE_RUNNING cpu_ns: 6000000 series_mask: 1 }
  )pb");
  batch.mutable_run()->set_id(run_id);
  batch.set_sequence(sequence);
  batch.mutable_steps(0)->set_index(sequence);
  batch.mutable_steps(0)->set_start_unix_ns(static_cast<int64_t>(sequence) * 10'000'000);
  return batch;
}

}  // namespace stepscope

#endif  // STEPSCOPE_TESTS_SUPPORT_PROTOS_H_
