/* count_down TURNS: runs a loop of four instructions that many times. */
#include <stdlib.h>

int main(int argc, char **argv) {
    long turns = atol(argv[1]);
    __asm__ volatile("1: nop; nop; subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
    return 0;
}
