// Files that version 0.1.0 wrote, and databases that have been damaged.
#include <filesystem>
#include <fstream>
#include <regex>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "orchestrator/sql/database.h"
#include "proto/views.pb.h"
#include "tests/live/orchestrator_test.h"
#include "tests/live/service_test.h"

namespace stepscope {
namespace {

std::string Released(const std::string& name) { return Built("tests/data/format-1/" + name); }

// In the form of steps.json.
std::string TimesOf(const google::protobuf::RepeatedPtrField<v1::Step>& steps) {
  std::string rows;
  for (const v1::Step& step : steps) {
    absl::StrAppend(&rows, rows.empty() ? "[" : ", ", "[\"", step.wall_ns(), "\", \"",
                    step.cpu_ns(), "\", \"", v1::Status_Name(step.status()), "\"]");
  }
  return rows + "]";
}

std::string ReleasedTimes() {
  return std::string(absl::StripAsciiWhitespace(*ReadFile(Released("steps.json"))));
}

using ReleasedTest = ServiceTest;

TEST_F(ReleasedTest, TheRecordingHasItsValuesAndExports) {
  EXPECT_EQ(TimesOf(ReportOf(Released("run.steps")).steps()), ReleasedTimes());
  Tool({Cli(), "report", Released("run.steps")});
  for (const char* format : {"folded", "pprof", "perfetto", "speedscope", "otlp-traces"})
    Tool({Cli(), "export", Released("run.steps"), "--format", format, "-o", Path(format)});
}

TEST_F(ReleasedTest, TheDatabaseIsMigratedWhole) {
  Tool({"sh", "-c", R"(gunzip -c <"$0" >"$1")", Released("runs.db.gz"), Path("db")});
  Orchestrator server(Path("db"));
  const v1::Report report = ReportOf(Released("run.steps"));
  const std::string run = "runs/" + report.run().id();
  EXPECT_EQ(TimesOf(server.Read<v1::ListStepsResponse>(run + "/steps").steps()), ReleasedTimes());
  EXPECT_EQ(server.Run(report.run().id()).summary().DebugString(), report.summary().DebugString());
  const auto chart = server.Read<v1::GetChartResponse>(run + "/chart").chart();
  ASSERT_EQ(chart.rows().at(0).columns_size(), report.steps_size());
  EXPECT_EQ(chart.rows(0).columns(7).total().wall_ns(), report.steps(7).wall_ns());
  Tool({Cli(), "fetch", report.run().id(), "--orchestrator", server.grpc(), "-o", Recording()});
  EXPECT_EQ(TimesOf(ReportOf(Recording()).steps()), ReleasedTimes());
  const auto found =
      server.Read<v1::ListRunsResponse>("runs?state=ended&search=" + report.run().command(0));
  ASSERT_EQ(found.runs_size(), 1);
  EXPECT_EQ(found.runs(0).id(), report.run().id());
  server.Store(SyntheticRun("new", {}).Next(1));
}

TEST_F(ReleasedTest, TheSpoolIsDelivered) {
  std::filesystem::create_directories(Path("state"));
  Tool({"cp", "-rL", Released("spool"), Path("state/spool")});
  Tool({"chmod", "-R", "u+w,go=", Path("state")});
  Orchestrator server(Path("db"));
  StartDaemon("[daemon]\nenvironment = no\n[orchestrator]\naddress = " + server.grpc());
  v1::ListRunsResponse runs;
  ASSERT_TRUE(Eventually([&] {
    runs = server.Read<v1::ListRunsResponse>("runs");
    return runs.runs_size() == 1 && runs.runs(0).has_end();
  })) << daemon_->err();
  EXPECT_EQ(runs.runs(0).summary().step_count(), 20);
  EXPECT_EQ(runs.runs(0).summary().missing_batch_count(), 0);
}

using DamageTest = LiveTest;

// A bit of every binary column is flipped in turn, in the middle of its value.
TEST_F(DamageTest, AFlippedBitGivesAnErrorAndNeverOtherValues) {
  Orchestrator server(Path("db"));
  server.Store(SyntheticRun("run", {.job = "job"}).Next(200));
  const std::regex error(R"(^\{"error":"[^"]*damaged)");
  std::map<std::string, std::string> replies;
  for (const char* route :
       {"runs", "runs/run", "runs/run/chart", "runs/run/steps", "runs/run/steps/9",
        "runs/run/typical", "runs/run/profile", "jobs/job", "jobs/job/chart"})
    replies[route] = server.Get(absl::StrCat("/api/v1/", route));
  const auto database = *Database::Open(Path("db"));
  std::vector<std::pair<std::string, std::string>> columns;
  ASSERT_EQ(database->Read([&](Sql& sql) {
    return sql.Query(
        "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = "
        "'table' AND c.type = 'BLOB'",
        {}, [&](const Sql::Row& row) { columns.emplace_back(row.Bytes(0), row.Bytes(1)); });
  }),
            absl::OkStatus());
  int noticed = 0;
  for (const auto& [table, column] : columns) {
    const auto flip = [&](Sql& sql) {
      std::string value;
      RETURN_IF_ERROR(sql.Query(absl::StrCat("SELECT ", column, " FROM ", table, " LIMIT 1"), {},
                                [&](const Sql::Row& row) { value = std::string(row.Bytes(0)); }));
      if (value.empty()) return absl::OkStatus();
      std::string flipped = value;
      flipped[value.size() / 2] ^= 1;
      return sql.Run(absl::StrCat("UPDATE ", table, " SET ", column, " = ? WHERE ", column, " = ?"),
                     {Sql::Blob{flipped}, Sql::Blob{value}});
    };
    ASSERT_EQ(database->Write(flip), absl::OkStatus());
    for (const auto& [route, good] : replies) {
      const std::string reply = server.Get("/api/v1/" + route, "");
      noticed += int{reply != good};
      EXPECT_TRUE(reply == good || std::regex_search(reply, error))
          << table << "." << column << " in " << route;
    }
    ASSERT_EQ(database->Write(flip), absl::OkStatus());
  }
  EXPECT_GT(noticed, 9);
}

}  // namespace
}  // namespace stepscope
