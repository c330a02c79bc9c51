// A program that says whether a probe has changed its code. With -DLIBRARY, its library.
// Usage: probed work|forge PASSES [NEXT_COMMAND...]
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void library_step(void);
int library_is_probed(void);

#ifdef LIBRARY

static volatile int sink;

void library_step(void) {
  for (int i = 0; i < 5000000; ++i) sink = i;
}

int library_is_probed(void) { return *(volatile uint8_t*)library_step == 0xcc; }

#else

#define FUNCTION(name, body)                                                                       \
  __asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n.cfi_startproc\n" body \
          "\n.cfi_endproc\n.size " #name ", . - " #name)

// The constant's first five bytes read as a call, and its last three as NOPs.
#define CONSTANT 0x90909000000000e8
FUNCTION(constant, "movabs $0x90909000000000e8, %rax\nret");
// It leaves by a jump, so its end can be seen only where it returns to.
FUNCTION(forged_step, "jmp *%rdi");
FUNCTION(forge, "lea constant+7(%rip), %rax\npush %rax\njmp forged_step");
uint64_t constant(void);
void forge(uint64_t (*callee)(void));

int main(int argc, char** argv) {
  int probed = library_is_probed();
  for (int i = 0; i < atoi(argv[2]); ++i) {
    if (strcmp(argv[1], "forge") == 0) {
      forge(constant);
      probed |= constant() != CONSTANT;
    } else {
      library_step();
      probed |= library_is_probed();
    }
    usleep(20000);
  }
  dprintf(STDOUT_FILENO, "user %d is %s\n", geteuid(), probed ? "probed" : "clean");
  return argc > 3 ? execv(argv[3], argv + 3) : 0;
}

#endif
