#include "collector/elf/demangle.h"

#include <gtest/gtest.h>

namespace stepscope {
namespace {

TEST(Demangle, CopiesAndVersionsAreOneFunction) {
  EXPECT_EQ(Demangle("_Z10train_stepi.part.0.cold"), "train_step(int)");
  EXPECT_EQ(Demangle("clock_nanosleep@@GLIBC_2.17"), "clock_nanosleep");
  EXPECT_EQ(Demangle("main.main"), "main.main");
  EXPECT_EQ(Demangle("_Zjunk"), "_Zjunk");
  EXPECT_EQ(Demangle("_ZN3job4step17h0123456789abcdefE"), "job::step");
}

TEST(Demangle, CythonsNamesAreThoseOfItsSource) {
  EXPECT_EQ(Demangle("__pyx_pw_6pandas_5_libs_5algos_13rank_1d"), "pandas._libs.algos.rank_1d");
  EXPECT_EQ(Demangle("__pyx_fuse_0__pyx_f_4tree_8Splitter__split"), "tree.Splitter._split");
  EXPECT_EQ(Demangle("_ZL17__pyx_pf_3job_runP7_object"), "job.run");
  EXPECT_EQ(Demangle("__pyx_tp_new_array"), "__pyx_tp_new_array");
}

TEST(Demangle, RustInBothManglings) {
  EXPECT_EQ(Demangle("_ZN3job14Stage$LT$T$GT$3run17h0123456789abcdefE"), "job::Stage<T>::run");
  EXPECT_EQ(Demangle("_RNvCs1FGxyzAB_3job12PDFGenerator.llvm.12"), "job::PDFGenerator");
}

TEST(Demangle, NamesThatWouldTakeForEverAreCutOrLeft) {
  std::string doubling = "_Z1f1AIiiE";
  for (const char previous : std::string("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
    doubling += std::string("S_IS") + previous + "_S" + previous + "_E";
  EXPECT_TRUE(Demangle(doubling).starts_with("f(A<int, int>, A<A<"));
  EXPECT_LT(Demangle(doubling).size(), 10'000);
  const std::string lifetimes = "_RNvMINtC1a1bFGzzzzzzzzzz_EuEu1f";
  EXPECT_EQ(Demangle(lifetimes), lifetimes);
}

TEST(Demangle, PlainNames) {
  EXPECT_EQ(PlainName("std::pair<int, int> ns::T<float>::Step<1>(int, void (*)()) const"),
            "ns::T::Step");
  EXPECT_EQ(PlainName("(anonymous namespace)::load[abi:cxx11]()"), "load");
  EXPECT_EQ(PlainName("Net::operator()(int)"), "Net::operator()");
  EXPECT_EQ(PlainName("operator<<(A&, B)"), "operator<<");
  EXPECT_EQ(PlainName("run()::{lambda()#1}::operator()() const"), "run::{lambda#1}::operator()");
}

}  // namespace
}  // namespace stepscope
