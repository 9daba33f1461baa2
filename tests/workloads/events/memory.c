/* memory MILLIONS: as many loads from 256 MiB, in order in scan() and in a random order in chase(). */
#include <stdlib.h>
#include <sys/mman.h>

#include "burn.h"

#define WORDS (32L << 20)

static volatile long sink;

/* One cycle through all the words, by a generator of full period. */
NAMED static void fill(long *words) {
    for (long at = 0; at < WORDS; at++) words[at] = (at * 1664525 + 1013904223) % WORDS;
}

NAMED static void scan(const long *words, long loads) {
    long sum = 0;
    for (long at = 0; at < loads; at++) sum += words[at % WORDS];
    sink = sum;
}

NAMED static void chase(const long *words, long loads) {
    long at = 0;
    while (loads-- > 0) at = words[at];
    sink = at;
}

int main(int argc, char **argv) {
    long *words = mmap(0, WORDS * sizeof *words, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (argc != 2 || words == MAP_FAILED) return 2;
    /* In huge pages all of it would fit a TLB. */
    madvise(words, WORDS * sizeof *words, MADV_NOHUGEPAGE);
    fill(words);
    scan(words, atol(argv[1]) * 1000000);
    chase(words, atol(argv[1]) * 1000000);
    return 0;
}
