// Simulated daemons, for the orchestrator's benchmark. Each has its own connection, control stream
// and run, and sends one batch a call. Prints what it measured as JSON.
//
// Usage: fleet_load ADDRESS NAME DAEMONS BATCHES STEPS SAMPLES paced|flat-out
// STEPS are for each batch and SAMPLES for each step. Paced daemons send one batch a second.
#include <algorithm>
#include <barrier>
#include <cstdio>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/file.h"
#include "exporter/client.h"
#include "proto/fleet.grpc.pb.h"
#include "proto/ingest.grpc.pb.h"
#include "proto/packing.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

struct Load {
  std::string address;
  std::string name;
  int daemons = 0;
  int batches = 0;
  int steps = 0;
  int samples = 0;
  bool paced = false;
};

struct Tally {
  std::vector<int64_t> delays_ns;  // From a batch's time to its acknowledgement.
  int64_t bytes = 0;
  int64_t retries = 0;
};

// Each meets the others when its batches are made, and when they are delivered.
void Simulate(const Load& load, int number, const std::function<int64_t()>& meet, Tally* tally) {
  const std::string id = absl::StrCat(load.name, "-", number);
  SyntheticRun run(
      id,
      {.job = absl::StrCat(load.name, number / 64), .rank = number % 64, .samples = load.samples});
  std::vector<v1::IngestRequest> requests(load.batches);
  for (v1::IngestRequest& request : requests)
    request.add_packed_batches(Pack(run.Next(load.steps)));
  const std::unique_ptr<Client> client = *Client::Create({load.address});
  Client::Call control(client.get(), 0);
  const auto stream = control.Stub<v1::NodeService>()->Control(control.context());
  v1::NodeMessage hello;
  hello.mutable_status()->set_name(id);
  hello.mutable_status()->set_instance("1");
  stream->Write(hello);

  int64_t due_ns = meet() + kSecond * number / load.daemons;
  for (const v1::IngestRequest& request : requests) {
    if (!load.paced) due_ns = MonotonicNow();
    std::this_thread::sleep_for(std::chrono::nanoseconds(due_ns - MonotonicNow()));
    for (Backoff backoff;; ++tally->retries) {
      Client::Call call(client.get(), 30 * kSecond);
      v1::IngestResponse response;
      const absl::Status status =
          call.Finish(call.Stub<v1::IngestService>()->Ingest(call.context(), request, &response));
      if (status.ok()) break;
      if (tally->retries == 20) {
        absl::FPrintF(stderr, "%s\n", status.message());
        _exit(1);
      }
      std::this_thread::sleep_for(std::chrono::nanoseconds(backoff.NextNs()));
    }
    tally->delays_ns.push_back(MonotonicNow() - due_ns);
    tally->bytes += static_cast<int64_t>(request.ByteSizeLong());
    due_ns += kSecond;
  }
  meet();
  client->Cancel();
}

void Run(const Load& load) {
  std::vector<int64_t> meetings_ns;
  std::barrier barrier(load.daemons, [&]() noexcept { meetings_ns.push_back(MonotonicNow()); });
  const auto meet = [&] {
    barrier.arrive_and_wait();
    return meetings_ns.back();
  };
  std::vector<Tally> tallies(load.daemons);
  {
    std::vector<std::jthread> daemons;
    daemons.reserve(load.daemons);
    for (int i = 0; i < load.daemons; ++i)
      daemons.emplace_back(Simulate, load, i, meet, &tallies[i]);
  }
  Tally all;
  for (const Tally& tally : tallies) {
    all.delays_ns.insert(all.delays_ns.end(), tally.delays_ns.begin(), tally.delays_ns.end());
    all.bytes += tally.bytes;
    all.retries += tally.retries;
  }
  std::ranges::sort(all.delays_ns);
  absl::PrintF(R"({"wall_ns": %d, "bytes": %d, "retries": %d, "p50_ns": %d, "p99_ns": %d})",
               meetings_ns[1] - meetings_ns[0], all.bytes, all.retries,
               all.delays_ns[all.delays_ns.size() / 2],
               all.delays_ns[all.delays_ns.size() * 99 / 100]);
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  if (words.size() != 8) return 2;
  stepscope::RaiseDescriptorLimit();
  stepscope::Run({words[1], words[2], std::stoi(words[3]), std::stoi(words[4]), std::stoi(words[5]),
                  std::stoi(words[6]), words[7] == "paced"});
}
