// Two fibers each call step(), which yields once and returns. It is called 100 times and
// returns 98.
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

enum { kStackBytes = 65536 };

static ucontext_t scheduler, fibers[2];
static volatile long sum;

__attribute__((noinline)) void step(int fiber) {
  for (long i = 0; i < 2000000; i++) sum++;
  swapcontext(&fibers[fiber], &scheduler);
  usleep(3000);
  sum++;
}

static void body(int fiber) {
  for (;;) step(fiber);
}

int main(void) {
  for (int fiber = 0; fiber < 2; fiber++) {
    getcontext(&fibers[fiber]);
    fibers[fiber].uc_stack.ss_sp = malloc(kStackBytes);
    fibers[fiber].uc_stack.ss_size = kStackBytes;
    makecontext(&fibers[fiber], (void (*)(void))body, 1, fiber);
  }
  for (int i = 0; i < 100; i++) swapcontext(&scheduler, &fibers[i % 2]);
  return 0;
}
