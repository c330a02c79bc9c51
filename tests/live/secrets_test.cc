// Secrets on a job's command line.
#include <fcntl.h>

#include <fstream>

#include "exporter/recording.h"
#include "tests/live/orchestrator_test.h"
#include "tests/live/service_test.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class SecretsTest : public ServiceTest {
 protected:
  // Every field of every batch.
  std::string AllOfRecording() {
    std::string text;
    const UniqueFd file(open(Recording().c_str(), O_RDONLY | O_CLOEXEC));
    EXPECT_TRUE(ReadRecording(file.get(), "", [&](const v1::Batch& batch) {
                  text += batch.DebugString();
                }).ok());
    return text;
  }

  // A shell with two children, one after the other.
  const Words job_ = {
      "sh",
      "-c",
      ("for i in 1 2; do python3 -c 'import time; time.sleep(0.4)' --password hush1 "
       "postgresql://app:hush2@db; done"),
      "--api-key=hush3",
      "--pin",
      "4711",
      "--max-tokens=512"};
};

TEST_F(SecretsTest, TheyReachNoRecordingHookLogOrApi) {
  Orchestrator server(Path("db"));
  std::ofstream(Path("hook")) << "{ env; cat; } >>" << Path("events");
  StartDaemon(
      "[daemon]\nenvironment = no\n[commands]\nsecret = --pin (\\d+)\n[hook h]\ncommand = "
      "/bin/sh " +
      Path("hook") + "\n[orchestrator]\naddress = " + server.grpc());
  const auto is_clean =
      AllOf(Not(HasSubstr("hush")), Not(HasSubstr("\"4711\"")), Not(HasSubstr("pin 4711")));
  EXPECT_THAT(Call(0, Words{"run", "--trace-discovery", "-o", Recording(), "--"} + job_), is_clean);
  EXPECT_THAT(AllOfRecording(), AllOf(is_clean, HasSubstr("--api-key=***"),
                                      HasSubstr("--max-tokens=512"), HasSubstr("app:***@db")));
  EXPECT_THAT(server.Get("/api/v1/runs") + server.Get("/api/v1/events"),
              AllOf(is_clean, HasSubstr("***")));
  ASSERT_TRUE(Eventually(
      [&] { return absl::StrContains(ReadFile(Path("events")).value_or(""), "\"finished\""); }));
  EXPECT_THAT(*ReadFile(Path("events")) + daemon_->err() + Call(0, {"list"}), is_clean);

  const Process running(job_);
  Call(0, {"attach", running.id(), "-o", Recording()});
  EXPECT_THAT(AllOfRecording(), AllOf(is_clean, HasSubstr("--api-key=***")));
}

TEST_F(SecretsTest, TheyAreTakenOutWithoutADaemonToo) {
  Run({}, job_);
  EXPECT_THAT(AllOfRecording() + errors_,
              AllOf(Not(HasSubstr("hush")), HasSubstr("--api-key=***")));
}

TEST_F(SecretsTest, TheConfigCanKeepTheProgramsNameAlone) {
  StartDaemon("[daemon]\nenvironment = no\n[commands]\narguments = no");
  Call(0, Words{"run", "-o", Recording(), "--"} + job_);
  EXPECT_THAT(ReportOf(Recording()).run().command(), testing::ElementsAre("sh"));
  EXPECT_THAT(AllOfRecording(), Not(HasSubstr("--password")));
}

}  // namespace
}  // namespace stepscope
