// Programs from other linkers, libraries and languages, and files that are not what they seem.
#include <filesystem>
#include <fstream>

#include "tests/live/hard_test.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

constexpr char kChain[] = "main;chain_outer;chain_middle;chain_inner";

class HardBinariesTest : public HardTest {
 protected:
  void Profile(const Words& command, const Words& options = {}) {
    report_ = Run(Words{"--hz", "999"} + options, command);
  }
  // Nearly all samples at `leaf` have a stack that matches.
  void ExpectStacks(const std::string& leaf, const std::string& pattern) {
    EXPECT_GT(ShareMatching(leaf, pattern), 0.95) << Stacks(leaf);
  }
  void ExpectChain(const std::string& program) {
    Profile({program, "8"}, {"--step", "chain_middle"});
    ExpectStacks("chain_inner", std::string("^_start;.*") + kChain);
    EXPECT_GT(Folded("cpu", "chain_inner;"), 0) << "nothing in the C library";
    EXPECT_EQ(Folded("wall", "decoy"), 0);
    EXPECT_EQ(report_.steps_size(), 8);
  }
  std::string Hosted(const std::string& library, const Words& flags = {}) {
    return Chain("host", Words{"-DONLY_MAIN", library} + flags);
  }

  v1::Report report_;
};

TEST_F(HardBinariesTest, AReplacedOrDeletedFileKeepsItsOwnNames) {
  for (const bool in_library : {false, true}) {
    for (const bool replaced : {true, false}) {
      SCOPED_TRACE(testing::Message() << "library " << in_library << ", replaced " << replaced);
      const auto build = [&](const std::string& file, const std::string& name) {
        return in_library ? Library(file, {"-DNAME=" + name}) : Chain(file, {"-DNAME=" + name});
      };
      const std::string file = build("file", "old");
      const Process target({in_library ? Hosted(file, {"-DNAME=old"}) : file, "100000"});
      ASSERT_TRUE(target.Says("ready"));
      replaced ? fs::rename(build("other", "new"), file) : static_cast<void>(fs::remove(file));
      Attach(target.id(), {"--hz", "999", "--step", "old_middle", "--duration", "300ms"});
      ExpectStacks("old_inner", "main;old_outer;old_middle;old_inner");
      EXPECT_EQ(Folded("wall", "new_"), 0);
    }
  }
}

TEST_F(HardBinariesTest, AHiddenFunctionIsNeverChargedToItsNeighbour) {
  const Words flags = {"-g", "-DINNER=static", "-fno-toplevel-reorder"};
  const std::string library = Library("libchain.so", flags);
  const std::string host = Hosted(library);
  Tool({"objcopy", "--only-keep-debug", library, Path("debug")});
  Tool({"objcopy", "--strip-all", "--add-gnu-debuglink=" + Path("debug"), library});
  ExpectChain(host);
  Tool({"objcopy", "--only-keep-debug", Library("other", flags + Words{"-DNAME=other"}),
        Path("debug")});
  Profile({host, "8"});
  ExpectStacks("chain_middle;", "chain_middle;libchain.so\\+0x");
  EXPECT_EQ(Folded("wall", "decoy") + Folded("wall", "other_"), 0);
}

TEST_F(HardBinariesTest, EveryLinkerAndLayoutGivesTheSameFrames) {
  for (const char* linker : {"bfd", "gold", "lld", "mold"}) {
    SCOPED_TRACE(linker);
    const std::string use = std::string("-fuse-ld=") + linker;
    ExpectChain(Chain("pie", {use, "-pie", "-fPIE"}));
    ExpectChain(Chain("fixed", {use, "-no-pie", "-fno-PIE"}));
    ExpectChain(Hosted(Library("libchain.so", {use})));
  }
  for (const char* use : {"-fuse-ld=bfd", "-fuse-ld=lld"}) {
    SCOPED_TRACE(use);
    ExpectChain(Chain("far", {use, "-DFAR", "-no-pie", "-Wl,--section-start=.far=0x2345670"}));
    ExpectChain(Chain("wide", {use, "-Wl,-z,max-page-size=0x200000,-z,noseparate-code"}));
  }
}

