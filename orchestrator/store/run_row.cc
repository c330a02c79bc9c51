#include "orchestrator/store/run_row.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "orchestrator/store/step_keys.h"
#include "proto/batch.h"
#include "proto/digest.h"
#include "proto/packing.h"

namespace stepscope {
namespace {

// Beyond this, the oldest hole is closed, and its batches would be taken for repeats.
constexpr int kMaxSpans = 256;
// A run that has no end may go on, once its daemon is back.
constexpr int64_t kWaitForEndNs = kSecond * 24 * 3600;
constexpr int64_t kRunRowBytes = 700;  // Its numbers, its listing, and their entries in indexes.

absl::StatusOr<RunRow> One(Sql& sql, const std::string& rest, Sql::Value id) {
  absl::StatusOr<RunRow> found = NoSuchRun();
  RETURN_IF_ERROR(RunRow::Visit(sql, rest, {id}, [&](RunRow& run) { found = std::move(run); }));
  return found;
}

}  // namespace

absl::Status NoSuchRun() {
  return absl::NotFoundError("there is no run with that id; /api/v1/runs lists them");
}

absl::Status NoSuchJob() {
  return absl::NotFoundError("there is no job of that name; /api/v1/jobs lists them");
}

absl::Status RunRow::Visit(Sql& sql, const std::string& rest, const Sql::Values& values,
                           absl::FunctionRef<void(RunRow&)> visit, Digest digest) {
  absl::Status parsed;
  RETURN_IF_ERROR(sql.Query(
      absl::StrCat("SELECT run, updated_ns, info, state, ",
                   digest == Digest::kRead ? "digest" : "''", ", $NOW FROM runs ", rest),
      values, [&](const Sql::Row& row) {
        RunRow run{.key = row.Integer(0), .updated_ns = row.Integer(1), .read_ns = row.Integer(5)};
        parsed.Update(ParseStored(row.Bytes(2), &run.info));
        parsed.Update(ParseStored(row.Bytes(3), &run.state));
        // It is empty only within the transaction that creates it.
        if (const absl::string_view packed = row.Bytes(4); !packed.empty()) {
          parsed.Update(UnpackStored(packed, &run.digest));
          run.saved_listing = run.listing();
          run.bytes = kRunRowBytes + std::ssize(row.Bytes(2)) + std::ssize(row.Bytes(3)) +
                      std::ssize(packed) + run.state.rollup_bytes() + run.state.analysis_bytes();
        }
        if (parsed.ok()) visit(run);
      }));
  return parsed;
}

absl::StatusOr<RunRow> RunRow::Find(Sql& sql, const std::string& id) {
  return One(sql, "WHERE id = ?", id);
}

absl::StatusOr<RunRow> RunRow::Find(Sql& sql, int64_t key) {
  return One(sql, "WHERE run = ?", key);
}

absl::StatusOr<RunRow> RunRow::Lock(Sql& sql, const std::string& id) {
  return One(sql, "WHERE id = ? $FOR_UPDATE", id);
}

absl::StatusOr<RunRow> RunRow::LockOrCreate(Sql& sql, const v1::Run& info) {
  if (absl::StatusOr<RunRow> known = Lock(sql, info.id()); !absl::IsNotFound(known.status()))
    return known;
  RETURN_IF_ERROR(sql.Run(
      "INSERT INTO runs (id, job, job_rank, host, start_ns, updated_ns, emptied_ns, info, state, "
      "digest, owner_uid) VALUES (?, ?, ?, ?, ?, 0, 0, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
      {info.id(), info.job(), int64_t{info.has_rank() ? info.rank() : -1}, info.host(),
       info.start_unix_ns(), Sql::Blob{WithChecksum(info)}, Sql::Blob{}, Sql::Blob{},
       int64_t{info.owner_uid()}}));
  return Lock(sql, info.id());
}

absl::StatusOr<int64_t> RunRow::Save(Sql& sql, bool has_news) {
  if (has_news && updated_ns == 0) state.set_first_stored_ns(read_ns);
  if (has_news) updated_ns = std::max(updated_ns, read_ns);
  const std::string plain_state = WithChecksum(state);
  const std::string packed_digest = Pack(digest);
  const int64_t emptied_ns = updated_ns + (state.has_end() ? 0 : kWaitForEndNs);
  RETURN_IF_ERROR(
      sql.Run("UPDATE runs SET state = ?, digest = ?, emptied_ns = ?, updated_ns = ? WHERE run = ?",
              {Sql::Blob{plain_state}, Sql::Blob{packed_digest},
               state.batch_count() == 0 ? emptied_ns : 0, updated_ns, key}));
  if (std::exchange(saved_listing, listing()) != listing() || info_has_grown)
    RETURN_IF_ERROR(saved_listing.Save(sql, key, info));
  if (std::exchange(info_has_grown, false)) {
    RETURN_IF_ERROR(sql.Run("UPDATE runs SET info = ?, job = ?, job_rank = ? WHERE run = ?",
                            {Sql::Blob{WithChecksum(info)}, info.job(),
                             int64_t{info.has_rank() ? info.rank() : -1}, key}));
  }
  const int64_t before = bytes;
  bytes = kRunRowBytes + static_cast<int64_t>(kChecksumBytes + info.ByteSizeLong()) +
          std::ssize(plain_state) + std::ssize(packed_digest) + state.rollup_bytes() +
          state.analysis_bytes();
  return bytes - before;
}

v1::StoredRun RunRow::ToStored(absl::string_view main_series) const {
  v1::StoredRun stored;
  stored.set_id(info.id());
  *stored.mutable_info() = info;
  *stored.mutable_summary() = Summarize(digest, main_series);
  if (state.has_end()) *stored.mutable_end() = state.end();
  stored.set_updated_unix_ns(updated_ns);
  stored.set_state(listing().StateAt(read_ns));
  stored.set_silent(stored.state() == v1::StoredRun::STATE_SILENT);
  if (!state.has_end()) stored.set_pending(state.pending());
  for (const v1::RunState::RankProcess& process : Ranks()) stored.add_ranks(process.rank());
  uint64_t gone = digest.totals().step_count();
  for (const int64_t count : state.lane_counts()) gone -= count;
  stored.set_rolled_up_step_count(gone);
  return stored;
}

std::vector<v1::RunState::RankProcess> RunRow::Ranks() const {
  std::vector ranks(state.ranks().begin(), state.ranks().end());
  if (ranks.empty() && info.has_rank()) {
    ranks.emplace_back().set_rank(info.rank());
    ranks.back().set_pid(info.pid());
  }
  std::ranges::sort(ranks, {}, &v1::RunState::RankProcess::rank);
  return ranks;
}

void RunRow::NoteAnalysis(const v1::Analysis& analysis) {
  uint64_t kinds = 0;
  for (const v1::Finding& finding : analysis.findings()) kinds |= BitOf(finding.kind());
  state.set_finding_kinds(kinds);
  if (analysis.restart_unix_ns() > state.restart_unix_ns()) {
    state.set_restart_unix_ns(analysis.restart_unix_ns());
    state.set_first_stored_ns(read_ns);
  }
  state.clear_ranks();
  for (const v1::Pace& pace : analysis.paces()) {
    if (!pace.has_rank()) continue;
    v1::RunState::RankProcess& process = *state.add_ranks();
    process.set_rank(pace.rank());
    process.set_pid(pace.pid() != 0 ? pace.pid() : info.pid());
  }
}

bool RunRow::Receive(const v1::Batch& batch) {
  using Span = v1::RunState::Span;
  auto& spans = *state.mutable_received();
  const auto overlaps = [&](const Span& span) {
    return span.first() < NextSequence(batch) && batch.sequence() < span.next();
  };
  if (std::ranges::any_of(spans, overlaps)) return false;
  Span& added = *spans.Add();
  added.set_first(batch.sequence());
  added.set_next(NextSequence(batch));
  const bool stands_in = batch.dropped_batch_count() > 0 && !batch.gaps().empty();
  added.set_first_sealed_unix_ns(stands_in ? batch.gaps(0).start_unix_ns()
                                           : batch.sealed_unix_ns());
  added.set_last_sealed_unix_ns(batch.sealed_unix_ns());
  std::sort(spans.pointer_begin(), spans.pointer_end(),
            [](const Span* a, const Span* b) { return a->first() < b->first(); });
  for (int i = spans.size() - 1; i > 0; --i) {
    if (spans[i - 1].next() != spans[i].first() && (i > 1 || spans.size() <= kMaxSpans)) continue;
    spans[i - 1].set_next(spans[i].next());
    spans[i - 1].set_last_sealed_unix_ns(spans[i].last_sealed_unix_ns());
    spans.DeleteSubrange(i, 1);
  }
  return true;
}

std::vector<v1::Gap> RunRow::MissingBatches() const {
  std::vector<v1::Gap> gaps;
  int64_t from_ns = info.start_unix_ns();
  for (const v1::RunState::Span& span : state.received()) {
    if (span.first() != 0) {
      v1::Gap& gap = gaps.emplace_back();
      gap.set_cause(v1::Gap::CAUSE_BATCHES_MISSING);
      gap.set_start_unix_ns(from_ns);
      gap.set_end_unix_ns(span.first_sealed_unix_ns());
    }
    from_ns = span.last_sealed_unix_ns();
  }
  return gaps;
}

int RunRow::LaneOrdinal(const v1::Step& step) {
  const auto place =
      static_cast<int>(std::ranges::find(state.names(), step.name()) - state.names().begin());
  if (place == state.names_size()) {
    state.add_names(step.name());
    state.mutable_lane_counts()->Resize(state.names_size() * kLanesPerName, 0);
  }
  return place * kLanesPerName + step.status();
}

absl::Status CheckSeriesName(const std::string& name, const v1::Summary& summary) {
  std::string names;
  for (const v1::SeriesSummary& series : summary.series()) {
    if (series.name() == name) return absl::OkStatus();
    absl::StrAppend(&names, names.empty() ? "" : ", ", ValidUtf8(series.name(), 60));
  }
  if (name.empty()) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("there is no series named '", ValidUtf8(name, 60), "'; give one of: ", names));
}

}  // namespace stepscope
