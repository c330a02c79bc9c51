#ifndef STEPSCOPE_TESTS_LIVE_PYTHON_TEST_H_
#define STEPSCOPE_TESTS_LIVE_PYTHON_TEST_H_

#include <ostream>
#include <string>
#include <vector>

#include "tests/live/live_test.h"

namespace stepscope {

inline constexpr char kDebianPython[] = "/usr/bin/python3";

struct Python {
  std::string path;
  int minor = 0;
  bool free_threaded = false;
  bool has_torch = false;
  std::string label;  // For a test's name.
};
inline void PrintTo(const Python& python, std::ostream* out) { *out << python.path; }

// Debian's, and those that STEPSCOPE_TEST_PYTHONS lists, if `keep` holds for them.
std::vector<Python> Pythons(bool (*keep)(const Python&));
bool IsReadable(const Python& python);
bool HasGil(const Python& python);
// The first of each version.
std::vector<Python> OneOfEach(std::vector<Python> pythons);
// For long tests: Debian's, the oldest and the newest version. In a full run, one of each.
std::vector<Python> DebianAndExtremes(std::vector<Python> pythons);

// A sample as the recording has it.
struct RecordedSample {
  v1::Sample sample;
  std::vector<v1::Function> functions;  // Root first.
  std::vector<uint32_t> lines;

  // "outer;inner", of the Python frames alone.
  std::string PythonPath() const;
  std::string Path() const;
};

class PythonLiveTest : public LiveTest {
 protected:
  static std::string Shapes() { return Workload("python_shapes.py"); }
  // The line that ends in "# at:MARK".
  static uint32_t LineOf(const std::string& mark, const std::string& script = Shapes());
  static std::string PlaceOf(const std::string& mark);
  std::vector<int64_t> Said(const std::string& word) const { return NumbersAfter(word, output_); }
  std::vector<RecordedSample> Samples() const;
};

class EachPythonTest : public PythonLiveTest, public testing::WithParamInterface<Python> {
 protected:
  v1::Report RunScenario(const Words& options, const Words& scenario, int expected_exit = 0) {
    return Run(options, Words{GetParam().path, Shapes()} + scenario, expected_exit);
  }
};
#define ON_PYTHONS(suite, pythons)                                \
  GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(suite);           \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::ValuesIn(pythons), \
                           [](const auto& run) { return run.param.label; })

}  // namespace stepscope

#endif  // STEPSCOPE_TESTS_LIVE_PYTHON_TEST_H_
