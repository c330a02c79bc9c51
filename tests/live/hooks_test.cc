#include <csignal>
#include <fstream>

#include "absl/strings/str_split.h"
#include "proto/hooks.pb.h"
#include "tests/live/python_test.h"
#include "tests/live/service_test.h"
#include "tests/support/substra_stand_in.h"

namespace stepscope {
namespace {

using testing::HasSubstr;

class HooksTest : public ServiceTest {
 protected:
  std::string Script(const std::string& name, const std::string& text) {
    std::ofstream(Path(name)) << text;
    return "command = /bin/sh " + Path(name) + "\n";
  }
  std::string Content(const std::string& name) { return ReadFile(Path(name)).value_or(""); }
  void RunAnything() { Call(0, {"run", "-q", "--", "true"}); }
};

TEST_F(HooksTest, TheCheckRefusesOneThatWouldFail) {
  for (const auto& [lines, cause] :
       {std::pair("command = /no/such", "cannot run /no/such"),
        {"command = /etc/passwd", "may not run"},
        {"command = /bin/cat > log", "no shell"},
        {"command = /bin/cat\nuser = no-such", "no user no-such"},
        {"url = http://127.0.0.1:99999/", "bad value"},
        {"url = http://127.0.0.1/\ntoken_file = /no/token", "/no/token"}}) {
    std::ofstream(Path("config")) << "[hook h]\n" << lines << "\n";
    Process check({Built("daemon/stepscoped"), "--config", Path("config"), "--check"});
    EXPECT_EQ(check.Wait(), 1) << lines;
    EXPECT_THAT(check.err(), HasSubstr(cause));
  }
}

TEST_F(HooksTest, ACommandAndAWebhookGetEachEventAsJson) {
  const Process server({kDebianPython, Workload("webhook_server.py")});
  ASSERT_TRUE(server.Says("\n"));
  // 127.0.0.1, as an IPv6 address.
  const std::string url =
      absl::StrCat("http://[::ffff:7f00:1]:", std::stoi(server.out()), "/in?a=b%20c");
  std::ofstream(Path("token")) << "secret\r\n";
  StartDaemon("[daemon]\nenvironment = no\n[hook file]\n" +
              Script("append", "cat >>" + Path("events")) + "[hook web]\nurl = " + url +
              "\nevents = run\ntoken_file = " + Path("token"));
  Call(0, {"diagnose", "-q", "--job", "$(touch x)\"", "--", kDebianPython, Workload("pipelines.py"),
           "threads", "1", "io", "1"});
  EXPECT_TRUE(Eventually([&] {
    return server.out().ends_with("}\n") && Content("events").ends_with("\n") &&
           absl::StrContains(Content("events"), "\"finished\"");
  })) << daemon_->err();

  Words kinds;
  for (const absl::string_view line : absl::StrSplit(Content("events"), '\n', absl::SkipEmpty())) {
    const auto event = FromJson<v1::HookEvent>(std::string(line));
    EXPECT_EQ(event.run().job(), "$(touch x)\"");
    if (event.event() != "finding" || event.finding().stages_size() > 0)
      kinds.push_back(event.event() + event.stage().name());
  }
  EXPECT_THAT(kinds,
              testing::ElementsAre("finding", "stagefetch", "stagedecode", "stagestore", "run"));
  const Words post = absl::StrSplit(server.out(), '\n', absl::SkipEmpty());
  ASSERT_THAT(post, testing::ElementsAre(testing::_, "/in?a=b%20c", "Bearer secret", testing::_));
  const auto finished = FromJson<v1::HookEvent>(post[3]).finished();
  EXPECT_EQ(finished.end().reason(), v1::RunEnd::REASON_TARGET_EXITED);
  EXPECT_GT(finished.summary().wait_sample_count(), 0);
  EXPECT_THAT(finished.findings(0).text(), HasSubstr("Stage decode"));
}

TEST_F(HooksTest, AHookHasNoCapabilityDescriptorOrVariableOfTheDaemons) {
  options_.environment = {"DAEMONS_SECRET=1"};
  const std::string look =
      Script("look", "{ cat /proc/self/status; ls /proc/$$/fd | wc -l; env; echo end; } >" +
                         Path("seen-$(id -u)"));
  StartDaemon("[hook a]\n" + look + "[hook b]\nuser = root\n" + look);
  RunAnything();
  for (const char* file : {"seen-65534", "seen-0"}) {
    ASSERT_TRUE(Eventually([&] { return Content(file).ends_with("end\n"); })) << daemon_->err();
    for (const char* set : {"Inh", "Prm", "Eff", "Bnd", "Amb"})
      EXPECT_THAT(Content(file), HasSubstr(absl::StrCat("Cap", set, ":\t0000000000000000")));
    EXPECT_THAT(
        Content(file),
        testing::AllOf(HasSubstr("NoNewPrivs:\t1"), HasSubstr("STEPSCOPE_EVENT=run"),
                       testing::ContainsRegex("\n[3-7]\n"), testing::Not(HasSubstr("SECRET"))));
  }
}

TEST_F(HooksTest, OneThatHangsOrFailsIsReportedAndHoldsNothingUp) {
  StartDaemon("[hook slow]\ntimeout = 500ms\n" +
              Script("slow", "sleep 600 & echo $! >" + Path("child") + "; wait") + "[hook bad]\n" +
              Script("bad", "echo no room >&2; exit 3") + "[hook missing]\ncommand = /no/such\n" +
              "[rule shells]\ncommand = *" + Path("slow") + "\n");
  RunAnything();
  EXPECT_TRUE(daemon_->Says("hook bad failed on a run event: exit status 3: no room"))
      << daemon_->err();
  EXPECT_TRUE(daemon_->Says("cannot run /no/such")) << daemon_->err();
  ASSERT_TRUE(daemon_->Says("hook slow failed on a run event: it was killed after 500 ms"))
      << daemon_->err();
  const std::string child(absl::StripAsciiWhitespace(Content("child")));
  EXPECT_TRUE(
      Eventually([&] { return ReadFile("/proc/" + child + "/cmdline").value_or("").empty(); }));
  EXPECT_THAT(daemon_->err(), testing::Not(HasSubstr("for rule shells")));
}

class SubstraTest : public ServiceTest {
 protected:
  void Certify(const std::string& name, const std::string& subject) {
    Words command = {
        "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
        "-noenc"};
    command = command +
              Words{"-subj", subject, "-keyout", Path(name + ".key"), "-out", Path(name + ".pem")};
    if (name != "ca")
      command = command + Words{"-CA",          Path("ca.pem"), "-CAkey",
                                Path("ca.key"), "-addext",      "subjectAltName=IP:127.0.0.1"};
    ASSERT_EQ(Process(command).Wait(), 0);
  }
  void RunSteps(const Words& options, const Words& names_and_keys) {
    Call(0, Words{"run", "-q"} + options +
                Words{"--", "env", "PYTHONPATH=" + Built("sdk/python"), kDebianPython, "-B",
                      Workload("named.py"), "substra"} +
                names_and_keys);
  }
};

TEST_F(SubstraTest, NamedStepsArriveOnceOverMutualTlsAlthoughAReplyIsLost) {
  Certify("ca", "/CN=ca");
  Certify("server", "/CN=server");
  Certify("own", "/O=MyOrg1MSP/CN=node");
  Certify("other", "/O=MyOrg2MSP/CN=MyOrg1MSP");
  SubstraStandIn server(*ReadTlsFiles({Path("ca.pem"), Path("server.pem"), Path("server.key")}));
  const std::string key = "0f2e6c1a-7b1d-4c5e-9a3b-2d4f6a8c0e1b";
  const std::string unknown = "11111111-2222-3333-4444-555555555555";
  server.AddFunction(key);
  server.Inject(SubstraStandIn::Fault::kLoseReply);
  const auto config = [&](const std::string& identity) {
    return absl::StrCat("[substra]\naddress = ", server.address(),
                        "\nmspid = MyOrg1MSP\nchannel = mychannel\ntls_ca = ", Path("ca.pem"),
                        "\ntls_cert = ", Path(identity + ".pem"),
                        "\ntls_key = ", Path(identity + ".key"));
  };
  StartDaemon();
  RunSteps({}, {"save_function", key});

  StartDaemon(config("other"));
  RunSteps({}, {"build_image", key, "build_image", key, "build_image", unknown, "save_function", "",
                "train", key});
  ASSERT_TRUE(daemon_->Says("OE0102")) << daemon_->err();
  daemon_->Signal(SIGKILL);
  daemon_->Wait();

  StartDaemon(config("own"));
  ASSERT_TRUE(daemon_->Says("did arrive")) << daemon_->err();
  EXPECT_TRUE(daemon_->Says("has no function with that key"));
  EXPECT_EQ(server.steps().size(), 1);
  RunSteps({"--key", key}, {"build_image", "", "save_function", ""});
  ASSERT_TRUE(daemon_->Says("save_function of " + key + " is registered")) << daemon_->err();
  EXPECT_EQ(server.register_calls(), 2);
  EXPECT_GE(server.steps().at(1).duration(), 20'000);
  EXPECT_FALSE(server.has_stalled_backends());
}

}  // namespace
}  // namespace stepscope
