/* fixed_work A B: does A rounds of work in `first`, and then B in `second`. A round is a fixed
   number of steps through a table of 4 MiB, so it takes longer when other programs share the caches. */
#include <stdlib.h>

#include "burn.h"

#define SLOTS (1 << 20)

static unsigned table[SLOTS];

#define WORK(rounds) \
    unsigned state = 1; \
    for (long step = 0; step < (rounds) * 200000; step++) { \
        state = state * 1664525 + 1013904223; \
        table[state >> 12] += state; \
    } \
    __asm__ volatile("" : : "r"(table) : "memory")

NAMED void first(long rounds) { WORK(rounds); }
NAMED void second(long rounds) { WORK(rounds); }

int main(int argc, char **argv) {
    first(argc > 1 ? atol(argv[1]) : 100);
    second(argc > 2 ? atol(argv[2]) : 100);
}
