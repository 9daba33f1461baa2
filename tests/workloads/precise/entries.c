/* Functions whose first instructions are hard to count by. main calls each 7 times. */
#include <stdio.h>

#include "burn.h"

#define FUNCTION(name, code) \
    long name(long); \
    __asm__(".text; .globl " #name "; .type " #name ", %function; " #name ": " code "; .size " #name ", . - " #name)

#ifdef __x86_64__
FUNCTION(flag_loop, "1: dec %rdi; jg 1b; ret");
FUNCTION(jump_loop, "1: dec %rdi; jz 2f; jmp 1b; 2: ret");
FUNCTION(register_loop, "1: mov %rdi, %rcx; dec %rdi; loop 1b; ret");
FUNCTION(refused_first, "lock orq $0, (%rsp); nopl 0(%rax, %rax, 1); ret");
FUNCTION(unprobeable, "pushfq; popfq; ret");
FUNCTION(shared, "inc %rdi; .Lshared: inc %rdi; ret");
FUNCTION(sharer, "jmp .Lshared");
#else
FUNCTION(flag_loop, "1: subs x0, x0, #1; b.gt 1b; ret");
FUNCTION(jump_loop, "1: subs x0, x0, #1; b.eq 2f; b 1b; 2: ret");
FUNCTION(register_loop, "1: sub x0, x0, #1; cbnz x0, 1b; ret");
FUNCTION(refused_first, "dmb ish; mov x0, #0; ret");
FUNCTION(unprobeable, "ldxr x0, [sp]; stxr w1, x0, [sp]; ret");
FUNCTION(shared, "add x0, x0, #1; .Lshared: add x0, x0, #1; ret");
FUNCTION(sharer, "b .Lshared");
#endif

static volatile int sink;

static inline __attribute__((always_inline)) void only_inlined(void) { sink++; }
inline __attribute__((always_inline)) void also_inlined(void) { sink += 2; }
extern void also_inlined(void);
static void (*volatile by_pointer)(void) = also_inlined;

NAMED void jumped_to(void) { sink--; }
NAMED void jumper(void) { jumped_to(); }

static __attribute__((cold, noinline)) void complain(int turn) { printf("%d\n", turn); }
NAMED void with_cold_part(int turn) {
    if (turn == 3) {
        complain(turn);
        sink += turn;
    }
    sink++;
}

int main(void) {
    for (int turn = 0; turn < 7; turn++) {
        flag_loop(100), jump_loop(100), register_loop(100), refused_first(0), unprobeable(0);
        only_inlined(), also_inlined(), by_pointer();
        jumper(), with_cold_part(turn), shared(0), sharer(0);
    }
}
