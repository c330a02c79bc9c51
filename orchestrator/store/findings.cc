#include "orchestrator/store/findings.h"

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "proto/packing.h"

namespace stepscope {
namespace {

constexpr int64_t kFindingRowBytes = 100;

absl::StatusOr<v1::Analysis> ReadAnalysisColumn(Sql& sql, const char* column, int64_t run) {
  v1::Analysis analysis;
  absl::Status parsed;
  RETURN_IF_ERROR(
      sql.Query(absl::StrCat("SELECT ", column, " FROM analyses WHERE run = ?"), {run},
                [&](const Sql::Row& row) { parsed = UnpackStored(row.Bytes(0), &analysis); }));
  RETURN_IF_ERROR(parsed);
  return analysis;
}

}  // namespace

absl::Status KeepAnalysis(Sql& sql, const v1::Batch& batch, RunRow& run) {
  if (batch.sequence() < run.state.analysis_sequence()) return absl::OkStatus();
  v1::Analysis findings;
  v1::Analysis paces;
  *findings.mutable_findings() = batch.analysis().findings();
  *paces.mutable_paces() = batch.analysis().paces();
  const std::string packed_findings = Pack(findings);
  const std::string packed_paces = Pack(paces);
  run.NoteAnalysis(batch.analysis());
  run.state.set_analysis_sequence(batch.sequence());
  run.state.set_analysis_bytes(kFindingRowBytes + std::ssize(packed_findings) +
                               std::ssize(packed_paces));
  return sql.Run(
      "INSERT INTO analyses VALUES (?, ?, ?) ON CONFLICT (run) DO UPDATE SET "
      "findings = excluded.findings, paces = excluded.paces",
      {run.key, Sql::Blob{packed_findings}, Sql::Blob{packed_paces}});
}

absl::StatusOr<v1::Analysis> ReadRunFindings(Sql& sql, int64_t run) {
  return ReadAnalysisColumn(sql, "findings", run);
}

absl::StatusOr<v1::Analysis> ReadRunPaces(Sql& sql, int64_t run) {
  return ReadAnalysisColumn(sql, "paces", run);
}

}  // namespace stepscope
