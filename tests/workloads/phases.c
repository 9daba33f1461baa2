/* phases MS: for MS milliseconds of CPU time, is in `early` during the first half of each
   millisecond on the clock, and in `late` during the second. */
#include <stdlib.h>

#include "burn.h"

static inline int is_early(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_nsec % 1000000 < 500000;
}

NAMED void early(void) { while (is_early()) {} }
NAMED void late(void) { while (!is_early()) {} }

int main(int argc, char **argv) {
    while (thread_cpu_ns() < atof(argv[argc - 1]) * 1e6) {
        early();
        late();
    }
}
