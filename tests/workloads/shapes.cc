// Functions and processes of many shapes. Usage: shapes CASE [ARGUMENT...]
// For each call that it times, it prints "call NAME TID START_UNIX_NS END_UNIX_NS CPU_NS FAILED".
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cinttypes>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "tests/workloads/work.h"

extern "C" void linked_step(int ms);

namespace shapes {

template <typename Call>
void Timed(const char* name, const Call& call) {
  bool failed = false;
  const int64_t start = Now(CLOCK_REALTIME);
  const int64_t cpu = Now(CLOCK_THREAD_CPUTIME_ID);
  try {
    call();
  } catch (const std::runtime_error&) {
    failed = true;
  }
  const int64_t used = Now(CLOCK_THREAD_CPUTIME_ID) - cpu;
  dprintf(STDOUT_FILENO, "call %s %d %" PRId64 " %" PRId64 " %" PRId64 " %d\n", name, gettid(),
          start, Now(CLOCK_REALTIME), used, static_cast<int>(failed));
}

FRAME void Plain() {
  Burn(2);
  sink = 1;
}

FRAME void Outer() {
  for (int i = 0; i < 2; ++i) Timed("Plain", Plain);
  sink = 1;
}

FRAME void Recurse(int depth) {
  Burn(1);
  if (depth > 0) Timed("Recurse", [=] { Recurse(depth - 1); });
}

FRAME int Branches(int i) {
  switch (i % 7) {
    case 0:
      return 1;
    case 1:
      Nap(1);
      return static_cast<int>(sink);
    case 2:
      throw std::runtime_error("thrown");
    case 3:
      try {
        Burn(1);
        throw std::runtime_error("caught inside");
      } catch (const std::runtime_error&) {
        return 3;
      }
    case 4:
      sink = 4;
      return 9;
    default:
      Burn(1);
      return i;
  }
}

FRAME void Tail(int ms) {
  sink = 1;
  Burn(ms);
}

FRAME void TailByPointer(int ms) {
  sink = 2;
  Nap(ms);
}

FRAME void TailToStep() {
  sink = 3;
  Plain();
}

// The kernel cannot probe an atomic instruction: here one is first, and one follows a call.
std::atomic<int> counter;
FRAME void Atomic() { ++counter; }
FRAME void CallsTail() {
  Tail(1);
  ++counter;
}

FRAME void NestedLoops(int outer, int inner) {
  std::printf("line %d\n", __LINE__ + 1);
  for (int i = 0; i < outer; ++i) {
    for (int j = 0; j < inner; ++j) {
      Nap(1);
    }
    Nap(1);
  }
}

std::jmp_buf escape;
FRAME void Jumps() {
  Burn(1);
  std::longjmp(escape, 1);
}

FRAME void Dies(const std::string& how) {
  Burn(2);
  if (how == "crash") std::raise(SIGKILL);
  std::exit(std::stoi(how));
}

FRAME void Forks() {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  int status = -1;
  if (waitpid(child, &status, 0) != child || status != 0) std::abort();
  std::thread([] {}).join();
}

FRAME void Stuck(std::mutex* lock) {
  lock->lock();
  sink = 1;
}

FRAME void Deep(int depth) {
  depth == 0 ? Burn(200) : Deep(depth - 1);
  sink = 1;
}

FRAME void Wide() {
  volatile uint8_t locals[200 << 10];
  locals[0] = 1;
  Burn(200);
  sink = locals[0];
}

[[gnu::always_inline]] inline void AlwaysInlined() {
  Burn(200);
  sink = 1;
}

FRAME void HasInlined() {
  AlwaysInlined();
  sink = 2;
}

FRAME void Loops(int passes) {
  std::printf("line %d\n", __LINE__ + 2);
  for (int i = 0; i < passes; ++i) {
    Burn(2);
    Nap(1);
  }
}

void Repeat(int count, const char* name, void (*function)()) {
  for (int i = 0; i < count; ++i) Timed(name, function);
}

bool InputClosed() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, 0) > 0;
}

uint8_t FirstByteOf(int (*function)(int)) {
  return *reinterpret_cast<const volatile uint8_t*>(function);
}

// Throws, forks, sleeps and starts threads until its input closes, and says when it has a probe.
void Endure() {
  const uint8_t original = FirstByteOf(Branches);
  bool probed = false;
  Announce("ready");
  for (int i = 0; !InputClosed(); ++i) {
    Timed("Branches", [=] { Branches(i); });
    if (i % 5 == 0) Timed("Forks", Forks);
    Nap(2);
    if (probed != (FirstByteOf(Branches) != original))
      Announce((probed = !probed) ? "probed" : "clean");
  }
}

