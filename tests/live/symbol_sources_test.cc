// Names that are not in a program's own symbol table.
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tests/live/hard_test.h"
#include "tests/live/python_test.h"

namespace stepscope {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr char kNamedChain[] = "main;chain_outer;chain_middle;chain_inner";
constexpr char kChainsBuildId[] = "0123456789abcdef0123456789abcdef01234567";

class SymbolSourcesTest : public HardTest {
 protected:
  // Records a stripped build, and leaves its debug file where nothing looks by itself.
  void RecordStripped() {
    const std::string program =
        Chain("chain", {"-g", absl::StrCat("-Wl,--build-id=0x", kChainsBuildId)});
    std::filesystem::create_directories(Path("symbols/deep"));
    Tool({"objcopy", "--only-keep-debug", program, DebugFile()});
    Tool({"strip", program});
    Run({}, {program, "50"});
    std::filesystem::remove(program);
    ASSERT_EQ(Folded("cpu", "chain_inner"), 0);
  }
  std::string DebugFile() const { return Path("symbols/deep/any name"); }
  std::string Printed(const Words& arguments, const Words& environment = {}) {
    Process cli(Words{Cli()} + arguments, {environment});
    EXPECT_EQ(cli.Wait(), 0) << cli.err();
    return cli.out() + cli.err();
  }
};

TEST_F(SymbolSourcesTest, MiniDebugInfoNamesAStrippedProgram) {
  const std::string program = Chain("chain", {"-g"});
  Tool({"objcopy", "--only-keep-debug", program, Path("mini")});
  Tool({"objcopy", "--strip-debug", Path("mini")});
  Tool({"xz", Path("mini")});
  Tool({"objcopy", "--strip-all", "--add-section", ".gnu_debugdata=" + Path("mini.xz"), program});
  EXPECT_EQ(Run({"--step", "chain_middle"}, {program, "30"}).steps_size(), 30);
  EXPECT_GT(ShareMatching("main", kNamedChain), 0.9) << Stacks("");
}

TEST_F(SymbolSourcesTest, SplitDwarfGivesInlinedFunctions) {
  std::ofstream(Path("split.c"))
      << "volatile long sink;\n"
         "static inline __attribute__((always_inline)) void folded_in(void) {\n"
         "  for (long i = 0; i < 200000000; ++i) sink = sink * 31 + i;\n}\n"
         "int main(void) { folded_in(); }\n";
  for (const char* compiler : {"gcc", "clang"}) {
    for (const char* version : {"-gdwarf-4", "-gdwarf-5"}) {
      SCOPED_TRACE(absl::StrCat(compiler, " ", version));
      Tool({"env", "-C", Path(""), compiler, "-O2", version, "-gsplit-dwarf", "-c", "split.c"});
      Tool({"gcc", Path("split.o"), "-o", Path("split")});
      Run({}, {Path("split")});
      EXPECT_GT(ShareMatching("main", "main;folded_in"), 0.9) << Stacks("");
    }
  }
}

TEST_F(SymbolSourcesTest, EachUnitOfADwarfPackageHasItsInlinedFunctions) {
  const auto compile = [&](const std::string& name, const std::string& caller,
                           const std::string& rest) {
    std::ofstream(Path(name + ".c"))
        << "static volatile long sink;\nvoid other(void);\n"
        << "static inline __attribute__((always_inline)) void " << name << "(void) {\n"
        << "  for (long i = 0; i < 200000000; ++i) sink = sink * 31 + i;\n}\n"
        << caller << "(void) { " << name << "(); " << rest << " }\n";
    Tool({"env", "-C", Path(""), "gcc", "-O2", "-gdwarf-4", "-gsplit-dwarf", "-c", name + ".c"});
  };
  compile("first", "int main", "other();");
  compile("second", "void other", "");
  Tool({"gcc", Path("first.o"), Path("second.o"), "-o", Path("job")});
  Tool({"dwp", Path("first.dwo"), Path("second.dwo"), "-o", Path("job.dwp")});
  for (const char* name : {"first.dwo", "second.dwo"}) std::filesystem::remove(Path(name));
  Run({}, {Path("job")});
  EXPECT_GT(Folded("cpu", "main;first"), 0) << Stacks("");
  EXPECT_GT(Folded("cpu", "other;second"), 0) << Stacks("");
}

TEST_F(SymbolSourcesTest, AJitdumpNamesGeneratedCode) {
  // Its PID is in the file's name, and there is no perf map.
  constexpr char kScript[] = R"js(
      function mixBits(n) { let x = 1; for (let i = 0; i < n; i++) x = (x * 31 + i) | 0; return x; }
      for (const end = Date.now() + 1500; Date.now() < end; ) mixBits(1e6);)js";
  Run({}, {"env", "-C", Path(""), "node", "--perf-prof", "--no-turbo-inlining", "-e", kScript});
  EXPECT_GT(Folded("cpu", "mixBits"), Folded("cpu", "") / 2) << Stacks("");
}

TEST_F(SymbolSourcesTest, AFolderNamesFramesLaterByTheirBuildId) {
  RecordStripped();
  const Words symbols = {"--symbols", Path("symbols")};
  EXPECT_THAT(Printed(Words{"export", Recording(), "--format", "folded"} + symbols),
              HasSubstr(kNamedChain));
  EXPECT_THAT(Printed(Words{"report", Recording()} + symbols),
              testing::ContainsRegex("chain_inner +chain.c:[0-9]+"));
  EXPECT_THAT(Printed(Words{"export", Recording(), "--format", "html"} + symbols),
              HasSubstr("chain_inner"));
  Tool({"objcopy", "--only-keep-debug", Chain("other", {"-g", "-DNAME=other"}), DebugFile()});
  EXPECT_THAT(Printed(Words{"export", Recording(), "--format", "folded"} + symbols),
              testing::AllOf(HasSubstr("--symbols has no file"), Not(HasSubstr("other_"))));
}

TEST_F(SymbolSourcesTest, DebuginfodIsAskedByReadersAndNeverByTheRecorder) {
  Process server({kDebianPython, Workload("symbol_server.py"), DebugFile(), kChainsBuildId});
  ASSERT_TRUE(server.Says("ready"));
  const Words asking = {"DEBUGINFOD_URLS=" + server.out().substr(0, server.out().find(' ')),
                        "DEBUGINFOD_CACHE_PATH=" + Path("cache"), "no_proxy=127.0.0.1"};
  RecordStripped();
  options_.environment = asking;
  StartDaemon();
  const std::string stripped = Chain("stripped", {"-s"});
  Call(0, {"run", "-q", "--", stripped, "20"});
  EXPECT_EQ(server.err(), "");
  EXPECT_THAT(Printed({"export", Recording(), "--format", "folded"}, asking),
              HasSubstr(kNamedChain));
}

}  // namespace

}  // namespace stepscope
