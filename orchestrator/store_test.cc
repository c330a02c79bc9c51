#include "orchestrator/store.h"

#include <gmock/gmock.h>
#include <sqlite3.h>

#include <cstdio>

#include "tests/support/protos.h"

namespace stepscope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class StoreTest : public testing::Test {
 protected:
  ~StoreTest() override { std::remove(path_.c_str()); }

  std::vector<uint64_t> Indexes(Store& store, const Page& page) {
    std::vector<uint64_t> indexes;
    const auto response = store.ListSteps("run1", page);
    for (const v1::Step& step : response->steps()) indexes.push_back(step.index());
    return indexes;
  }
  void Sql(const char* sql) {
    sqlite3* database = nullptr;
    sqlite3_open(path_.c_str(), &database);
    EXPECT_EQ(sqlite3_exec(database, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(database);
  }

  const std::string path_ = testing::TempDir() + "/store.db";
};

TEST_F(StoreTest, StepsComeBackInStartOrderOnceEachAfterAReopen) {
  {
    const auto store = *OpenSqliteStore(path_);
    for (const int sequence : {2, 0, 1, 3}) EXPECT_TRUE(*store->Add(OneStepBatch(sequence)));
    EXPECT_FALSE(*store->Add(OneStepBatch(1)));
    EXPECT_TRUE(*store->Add(OneStepBatch(0, "run2")));
  }
  const auto store = *OpenSqliteStore(path_);
  EXPECT_EQ(store->GetRun("run1")->run().summary().step_count(), 4);
  EXPECT_EQ(store->ListRuns({})->pagination().total(), 2);
  EXPECT_EQ(store->ListSteps("run1", {})->steps(0).functions(0).name(), "work()");
  EXPECT_THAT(Indexes(*store, {}), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(Indexes(*store, {1, 2}), ElementsAre(1, 2));
  EXPECT_THAT(Indexes(*store, {-1, 2}), ElementsAre(3));
  EXPECT_THAT(Indexes(*store, {4, 2}), ElementsAre());
  EXPECT_TRUE(absl::IsNotFound(store->GetRun("x' OR 1=1 --").status()));
}

TEST_F(StoreTest, AMalformedBatchChangesNothing) {
  const auto store = *OpenSqliteStore(path_);
  v1::Batch batch = OneStepBatch(0);
  batch.mutable_samples(0)->set_stack(99);
  EXPECT_TRUE(absl::IsInvalidArgument(store->Add(batch).status()));
  EXPECT_EQ(store->ListRuns({})->runs_size(), 0);
}

TEST_F(StoreTest, RefusesAnotherProgramsDatabase) {
  Sql("CREATE TABLE precious (x)");
  EXPECT_THAT(std::string(OpenSqliteStore(path_).status().message()), HasSubstr("another program"));
}

TEST_F(StoreTest, RefusesANewerVersion) {
  ASSERT_TRUE(OpenSqliteStore(path_).ok());
  Sql("PRAGMA user_version = 99");
  EXPECT_THAT(std::string(OpenSqliteStore(path_).status().message()), HasSubstr("newer stepscope"));
}

}  // namespace
}  // namespace stepscope
