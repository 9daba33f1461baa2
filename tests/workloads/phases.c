/* phases MS: MS times over, is in `early` during one half of a millisecond on the clock, and in `late`
   during the other. Two things would skew that split: a change on the whole millisecond, when the
   kernel's tick comes, and reading the CPU clock, which lets the scheduler cut in at that very point. */
#include <stdlib.h>

#include "burn.h"

static inline int is_early(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_nsec + 250000) % 1000000 < 500000;
}

NAMED void early(void) { while (is_early()) {} }
NAMED void late(void) { while (!is_early()) {} }

int main(int argc, char **argv) {
    for (int left = atoi(argv[argc - 1]); left > 0; left--) {
        early();
        late();
    }
}
