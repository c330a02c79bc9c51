#include "orchestrator/store/intake.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "base/status.h"
#include "orchestrator/store/findings.h"
#include "orchestrator/store/job_findings.h"
#include "orchestrator/store/run_row.h"
#include "orchestrator/store/schema.h"
#include "orchestrator/store/step_keys.h"
#include "proto/batch.h"
#include "proto/digest.h"
#include "proto/packing.h"

namespace stepscope {
namespace {

constexpr int kMaxBatchesPerRequest = 256;
constexpr size_t kMaxBytesPerRequest = 32 << 20;
constexpr int64_t kRowBytes = 150;  // Of a row's numbers and its entries in indexes.

v1::Remarks RemarksOf(const v1::Batch& batch, bool starts_run) {
  v1::Remarks remarks;
  remarks.set_starts_run(starts_run);
  *remarks.mutable_gaps() = batch.gaps();
  *remarks.mutable_notices() = batch.notices();
  *remarks.mutable_typed_notices() = batch.typed_notices();
  *remarks.mutable_adjustments() = batch.adjustments();
  for (const v1::Finding& finding : batch.analysis().findings()) {
    if (std::ranges::count(batch.analysis().raised(), finding.id()) > 0)
      *remarks.add_findings() = finding;
  }
  if (batch.has_end()) *remarks.mutable_end() = batch.end();
  return remarks;
}

bool TellsOfItsJob(const v1::Batch& batch) {
  return !batch.run().job().empty() && !batch.analysis().paces().empty();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Delivery>> Delivery::Of(v1::IngestRequest request) {
  auto delivery = std::make_unique<Delivery>();
  delivery->bytes_ = request.batch().ByteSizeLong();
  for (const std::string& packed : request.packed_batches()) {
    const size_t size = UnpackedSize(packed).value_or(0);
    if (size > kMaxBatchBytes)
      return absl::InvalidArgumentError("a batch unpacks to over 4 MiB; send smaller ones");
    delivery->bytes_ += size;
  }
  if (delivery->bytes_ > kMaxBytesPerRequest ||
      request.packed_batches_size() > kMaxBatchesPerRequest) {
    return absl::InvalidArgumentError(
        "the request has over 256 batches, or unpacks to over 32 MiB; send fewer at a time");
  }
  if (!request.has_batch() && request.packed_batches().empty())
    return absl::InvalidArgumentError("the request has no batch; set batch or packed_batches");
  if (request.has_batch()) {
    v1::Batch* batch = request.release_batch();
    delivery->arena_.Own(batch);
    RETURN_IF_ERROR(delivery->Add(batch));
  }
  for (const std::string& packed : request.packed_batches()) {
    auto* batch = google::protobuf::Arena::CreateMessage<v1::Batch>(&delivery->arena_);
    if (!Unpack(packed, kMaxBatchBytes, batch)) {
      return absl::InvalidArgumentError(
          "malformed batch: it does not unpack; send one zstd frame of a Batch, with its size");
    }
    RETURN_IF_ERROR(delivery->Add(batch));
  }
  return delivery;
}

absl::Status Delivery::Add(v1::Batch* batch) {
  RETURN_IF_ERROR(ValidateBatch(*batch));
  Item& item = items_.emplace_back(
      Item{.batch = batch, .blocks = PackSteps(*batch), .strips = PackStrips(*batch)});
  v1::Batch* aside = batch->New(batch->GetArena());
  const std::unique_ptr<v1::Batch> owner(batch->GetArena() == nullptr ? aside : nullptr);
  const auto swap_run_and_steps = [&] {
    batch->mutable_run()->Swap(aside->mutable_run());
    batch->mutable_steps()->Swap(aside->mutable_steps());
  };
  swap_run_and_steps();
  item.rest = Pack(*batch);
  swap_run_and_steps();
  std::optional<int64_t> first_ns;
  const auto cover = [&](int64_t from_offset_ns, int64_t to_offset_ns) {
    const int64_t start_ns = batch->run().start_unix_ns();
    first_ns = std::min(first_ns.value_or(INT64_MAX), start_ns + from_offset_ns);
    item.last_sample_ns = std::max(item.last_sample_ns, start_ns + to_offset_ns);
  };
  for (const auto* samples : {&batch->samples(), &batch->suspensions()}) {
    for (const v1::Sample& one : *samples) cover(one.offset_ns(), one.offset_ns() + LengthOf(one));
  }
  for (const auto& one : batch->memory_samples()) cover(one.offset_ns(), one.offset_ns());
  for (const auto& one : batch->memory_readings())
    cover(one.offset_ns() - one.span_ns(), one.offset_ns());
  for (const auto& one : batch->gpu_readings())
    cover(one.offset_ns() - one.span_ns(), one.offset_ns());
  if (first_ns) item.first_sample_ns = *first_ns;
  return absl::OkStatus();
}

// One transaction's worth of deliveries.
class Intake {
 public:
  Intake(Sql* sql, int64_t step_row_bytes) : sql_(*sql), step_row_bytes_(step_row_bytes) {}

  absl::Status Store(const std::vector<Delivery*>& deliveries) {
    std::map<std::string, const v1::Run*> infos;
    std::set<std::string> jobs;
    for (const Delivery* delivery : deliveries) {
      for (const auto& item : delivery->items_) {
        infos.emplace(item.batch->run().id(), &item.batch->run());
        if (TellsOfItsJob(*item.batch)) jobs.insert(item.batch->run().job());
      }
    }
    for (const auto& [id, info] : infos) {
      ASSIGN_OR_RETURN(runs_[id], RunRow::LockOrCreate(sql_, *info));
    }
    for (const std::string& job : jobs) RETURN_IF_ERROR(LockJobNews(sql_, job));
    for (Delivery* delivery : deliveries) {
      uint32_t duplicates = 0;
      delivery->new_batches_.clear();
      for (const Delivery::Item& item : delivery->items_) {
        RunRow& run = runs_[item.batch->run().id()];
        if (!IsSameRun(run.info, item.batch->run())) {
          refused_ = delivery;
          return absl::InvalidArgumentError(
              "the batch describes its run differently from the run's first batch; give another "
              "run another id");
        }
        v1::Remarks remarks = RemarksOf(*item.batch, run.state.received().empty());
        if (!run.Receive(*item.batch)) {
          ++duplicates;
          continue;
        }
        TakeDescription(*item.batch, run);
        RETURN_IF_ERROR(TakeAnalysis(*item.batch, run, &remarks));
        Take(item, remarks, run);
        delivery->new_batches_.push_back(item.batch);
      }
      delivery->response_.set_duplicate_count(duplicates);
    }
    return arrivals_.empty() ? absl::OkStatus() : Write();
  }

  // The one to blame for an error, if any is.
  const Delivery* refused() const { return refused_; }

 private:
  struct Arrival {
    int64_t event_count = 0;
    Sql::Values before_time;  // Its columns from `run` on.
    Sql::Values after_time;
  };

  Sql::Blob Keep(const google::protobuf::Message& message) {
    return {texts_.emplace_back(WithChecksum(message))};
  }

  static void TakeDescription(const v1::Batch& batch, RunRow& run) {
    if (KnowsMore(batch.run(), run.info)) {
      run.info = batch.run();
      run.info_has_grown = true;
    }
    if (NextSequence(batch) == run.state.received().rbegin()->next())
      run.state.set_pending(batch.pending());
    if (batch.has_end()) *run.state.mutable_end() = batch.end();
  }

  absl::Status TakeAnalysis(const v1::Batch& batch, RunRow& run, v1::Remarks* remarks) {
    if (batch.has_analysis()) RETURN_IF_ERROR(KeepAnalysis(sql_, batch, run));
    if (!TellsOfItsJob(batch)) return absl::OkStatus();
    // The job's attempts are read from the database, which must know this run's ranks.
    ASSIGN_OR_RETURN(const int64_t growth, run.Save(sql_, /*has_news=*/true));
    added_.summary_bytes += growth;
    ASSIGN_OR_RETURN(const std::vector<v1::Finding> news, TakeJobNews(sql_, run));
    remarks->mutable_job_findings()->Add(news.begin(), news.end());
    return absl::OkStatus();
  }

  // These two return the bytes that they add. The run must know the steps' names.
  int64_t TakeStrips(const Delivery::Item& item, const RunRow& run) {
    int64_t bytes = 0;
    for (const auto& [name, strip] : item.strips) {
      strips_.insert(strips_.end(), {run.key, static_cast<int64_t>(item.batch->sequence()),
                                     int64_t{std::ranges::find(run.state.names(), name) -
                                             run.state.names().begin()},
                                     strip.first_index, strip.last_index, Sql::Blob{strip.bytes}});
      bytes += kRowBytes + std::ssize(strip.bytes);
    }
    return bytes;
  }

  int64_t TakeThreads(const v1::Batch& batch, const RunRow& run) {
    std::map<std::pair<int64_t, int64_t>, const v1::Thread*> latest;
    for (const v1::Thread& thread : batch.threads())
      latest[{thread.tid(), thread.start_unix_ns()}] = &thread;
    int64_t bytes = 0;
    for (const auto& [key, thread] : latest) {
      threads_.insert(threads_.end(),
                      {run.key, key.first, key.second, static_cast<int64_t>(batch.sequence()),
                       thread->end_unix_ns(), Sql::Blob{thread->name()}});
      bytes += kRowBytes + std::ssize(thread->name());
    }
    return bytes;
  }

  void Take(const Delivery::Item& item, const v1::Remarks& remarks, RunRow& run) {
    const v1::Batch& batch = *item.batch;
    changed_[batch.run().id()] = &run;
    AddToDigest(batch, &run.digest);
    v1::RunState& state = run.state;
    state.set_batch_count(state.batch_count() + 1);
    state.set_gap_count(state.gap_count() + batch.gaps_size());
    state.set_longest_batch_ns(
        std::max(state.longest_batch_ns(), item.last_sample_ns - item.first_sample_ns));

    const auto sequence = static_cast<int64_t>(batch.sequence());
    const int64_t first = state.next_position();
    const int64_t count = batch.steps_size();
    const Sql::Blob kept_remarks = Keep(remarks);
    int64_t bytes = 2 * kRowBytes + std::ssize(item.rest) + 2 * std::ssize(kept_remarks.bytes) +
                    (count + batch.gaps_size()) * step_row_bytes_;
    batches_.insert(batches_.end(), {run.key, sequence, first, count, item.first_sample_ns,
                                     item.last_sample_ns, Sql::Blob{item.rest}});
    for (const PackedBlock& block : item.blocks) {
      blocks_.insert(blocks_.end(), {run.key, first + block.first_step, Sql::Blob{block.bytes}});
      bytes += kRowBytes + std::ssize(block.bytes);
    }
    for (int i = 0; i < batch.gaps_size(); ++i)
      gaps_.insert(gaps_.end(), {run.key, sequence, int64_t{i}, Keep(batch.gaps(i))});
    int64_t min_start_ns = INT64_MAX;
    for (const v1::Step& step : batch.steps()) {
      const int lane = run.LaneOrdinal(step);
      ++(*state.mutable_lane_counts())[lane];
      steps_.insert(steps_.end(), {LaneOf(run.key, lane), step.start_unix_ns(),
                                   SlotOf(step, state.next_position()),
                                   static_cast<int64_t>(step.index()), step.wall_ns()});
      state.set_next_position(state.next_position() + 1);
      min_start_ns = std::min(min_start_ns, step.start_unix_ns());
    }
    bytes += TakeStrips(item, run) + TakeThreads(batch, run);
    // A batch with nothing to tell takes an id as well, which orders it for retention.
    const int64_t events = std::max<int64_t>(
        1, count + int{remarks.starts_run()} + remarks.gaps_size() + remarks.notices_size() +
               remarks.adjustments_size() + remarks.findings_size() + remarks.job_findings_size() +
               int{remarks.has_end()});
    arrivals_.push_back(
        {events, {run.key, sequence, first, count, min_start_ns}, {bytes, kept_remarks}});
    added_.last_event += events;
    added_.detail_bytes += bytes;
  }

  absl::Status Write() {
    RETURN_IF_ERROR(sql_.Insert("batches", 7, batches_));
    RETURN_IF_ERROR(sql_.Insert("blocks", 3, blocks_));
    RETURN_IF_ERROR(sql_.Insert("steps", 5, steps_));
    RETURN_IF_ERROR(sql_.Insert("gaps", 4, gaps_));
    RETURN_IF_ERROR(sql_.Insert("strips", 6, strips_));
    RETURN_IF_ERROR(sql_.Insert("threads", 6, threads_));
    for (const auto& [id, run] : changed_) {
      ASSIGN_OR_RETURN(const int64_t growth, run->Save(sql_, /*has_news=*/true));
      added_.summary_bytes += growth;
    }
    ASSIGN_OR_RETURN(const Ledger ledger, added_.Add(sql_));
    int64_t event = ledger.last_event - added_.last_event;
    Sql::Values rows;
    for (const Arrival& arrival : arrivals_) {
      rows.insert(rows.end(), {event + arrival.event_count, event + 1});
      rows.insert(rows.end(), arrival.before_time.begin(), arrival.before_time.end());
      rows.emplace_back(ledger.now_ns);
      rows.insert(rows.end(), arrival.after_time.begin(), arrival.after_time.end());
      event += arrival.event_count;
    }
    return sql_.Insert("arrivals", 10, rows);
  }

  Sql& sql_;
  const int64_t step_row_bytes_;
  std::map<std::string, RunRow> runs_;
  std::map<std::string, RunRow*> changed_;
  std::deque<std::string> texts_;  // What the rows below point to.
  Sql::Values batches_;
  Sql::Values blocks_;
  Sql::Values steps_;
  Sql::Values gaps_;
  Sql::Values strips_;
  Sql::Values threads_;
  std::vector<Arrival> arrivals_;
  Ledger added_;
  const Delivery* refused_ = nullptr;
};

std::vector<absl::Status> StoreDeliveries(Database& database,
                                          std::span<Delivery* const> deliveries) {
  std::vector<absl::Status> outcomes(deliveries.size());
  for (std::vector<Delivery*> left(deliveries.begin(), deliveries.end()); !left.empty();) {
    const Delivery* refused = nullptr;
    const absl::Status status = database.Write([&](Sql& sql) {
      Intake intake(&sql, database.traits().step_row_bytes);
      absl::Status stored = intake.Store(left);
      refused = intake.refused();
      return stored;
    });
    std::erase_if(left, [&](const Delivery* delivery) {
      if (refused != nullptr && delivery != refused) return false;
      outcomes[std::ranges::find(deliveries, delivery) - deliveries.begin()] = status;
      return true;
    });
  }
  return outcomes;
}

}  // namespace stepscope
