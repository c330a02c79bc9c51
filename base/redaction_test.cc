#include "base/redaction.h"

#include <gmock/gmock.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace stepscope {
namespace {

// The words have bars between them.
std::string Redacted(const std::string& line, const Redaction& redaction = {}) {
  const std::vector<std::string> words = absl::StrSplit(line, '|');
  return absl::StrJoin(redaction.Apply(words), "|");
}

TEST(Redaction, TakesOutTheSecretAndNothingElse) {
  for (const auto& [line, wanted] : std::vector<std::pair<std::string, std::string>>{
           {"job|--api-key=X|--lr|3", "job|--api-key=***|--lr|3"},
           {"job|--password|two words|next", "job|--password|***|next"},
           {"job|--password=two words|--token|-X", "job|--password=***|--token|***"},
           {"job|postgresql://app:X@db/a", "job|postgresql://app:***@db/a"},
           {"job|--db=mysql://a@b.c:p@s/s@db:3306", "job|--db=mysql://a@b.c:***@db:3306"},
           {"git|clone|https://X@host/a", "git|clone|https://***@host/a"},
           {"job|https://h/a?x=1&sig=X&y=2", "job|https://h/a?x=1&sig=***&y=2"},
           {"env|HF_TOKEN=X|PGPASSWORD=Y|job", "env|HF_TOKEN=***|PGPASSWORD=***|job"},
           {"job|++wandb.api_key=X|--accessKey|Y", "job|++wandb.api_key=***|--accessKey|***"},
           {"java|-Djavax.net.ssl.keyStorePassword=X", "java|-Djavax.net.ssl.keyStorePassword=***"},
           {"sh|-c|job --secret 'a b' -v; A_KEY=X job", "sh|-c|job --secret *** -v; A_KEY=*** job"},
           {"psql|host=db password=X user=a", "psql|host=db password=*** user=a"},
           {R"(job|{"token": "X", "n": 1})", R"(job|{"token": ***, "n": 1})"},
           {"curl|-H|Authorization: Bearer X|-u|a:Y", "curl|-H|Authorization: Bearer ***|-u|a:***"},
           {"mysql|-P3306|-pX|db", "mysql|-P3306|-p***|db"},
           {"mysql|-pX&Y Z|db", "mysql|-p***|db"},
           {"sh|-c|mysqldump -pX a; mysql -pY b", "sh|-c|mysqldump -p*** a; mysql -p*** b"},
           {"job|--extra|--api-key X|--more=--token Y",
            "job|--extra|--api-key ***|--more=--token ***"},
           {"redis-cli|-h|db|-a|X;Y|ping", "redis-cli|-h|db|-a|***|ping"},
           {"sshpass|-p|X|ssh|-p|22", "sshpass|-p|***|ssh|-p|22"},
           {"job|hf_" + std::string(34, 'a'), "job|***"},
           {"job|--password|\xff\xfe", "job|--password|***"}}) {
    EXPECT_EQ(Redacted(line), wanted);
  }
}

TEST(Redaction, LeavesOrdinaryOptions) {
  for (const char* line :
       {"python|train.py|--max-tokens|512|--tokenizer|bert|--password-file|/run/p|--num_passes=2",
        "job|--auth|--verbose|--monkey|1|http://host:8080/a|ssh://git@host/a|s3://bucket/key",
        "mkdir|-p|a||b", ""}) {
    EXPECT_EQ(Redacted(line), line);
  }
}

TEST(Redaction, TheConfigCanAddPatternsOrKeepOnlyTheProgram) {
  EXPECT_EQ(Redacted("job|--pin|12|acme-7|x", {{R"(--pin (\d+))", R"(acme-\d)", "z*"}}),
            "job|--pin|***|***|x");
  EXPECT_EQ(Redacted("/bin/job|a", {.keeps_arguments = false}), "/bin/job");
  EXPECT_EQ(Redacted("worker: a b", {.keeps_arguments = false}), "worker:");
  EXPECT_NE(Redaction::FaultOf("("), "");
}

}  // namespace
}  // namespace stepscope
