#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const int result = RUN_ALL_TESTS();
  const char* ci = std::getenv("CI");
  if (ci != nullptr && *ci != '\0' && testing::UnitTest::GetInstance()->skipped_test_count() > 0) {
    std::puts("A skipped test is a failure in CI.");
    return 1;
  }
  return result;
}
