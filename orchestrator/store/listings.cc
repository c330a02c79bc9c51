#include "orchestrator/store/listings.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "proto/batch.h"

namespace stepscope {
namespace {

constexpr int64_t kSeenRoundingNs = 10 * kSecond;
// A search reads them for every run.
constexpr size_t kSearchedCommandBytes = 1000;
constexpr size_t kSearchedLabelBytes = 1200;

v1::StoredRun::State StateOf(const v1::RunState& state) {
  using Run = v1::StoredRun;
  if (!state.has_end())
    return (state.finding_kinds() & kStuckKinds) != 0 ? Run::STATE_STUCK : Run::STATE_LIVE;
  const v1::RunEnd& end = state.end();
  if (end.has_exit_signal()) return Run::STATE_KILLED;
  if (end.exit_status() != 0) return Run::STATE_FAILED;
  if (!end.error().empty()) return Run::STATE_ERROR;
  return end.has_exit_status() ? Run::STATE_FINISHED : Run::STATE_ENDED;
}

}  // namespace

std::string Searchable(absl::string_view text) { return absl::AsciiStrToLower(Printable(text)); }

Listing Listing::Of(const v1::Run& info, const v1::RunState& state, int64_t updated_ns) {
  const int64_t process_ns = info.process_start_unix_ns();
  return {std::max(process_ns != 0 ? process_ns : info.start_unix_ns(), state.restart_unix_ns()),
          updated_ns - updated_ns % kSeenRoundingNs, StateOf(state), state.finding_kinds()};
}

v1::StoredRun::State Listing::StateAt(int64_t now_ns) const {
  const bool is_open = state == v1::StoredRun::STATE_LIVE || state == v1::StoredRun::STATE_STUCK;
  return is_open && seen_ns < now_ns - kRunSilenceNs ? v1::StoredRun::STATE_SILENT : state;
}

absl::Status Listing::Save(Sql& sql, int64_t run, const v1::Run& info) const {
  const v1::Pod& pod = info.pod();
  const std::string labels =
      ValidUtf8(Searchable(absl::StrCat(
                    info.id(), " ", info.job(), " ", info.host(), " ", info.node(), " ",
                    pod.name().empty() ? pod.uid() : pod.namespace_() + "/" + pod.name())),
                kSearchedLabelBytes);
  const std::string command =
      ValidUtf8(Searchable(absl::StrJoin(info.command(), " ")), kSearchedCommandBytes);
  return sql.Run(
      "INSERT INTO listings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (run) DO "
      "UPDATE SET job_rank = excluded.job_rank, born_ns = excluded.born_ns, seen_ns = "
      "excluded.seen_ns, state = excluded.state, findings = excluded.findings, job = excluded.job, "
      "node = excluded.node, labels = excluded.labels, command = excluded.command",
      {run, int64_t{info.owner_uid()}, int64_t{info.has_rank() ? info.rank() : -1},
       info.start_unix_ns(), born_ns, seen_ns, int64_t{state}, static_cast<int64_t>(finding_kinds),
       info.job(), info.host(), NodeOf(info), labels, command});
}

}  // namespace stepscope
