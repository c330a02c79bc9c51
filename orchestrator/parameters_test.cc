#include "orchestrator/parameters.h"

#include <gmock/gmock.h>

#include "proto/query.pb.h"

namespace stepscope {
namespace {

TEST(Parameters, TakeTheSpellingsThatPeopleTry) {
  v1::ListStepsRequest request;
  ASSERT_TRUE(SetFields({{"status", "Failed"},
                         {"order", "ORDER_DURATION"},
                         {"descending", ""},
                         {"offset", "-5"},
                         {"limit", "99999999999999999999"},
                         {"name", ""},
                         {"first_index", "0"},
                         {"from", "1970-01-01T01:00:01.5 01:00"},
                         {"toUnixNs", "7"}},
                        &request)
                  .ok());
  EXPECT_EQ(
      request.ShortDebugString(),
      "filter { status: STATUS_FAILED from_unix_ns: 1500000000 to_unix_ns: 7 first_index: 0 } "
      "order: ORDER_DURATION descending: true offset: -5 limit: 4294967295");
}

TEST(Parameters, AFaultNamesTheRemedy) {
  for (const auto& [parameters, remedy] : std::vector<std::pair<Parameters, std::string>>{
           {{{"ofset", "1"}}, "did you mean offset?"},
           {{{"limit", "-1"}}, "from 0 up"},
           {{{"status", "bad"}}, "one of ok, failed, unfinished"},
           {{{"from", "yesterday"}}, "such as"},
           {{{"name", "\xff"}}, "UTF-8"},
           {{{"brief", "maybe"}}, "true or false"},
           {{{"rank", "1"}, {"rank", "2"}}, "twice"}}) {
    v1::ListStepsRequest request;
    EXPECT_THAT(std::string(SetFields(parameters, &request).message()), testing::HasSubstr(remedy));
  }
}

}  // namespace
}  // namespace stepscope
