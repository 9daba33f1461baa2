/* branches ROUNDS: the same branch, as often, on random bytes in shuffled() and on sorted ones in sorted(). */
#include <stdlib.h>

#include "burn.h"

#define BYTES (1 << 20)

static unsigned char random_bytes[BYTES], sorted_bytes[BYTES];

/* The assembler statement keeps the branch from becoming a conditional move. */
#define BRANCH_ON(bytes) \
    for (int at = 0; at < BYTES; at++) \
        if (bytes[at] >= 128) __asm__ volatile("nop")

NAMED static void shuffled(void) { BRANCH_ON(random_bytes); }
NAMED static void sorted(void) { BRANCH_ON(sorted_bytes); }

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    for (int at = 0; at < BYTES; at++) {
        random_bytes[at] = random() >> 8;
        sorted_bytes[at] = at / (BYTES / 256);
    }
    for (int round = atoi(argv[1]); round > 0; round--) {
        shuffled();
        sorted();
    }
    return 0;
}