void Functions() {
  for (int i = 0; i < 21; ++i) {
    Timed("Outer", Outer);
    Timed("Recurse", [] { Recurse(3); });
    Timed("Branches", [=] { Branches(i); });
    Timed("Tail", [] { Tail(1), sink = 1; });
    Timed("linked_step", [] { linked_step(1); });
  }
}

void InThreads(int count, const std::function<void()>& body) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body);
  for (std::thread& thread : threads) thread.join();
}

// Long enough for probes to follow a fork, an exec or a dlopen, even on a busy host.
void LetProbesCatchUp() { Nap(400); }

void Plugins(const std::vector<std::string>& paths_and_names) {
  for (size_t i = 0; i + 1 < paths_and_names.size(); i += 2) {
    void* library = dlopen(paths_and_names[i].c_str(), RTLD_NOW);
    const char* name = paths_and_names[i + 1].c_str();
    const auto step = reinterpret_cast<void (*)(int)>(dlsym(library, name));
    LetProbesCatchUp();
    for (int call = 0; call < 10; ++call) Timed(name, [=] { step(10 + 10 * static_cast<int>(i)); });
    dlclose(library);
  }
}

void Children() {
  for (int i = 0; i < 3; ++i) {
    if (fork() != 0) continue;
    if (i == 0) execl("/proc/self/exe", "shapes", "late", nullptr);
    LetProbesCatchUp();
    Repeat(5, "Plain", Plain);
    _exit(0);
  }
  while (wait(nullptr) > 0) {
  }
}

void Deadlock() {
  static std::mutex lock;
  lock.lock();
  std::thread(Stuck, &lock).detach();
  Nap(100);
  Announce("ready");
  char byte = 0;
  _exit(static_cast<int>(read(STDIN_FILENO, &byte, 1)));
}

// Two threads on one CPU, each of which prints the kernel's own count of its run-queue time.
void Contend() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  InThreads(2, [] {
    Burn(300);
    Nap(100);
    char text[128] = {};
    std::FILE* file = std::fopen("/proc/thread-self/schedstat", "r");
    if (std::fgets(text, sizeof text, file) != nullptr)
      dprintf(STDOUT_FILENO, "schedstat %d %s", gettid(), text);
    std::fclose(file);
  });
}

}  // namespace shapes

int main(int argc, char** argv) {
  using namespace shapes;  // NOLINT(google-build-using-namespace)
  const std::vector<std::string> rest(argv + std::min(argc, 2), argv + argc);
  const std::map<std::string, std::function<void()>> cases = {
      {"functions", Functions},
      {"threads", [] { InThreads(4, [] { Repeat(10, "Plain", Plain); }); }},
      {"tails",
       [] {
         static void (*volatile pointer)(int) = TailByPointer;
         for (int i = 0; i < 10; ++i)
           Timed("TailByPointer", [=] { pointer(i == 0 ? 400 : 2), sink = 1; });
         Repeat(10, "TailToStep", TailToStep);
       }},
      {"jumps",
       [] {
         for (volatile int i = 0; i < 5; i = i + 1) {
           if (setjmp(escape) == 0) Jumps();
         }
         Nap(50);
       }},
      {"dies", [&] { Dies(rest.at(0)); }},
      {"plugins", [&] { Plugins(rest); }},
      {"children", Children},
      {"late", [] { LetProbesCatchUp(), Repeat(5, "Plain", Plain); }},
      {"main_exits",
       [] {
         std::thread([] { LetProbesCatchUp(), Repeat(10, "Plain", Plain); }).detach();
         Repeat(3, "Plain", Plain);
         pthread_exit(nullptr);
       }},
      {"thread_execs",
       [] { InThreads(1, [] { execl("/proc/self/exe", "shapes", "late", nullptr); }); }},
      {"loops", [] { Loops(static_cast<int>(sink) + 20); }},
      {"nested_loops", [] { NestedLoops(3, 10); }},
      {"atomics", [] { Repeat(10, "Atomic", Atomic), Repeat(10, "Tail", CallsTail); }},
      {"signals",
       [] {
         std::signal(SIGUSR1, [](int) { dprintf(STDOUT_FILENO, "signal\n"); });
         Announce("ready");
         while (!InputClosed()) usleep(1000);
       }},
      {"endure", Endure},
      {"deadlock", Deadlock},
      {"contend", Contend},
      {"deep", [&] { Deep(std::stoi(rest.at(0))); }},
      {"wide", Wide},
      {"inlined", HasInlined},
      {"busy",
       [] {
         Announce("ready");
         while (!InputClosed()) Timed("Deep", [] { Deep(300); });
       }},
  };
  cases.at(argc > 1 ? argv[1] : "")();
}
