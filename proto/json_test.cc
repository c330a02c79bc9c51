#include "proto/json.h"

#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>

#include <cmath>

#include "proto/stored.pb.h"
#include "tests/support/protos.h"

namespace stepscope {
namespace {

namespace util = google::protobuf::util;

template <typename Message>
void ExpectReadBack(const Message& message) {
  Message parsed;
  ASSERT_TRUE(util::JsonStringToMessage(ToJson(message), &parsed).ok()) << ToJson(message);
  EXPECT_EQ(parsed.DebugString(), message.DebugString());
}

TEST(Json, IsWhatProtobufsOwnPrinterWrites) {
  v1::Batch batch = OneStepBatch(3);
  batch.add_notices("operator<< \"é\" \\ \x01 \x7f \xc2\x9b");
  batch.mutable_end()->set_reason(static_cast<v1::RunEnd::Reason>(99));
  batch.mutable_steps(0)->clear_functions();
  util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  std::string theirs;
  ASSERT_TRUE(util::MessageToJsonString(batch, &theirs, options).ok());
  EXPECT_EQ(ToJson(batch), theirs);
}

TEST(Json, EveryKindOfFieldIsReadBack) {
  v1::Batch batch = OneStepBatch(UINT64_MAX / 4'000'000'000'000);
  batch.mutable_run()->set_rank(0);
  batch.mutable_run()->set_unix_offset_ns(INT64_MIN);
  batch.add_notices(std::string("line\nfeed\0zero", 14));
  for (const double share : {0.1, 1e-300, HUGE_VAL}) batch.add_adjustments()->set_cpu_share(share);
  batch.mutable_adjustments(0)->set_hz(0);
  ExpectReadBack(batch);
  v1::Cursor cursor;
  cursor.set_query("\xff\xfe bytes");
  ExpectReadBack(cursor);
}

}  // namespace
}  // namespace stepscope
