/* code ROUNDS: as many jumps, over 4,096 pages of code in scattered() and within one in compact(). */
#include <stdlib.h>

#include "burn.h"

#ifdef __aarch64__
#define JUMP "b"
#else
#define JUMP "jmp"
#endif

/* The extra cache line spreads the targets over the sets of a cache. */
NAMED static void scattered(void) {
    __asm__ volatile(".rept 4096\n" JUMP " 1f\n.skip 4096 + 64\n1:\n.endr");
}

NAMED static void compact(void) {
    for (int turn = 0; turn < 256; turn++) __asm__ volatile(".rept 16\n" JUMP " 1f\n.skip 16\n1:\n.endr");
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    for (int round = atoi(argv[1]); round > 0; round--) {
        scattered();
        compact();
    }
    return 0;
}
