#include "steps/step_spec.h"

#include <gtest/gtest.h>

namespace stepscope {
namespace {

bool Matches(const std::string& text, const char* symbol) {
  return StepSpec::Parse(text, false, 0)->Matches(symbol);
}

TEST(StepSpec, ScopesAndParametersAreOptional) {
  const char* symbol = "_ZN2ns7TrainerIfE4StepEi";  // ns::Trainer<float>::Step(int)
  for (const char* text :
       {"Step", "Trainer::Step", "ns::Trainer<float>::Step", "Step(int)", symbol}) {
    EXPECT_TRUE(Matches(text, symbol)) << text;
  }
  for (const char* text : {"tep", "Trainer", "r::Step", "Step()", "Trainer<int>::Step"}) {
    EXPECT_FALSE(Matches(text, symbol)) << text;
  }
  EXPECT_FALSE(Matches("run", "_ZZ3runvENKUlvE_clEv")) << "a lambda inside it";
}

TEST(StepSpec, PythonNamesMayHaveTheirClassModuleOrFile) {
  const auto matches = [](const char* text) {
    const StepSpec spec = *StepSpec::Parse(text, false, 0);
    const char* path = "/lib/optim/adam.py";
    return spec.MatchesPythonFile(path) && spec.MatchesPython("make.<locals>.Adam.step", path);
  };
  for (const char* text : {"step", "Adam.step", "make.Adam.step", "optim.adam.make.Adam.step",
                           "adam.py:step", "optim.adam:step", "../x/../optim/adam.py:step",
                           "./optim/adam.py:make.<locals>.Adam.step"}) {
    EXPECT_TRUE(matches(text)) << text;
  }
  for (const char* text : {"tep", "dam.step", "Adam", "dam.py:step", "other/adam.py:step"}) {
    EXPECT_FALSE(matches(text)) << text;
  }
  EXPECT_FALSE(StepSpec::Parse("Adam.step", false, 0)->MayBeNative());
  EXPECT_FALSE(StepSpec::Parse("Adam::Step", false, 0)->MayBePython());
}

TEST(StepSpec, FilesAndLines) {
  EXPECT_EQ(StepSpec::Parse("src/a.cc:42", true, 0)->line, 42);
  EXPECT_EQ(StepSpec::Parse("<string>:4", true, 0)->file, "<string>");
  EXPECT_EQ(StepSpec::Parse("a.cc:ns::f", false, 0)->function, "ns::f");
  for (const char* bad : {"a.cc:42", "a.cc:", ":f", " "})
    EXPECT_FALSE(StepSpec::Parse(bad, false, 0).ok()) << bad;
}

}  // namespace
}  // namespace stepscope
