#include "tests/support/synthetic_run.h"

#include <functional>

#include "absl/strings/str_cat.h"
#include "proto/batch.h"

namespace stepscope {
namespace {

constexpr int kThread = 4242;
constexpr int kStepsPerEpoch = 7;
// As in a real batch, the samples name more functions than the steps do.
constexpr int kFurtherFunctions = 40;

v1::Step& NewStep(const char* name, uint64_t index, int64_t start_ns, int64_t wall_ns,
                  v1::Batch& batch) {
  v1::Step& step = *batch.add_steps();
  step.set_name(name);
  step.set_index(index);
  step.set_pid(kThread);
  step.set_tid(kThread);
  step.set_start_unix_ns(start_ns);
  step.set_wall_ns(wall_ns);
  step.set_cpu_ns(wall_ns / 2);
  step.set_run_queue_ns(wall_ns / 100);
  step.set_blocked_ns(wall_ns - step.cpu_ns() - step.run_queue_ns());
  step.set_status(v1::STATUS_OK);
  step.set_boundary(v1::BOUNDARY_EXACT);
  return step;
}

}  // namespace

SyntheticRun::SyntheticRun(const std::string& id, Options options)
    : options_(std::move(options)), random_(std::hash<std::string>()(id)) {
  run_.set_id(id);
  run_.set_host("host-of-" + id);
  run_.set_pid(kThread);
  run_.add_command("train.py");
  run_.set_job(options_.job);
  if (options_.rank >= 0) run_.set_rank(options_.rank);
  run_.set_start_unix_ns(kStartNs);
  run_.add_series()->set_name("step");
  if (options_.nested) run_.add_series()->set_name("epoch");
}

// Node 1 is the root, in the last function, and node N+2 is function N under it.
void SyntheticRun::AddTables(v1::Batch& batch) const {
  const int count = options_.functions + kFurtherFunctions;
  for (int i = 0; i < count; ++i) {
    v1::Function& function = *batch.add_functions();
    function.set_name(absl::StrCat("function_", i));
    function.set_file(
        absl::StrCat("/opt/job/lib/python3.13/site-packages/model/part_", i * 7919 % 101, ".py"));
    function.set_line(10 * i);
    function.set_kind(v1::FUNCTION_KIND_PYTHON);
    batch.add_frames()->set_function(i);
    batch.mutable_stacks()->add_parent_distance(std::max(i, 1));
    batch.mutable_stacks()->add_frame((i + count - 1) % count);
  }
}

void SyntheticRun::AddStep(v1::Batch& batch) {
  const int64_t extra_ns = index_ % 10 == 9 ? 60'000'000 : 0;
  const int64_t usual_ns = 10'000'000 + static_cast<int64_t>(random_() % 2'000'000);
  v1::Step& step = NewStep("step", index_, now_ns_, usual_ns + extra_ns, batch);
  if (index_ % 25 == 24) step.set_status(v1::STATUS_FAILED);
  int64_t left_ns = usual_ns;
  for (int i = 0; i < options_.functions; ++i) {
    const int64_t share_ns = left_ns / (options_.functions - i);
    const int64_t own_ns = i + 1 == options_.functions
                               ? left_ns
                               : share_ns / 2 + static_cast<int64_t>(random_() % (share_ns + 1));
    left_ns -= own_ns;
    v1::FunctionTime& time = *step.add_functions();
    time.set_function(i);
    time.set_self_wall_ns(own_ns + (i == 0 ? extra_ns : 0));
    time.set_wall_ns(time.self_wall_ns());
    time.set_self_cpu_ns(own_ns / 2);
    time.set_cpu_ns(own_ns / 2);
  }
  for (int64_t i = 0, count = options_.samples; i < count; ++i) {
    v1::Sample& sample = *batch.add_samples();
    sample.set_pid(kThread);
    sample.set_tid(kThread);
    sample.set_offset_ns(now_ns_ - kStartNs + step.wall_ns() * i / count);
    sample.set_stack(extra_ns > 0 ? 2 : 3 + random_() % (kFurtherFunctions - 1));
    sample.set_state(v1::THREAD_STATE_RUNNING);
    sample.set_cpu_ns(step.wall_ns() * (i + 1) / count - step.wall_ns() * i / count);
  }
  step.set_sample_count(options_.samples);
  now_ns_ += step.wall_ns();
  ++index_;
  if (!options_.nested) return;
  step.set_depth(1);
  if (index_ % kStepsPerEpoch != 0) return;
  NewStep("epoch", index_ / kStepsPerEpoch - 1, epoch_start_ns_, now_ns_ - epoch_start_ns_, batch);
  epoch_start_ns_ = now_ns_;
}

v1::Batch SyntheticRun::Next(int steps) {
  v1::Batch batch;
  batch.set_format_version(kBatchFormatVersion);
  *batch.mutable_run() = run_;
  batch.set_sequence(sequence_++);
  AddTables(batch);
  for (int i = 0; i < steps; ++i) AddStep(batch);
  batch.set_sealed_unix_ns(now_ns_);
  return batch;
}

}  // namespace stepscope