TEST_F(HardBinariesTest, TheLinkersStubsHaveTheirCaller) {
  std::ofstream(Path("stubs.c")) << "int abs(int);\n"
                                    "int main(void) { for (int i = 0; i < 1e8; ++i) abs(i); }\n";
  for (const char* use : {"-fuse-ld=bfd", "-fuse-ld=lld", "-fuse-ld=mold"}) {
    SCOPED_TRACE(use);
    Tool({"gcc", "-O2", "-fno-builtin", use, Path("stubs.c"), "-o", Path("stubs")});
    Profile({Path("stubs")});
    ExpectStacks("@plt", "^_start;.*;main;stubs@plt");
  }
}

TEST_F(HardBinariesTest, StaticProgramsHaveWholeStacks) {
  ExpectChain(Chain("static", {"-static"}));
  ExpectChain(Chain("static-pie", {"-static-pie", "-fPIE"}));
}

// musl's own code has neither unwind tables nor frame pointers, and its library is stripped.
TEST_F(HardBinariesTest, MuslHasTrueFramesUpToItsRootOrAMarkedCut) {
  for (const char* linking : {"-static", "-pie"}) {
    SCOPED_TRACE(linking);
    Tool({"musl-gcc", "-O2", linking, Workload("chain.c"), "-o", Path("musl")});
    Profile({Path("musl"), "20"}, {"--step", "chain_middle"});
    EXPECT_EQ(report_.steps_size(), 20);
    const std::string start = "^(_start|\\[cut: [^;]*\\]);(?!.*chain_outer.*chain_outer).*";
    ExpectStacks("chain_inner", start + kChain);
    ExpectStacks("strlen", start + kChain + ";strlen");
  }
}

TEST_F(HardBinariesTest, RustHasReadableNamesInEitherManglingAndItsPanicsFailSteps) {
  for (const Words& mangling : {Words(), Words{"-Csymbol-mangling-version=v0"}}) {
    SCOPED_TRACE(testing::PrintToString(mangling));
    Tool(Words{"rustc", "-O", Workload("chain.rs"), "-o", Path("rust")} + mangling);
    Profile({Path("rust")}, {"--step", "chain::outer"});
    ExpectStacks("inner", "^_start;.*chain::outer;<?chain::Stage<(T|u32)>>?::middle;chain::inner");
    EXPECT_EQ(output_, "caught 4\n");
    EXPECT_EQ(report_.steps_size(), 20);
    EXPECT_EQ(std::ranges::count(report_.steps(), v1::STATUS_FAILED, &v1::Step::status), 4);
  }
}

TEST_F(HardBinariesTest, GoHasWholeStacksEvenStrippedAndIsNeverProbed) {
  std::vector<Words> builds = {{}, {"-ldflags=-s -w"}};
  if (IsFullRun()) builds.push_back({"-buildmode=pie"});  // It compiles Go's runtime anew.
  for (const Words& flags : builds) {
    SCOPED_TRACE(testing::PrintToString(flags));
    Tool(Words{"env", "GOCACHE=" + Path("cache"), "GOPROXY=off", "go", "build", "-o", Path("go")} +
         flags + Words{Workload("chain.go")});
    Profile({Path("go")});
    ExpectStacks("main.inner", "^runtime.goexit;main.main.func1;main.outer;main.middle;main.inner");
    EXPECT_GT(Folded("cpu", "main.inner"), Folded("cpu", "") / 2);
    const v1::FunctionTime middle = FunctionIn(report_.steps().at(0), "main.middle");
    EXPECT_THAT(middle.file(), testing::EndsWith("chain.go"));
    EXPECT_EQ(middle.line(), 20);
    // At the handler's first instruction, the interrupted stack can still be found.
    ExpectStacks("runtime.sigtramp",
                 R"(^(\[cut: [^;]*|runtime.goexit;.*;syscall.RawSyscall);runtime.sigtramp)");

    Process refused({Cli(), "run", "--step", "main.outer", "--", Path("go")});
    EXPECT_NE(refused.Wait(), 0);
    EXPECT_THAT(refused.err(), HasSubstr("Go moves its stacks"));
    EXPECT_THAT(refused.out(), HasSubstr("finished"));
  }
}

