#include "tests/live/python_test.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "exporter/recording.h"

namespace stepscope {
namespace {

constexpr char kDescribe[] =
    "import importlib.util, sys, sysconfig\n"
    "print(sys.version_info[1], sysconfig.get_config_var('Py_GIL_DISABLED') or 0,\n"
    "      int(bool(importlib.util.find_spec('torch'))))";

std::vector<Python> FindPythons() {
  const char* listed = std::getenv("STEPSCOPE_TEST_PYTHONS");
  std::vector<Python> pythons;
  for (const absl::string_view path : std::vector<std::string>(absl::StrSplit(
           absl::StrCat(kDebianPython, ":", listed == nullptr ? "" : listed), ':'))) {
    Python python{.path = std::string(path)};
    if (access(python.path.c_str(), X_OK) != 0) continue;
    Process process({python.path, "-c", kDescribe});
    if (process.Wait() != 0) continue;
    std::istringstream(process.out()) >> python.minor >> python.free_threaded >> python.has_torch;
    python.label = pythons.empty()
                       ? "Debian"
                       : absl::StrCat("Python3", python.minor, python.free_threaded ? "t" : "", "_",
                                      pythons.size());
    pythons.push_back(std::move(python));
  }
  return pythons;
}

}  // namespace

std::vector<Python> Pythons(bool (*keep)(const Python&)) {
  static const auto* const all = new std::vector<Python>(FindPythons());
  std::vector<Python> kept;
  std::ranges::copy_if(*all, std::back_inserter(kept), keep);
  return kept;
}

bool IsReadable(const Python& python) {
  return python.minor >= 9 && python.minor <= (python.free_threaded ? 14 : 15);
}
bool HasGil(const Python& python) { return IsReadable(python) && !python.free_threaded; }

std::vector<Python> OneOfEach(std::vector<Python> pythons) {
  std::set<std::pair<int, bool>> seen;
  std::erase_if(pythons, [&](const Python& python) {
    return !seen.emplace(python.minor, python.free_threaded).second;
  });
  return pythons;
}

std::vector<Python> DebianAndExtremes(std::vector<Python> pythons) {
  pythons = OneOfEach(std::move(pythons));
  if (IsFullRun() || pythons.empty()) return pythons;
  const int oldest = std::ranges::min(pythons, {}, &Python::minor).minor;
  const int newest = std::ranges::max(pythons, {}, &Python::minor).minor;
  std::erase_if(pythons, [&](const Python& python) {
    return python.path != kDebianPython && python.minor != oldest && python.minor != newest;
  });
  return pythons;
}

std::string RecordedSample::PythonPath() const {
  std::string path;
  for (const v1::Function& function : functions) {
    if (function.kind() != v1::FUNCTION_KIND_PYTHON) continue;
    absl::StrAppend(&path, path.empty() ? "" : ";", function.name());
  }
  return path;
}

std::string RecordedSample::Path() const {
  std::string path;
  for (const v1::Function& function : functions) {
    absl::StrAppend(&path, path.empty() ? "" : ";", function.name());
  }
  return path;
}

uint32_t PythonLiveTest::LineOf(const std::string& mark, const std::string& script) {
  std::ifstream file(script);
  uint32_t number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    if (line.ends_with("# at:" + mark)) return number;
  }
  ADD_FAILURE() << "no line is marked " << mark;
  return 0;
}

std::string PythonLiveTest::PlaceOf(const std::string& mark) {
  return absl::StrCat("python_shapes.py:", LineOf(mark));
}

std::vector<RecordedSample> PythonLiveTest::Samples() const {
  std::vector<RecordedSample> samples;
  const UniqueFd file(open(Recording().c_str(), O_RDONLY | O_CLOEXEC));
  const auto read = ReadRecording(file.get(), "recording", [&](const v1::Batch& batch) {
    for (const v1::Sample& sample : batch.samples()) {
      RecordedSample& recorded = samples.emplace_back(sample);
      for (int node = static_cast<int>(sample.stack()); node != 0;
           node -= static_cast<int>(batch.stacks().parent_distance(node - 1))) {
        const v1::Frame& frame = batch.frames(static_cast<int>(batch.stacks().frame(node - 1)));
        recorded.functions.push_back(batch.functions(static_cast<int>(frame.function())));
        recorded.lines.push_back(frame.line());
      }
      std::ranges::reverse(recorded.functions);
      std::ranges::reverse(recorded.lines);
    }
  });
  EXPECT_TRUE(read.ok());
  return samples;
}

}  // namespace stepscope
