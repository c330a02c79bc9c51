// Fills an orchestrator with made-up runs, for the benchmark of its pages.
//
// Usage: fleet_fill ADDRESS ranks|runs COUNT
// `ranks` makes the job "ranks-COUNT" of 1,000 steps, whose rank 2 turns slow at step 900. `runs`
// makes short runs of many jobs and nodes.
#include <cstdlib>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "exporter/client.h"
#include "proto/ingest.grpc.pb.h"
#include "proto/packing.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

constexpr int kBatchesPerCall = 200;
constexpr int kStepsPerBatch = 10;
constexpr int kSteps = 1000;
constexpr int kFirstSlowStep = 900;
constexpr int kSlowRank = 2;
// As many as a real pace has at most.
constexpr int kParts = 24;
constexpr int kStretches = 8;
constexpr int64_t kPartNs = kMillisecond / 2;
constexpr int64_t kLateNs = 9 * kMillisecond;

class Filler {
 public:
  explicit Filler(const std::string& address) : client_(*Client::Create({address})) {}

  void Add(const v1::Batch& batch) {
    request_.add_packed_batches(Pack(batch));
    if (request_.packed_batches_size() == kBatchesPerCall) Flush();
  }

  void Flush() {
    if (request_.packed_batches().empty()) return;
    Client::Call call(client_.get(), 60 * kSecond);
    v1::IngestResponse response;
    const absl::Status status =
        call.Finish(call.Stub<v1::IngestService>()->Ingest(call.context(), request_, &response));
    request_.Clear();
    if (status.ok()) return;
    absl::FPrintF(stderr, "%s\n", status.message());
    std::_Exit(1);
  }

 private:
  const std::unique_ptr<Client> client_;
  v1::IngestRequest request_;
};

// Part 0 is the wait for the other ranks, and part 1 is where the slow rank is slow.
v1::Pace MakePace(int rank) {
  v1::Pace pace;
  pace.set_rank(rank);
  pace.set_series("step");
  pace.set_step_count(kSteps);
  pace.set_is_numbered(true);
  for (int i = 0; i < kParts; ++i) {
    v1::Pace::Part& part = *pace.add_parts();
    part.set_key(absl::StrCat("CPU train_step > function_", i));
    part.set_text(absl::StrCat("is using the CPU in function_", i, " (train.py:", i, ")"));
    part.set_for_peer(i == 0);
    for (int depth = 0; depth < 8; ++depth) {
      v1::Place& place = *part.mutable_activity()->add_functions();
      place.set_function(absl::StrCat("function_", i + depth));
      place.set_file("/opt/job/lib/python3.13/site-packages/model/layers.py");
    }
  }
  for (int i = 0, first = 0; i < kStretches; ++i) {
    const bool is_last = i + 1 == kStretches;
    // Each rank's noise cuts it in other places.
    const int end = is_last               ? kSteps
                    : i + 2 == kStretches ? kFirstSlowStep
                                          : 120 * (i + 1) + rank % 97;
    v1::Pace::Stretch& stretch = *pace.add_stretches();
    stretch.mutable_first()->set_index(first);
    stretch.mutable_first()->set_job_index(first);
    stretch.mutable_last()->set_job_index(end - 1);
    stretch.set_step_count(end - std::exchange(first, end));
    stretch.set_wall_ns(kParts * kPartNs + (is_last ? kLateNs : 0));
    stretch.mutable_part_ns()->Resize(kParts, kPartNs);
    if (is_last) stretch.set_part_ns(rank == kSlowRank ? 1 : 0, kPartNs + kLateNs);
  }
  return pace;
}

void FillRanks(Filler& filler, int count) {
  const std::string job = absl::StrCat("ranks-", count);
  std::vector<SyntheticRun> runs;
  runs.reserve(count);
  for (int rank = 0; rank < count; ++rank)
    runs.emplace_back(absl::StrCat(job, "-", rank), SyntheticRun::Options{job, rank});
  for (int done = kStepsPerBatch; done <= kSteps; done += kStepsPerBatch) {
    for (int rank = 0; rank < count; ++rank) {
      v1::Batch batch = runs[rank].Next(kStepsPerBatch);
      for (v1::Step& step : *batch.mutable_steps()) {
        step.set_job_index(static_cast<int64_t>(step.index()));
        v1::ReasonTime& wait = *step.add_reasons();
        wait.set_reason(v1::REASON_SOCKET);
        wait.set_wall_ns(rank == kSlowRank && done > kFirstSlowStep ? 0 : step.blocked_ns());
      }
      if (done == kSteps) *batch.mutable_analysis()->add_paces() = MakePace(rank);
      filler.Add(batch);
    }
  }
}

// Of a hundred runs, one is live and one has failed.
void FillRuns(Filler& filler, int count) {
  for (int i = 0; i < count; ++i) {
    v1::Batch batch = SyntheticRun(absl::StrFormat("%016x", i * uint64_t{0x9e3779b97f4a7c15}),
                                   {.job = absl::StrCat("experiment-", i / 16), .rank = i % 16})
                          .Next(2);
    v1::Run& run = *batch.mutable_run();
    run.set_host(absl::StrCat("gpu-", i % 1000, ".cluster.example"));
    run.set_start_unix_ns(run.start_unix_ns() + i * kSecond);
    run.add_command(absl::StrFormat(
        "--config /data/projects/team-%d/configs/model-%d.yaml --output /data/checkpoints/%d "
        "--learning-rate 0.0003 --batch-size 256",
        i % 37, i % 503, i));
    if (i % 100 != 0) batch.mutable_end()->set_exit_status(i % 100 == 1 ? 1 : 0);
    filler.Add(batch);
  }
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  if (words.size() != 4) return 2;
  stepscope::Filler filler(words[1]);
  (words[2] == "ranks" ? stepscope::FillRanks : stepscope::FillRuns)(filler, std::stoi(words[3]));
  filler.Flush();
}