TEST_F(HardBinariesTest, SplitFunctionsAppearOnceAndFoldedOrInlinedOnesAreNoted) {
  Tool({"gcc", "-O2", "-g", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all", "-o",
        Path("job"), Workload("folded.c")});
  Process symbols({"nm", Path("job")});
  ASSERT_TRUE(symbols.Says("guarded.part."));
  Profile({Path("job")}, {"--step", "encode", "--step", "sometimes"});
  EXPECT_THAT(errors_, HasSubstr("of the CPU time in sometimes lies outside its steps"));
  EXPECT_THAT(report_.notices(), testing::Contains(HasSubstr("also counts calls of decode")));
  EXPECT_GT(Folded("cpu", "main;guarded"), 0);
  EXPECT_EQ(Folded("cpu", "guarded;guarded"), 0);
}

TEST_F(HardBinariesTest, DebugStringsWithoutAnEndAreLeftUnread) {
  const std::string program = Chain("job", {"-g"});
  Tool({"objcopy", "--dump-section", ".debug_str=" + Path("strings"), program});
  std::ofstream(Path("strings"), std::ios::app) << "no end";
  Tool({"objcopy", "--update-section", ".debug_str=" + Path("strings"), program});
  ExpectChain(program);
  EXPECT_EQ(FunctionIn(report_.steps().at(0), "chain_inner").file(), "");
}

TEST_F(HardBinariesTest, OddUnwindTablesSpoilNoOtherRun) {
  StartDaemon();
  const auto job = StartJob(0);
  const std::string run = RunIn(Call(0, {"attach", job->id(), "--background"}));
  const auto profile = [&](const Words& flags) {
    Call(0, {"run", "--hz", "999", "-o", Recording(), "--", Hosted(Library("libchain.so", flags)),
             "8"});
  };
  profile({"-Wl,--no-eh-frame-hdr"});
  ExpectStacks("chain_inner", std::string("^_start;.*") + kChain);
  profile({"-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer"});
  ExpectStacks("chain_inner", std::string("^_start;.*") + kChain);
  profile({"-fno-asynchronous-unwind-tables"});
  ExpectStacks("chain_inner", std::string("^_start;.*") + kChain);
  profile({"-fno-asynchronous-unwind-tables", "-DINNER=static", "-s"});
  ExpectStacks("libchain.so+", "^\\[cut: no unwind data\\];libchain.so\\+0x");
  Call(0, {"detach", job->id()});
  Fetch(run);
  ExpectStacks("backward", "^_start;.*main;train_step");
}

TEST_F(HardBinariesTest, AFileOfAnotherMountNamespaceIsTheOneReadAndProbed) {
  const std::string outside = Chain("job", {"-DNAME=old"});
  const Process target({"unshare", "--mount", "sh", "-c",
                        R"(mount --bind "$0" "$1" && exec "$1" 100000)",
                        Chain("inside", {"-DNAME=new"}), outside});
  ASSERT_TRUE(target.Says("ready"));
  const v1::Report report =
      Attach(target.id(), {"--hz", "999", "--step", "new_middle", "--duration", "500ms"});
  EXPECT_GT(std::ranges::count(report.steps(), v1::BOUNDARY_EXACT, &v1::Step::boundary), 0);
  ExpectStacks("new_inner", "main;new_outer;new_middle;new_inner");
  EXPECT_EQ(Folded("wall", "old_"), 0);
}

TEST_F(HardBinariesTest, AProgramMayBeInMemoryOrStartedByItsLoader) {
  Process copy({Cli(), "run", "--hz", "999", "-o", Recording(), "--", Workload("hard"), "memory"});
  ASSERT_TRUE(Eventually([&] { return std::ranges::count(copy.out(), '\n') > 20; }));
  ASSERT_EQ(copy.Wait(), 0);
  ExpectStacks("Burn", "^_start;.*main;hard::Ticks");
  Profile({"/lib64/ld-linux-x86-64.so.2", Chain("job"), "8"});
  ExpectStacks("chain_inner", std::string("^_start;.*") + kChain);
}

TEST_F(HardBinariesTest, OddNamesStayText) {
  const std::string program = Path("a b\n\x1b[2J;\xff (deleted)");
  fs::copy(Workload("hard"), program);
  Profile({program, "renamed"}, {"--step", "Tick"});
  EXPECT_GT(report_.steps_size(), 0);
  ExpectStacks("Burn", "^_start;.*main;hard::Renamed\\(\\);hard::Tick");
  EXPECT_THAT(errors_, Not(HasSubstr("\x1b")));

  Profile({Chain("long", {"-DNAME=" + std::string(20'000, 'n')}), "4"});
  EXPECT_GT(Folded("cpu", "nnn...;"), 0);
}

TEST_F(HardBinariesTest, A32BitProgramIsSaidToBeOneAndGetsNoFalseFrames) {
  std::ofstream(Path("job.c")) << "void _start(void) { for (;;) {} }";
  Tool({"gcc", "-m32", "-nostdlib", "-static", Path("job.c"), "-o", Path("job")});
  const Process target({Path("job")});
  const v1::Report report = Attach(target.id(), {"--hz", "999", "--duration", "300ms"});
  EXPECT_GT(Folded("cpu", "[cut: no unwind data];job+0x"), 0) << Stacks("");
  EXPECT_THAT(report.notices(), testing::Contains(HasSubstr("32-bit")));
}

TEST_F(HardBinariesTest, UnusualFramesAreCrossedOrMarked) {
  Profile({Workload("hard"), "frames"}, {"--step", "FiberStep"});
  ExpectStacks("Realigned", "^_start;.*main;hard::Frames\\(\\);hard::Realigned");
  ExpectStacks("NeverReturns", "^_start;.*hard::Frames\\(\\);hard::EndsInACall\\(\\);hard::Never");
  ExpectStacks("OnOtherStack", "^(_start;.*hard::Frames|\\[cut: ).*hard::OnOtherStack\\(\\);Burn");
  ExpectStacks("InFiber", "^(?!.*main;).*hard::FiberStep\\(\\);hard::InFiber");
  EXPECT_EQ(report_.steps_size(), 10);
  EXPECT_EQ(std::ranges::count(report_.steps(), v1::STATUS_OK, &v1::Step::status), 10);
}

TEST_F(HardBinariesTest, HiddenKernelSymbolsLeaveOneFrameAndTheReason) {
  std::ofstream(Path("zeros")) << "0000000000000000 T _stext\n0000000000000000 T vfs_read\n";
  Process run({"unshare", "--mount", "sh", "-c", R"(mount --bind "$0" /proc/kallsyms && exec "$@")",
               Path("zeros"), Cli(), "run", "--hz", "999", "-o", Recording(), "--",
               Workload("load"), "switches", "50000"});
  ASSERT_EQ(run.Wait(), 0) << run.err();
  EXPECT_THAT(run.err(), HasSubstr("kernel.kptr_restrict"));
  ExpectStacks("switches(long);", "^_start;.*;switches\\(long\\);[^\\[]*(\\[kernel\\])? \\d+$");
  EXPECT_GT(Folded("cpu", ";[kernel] "), Folded("cpu", "") / 4);
}

}  // namespace
}  // namespace stepscope
