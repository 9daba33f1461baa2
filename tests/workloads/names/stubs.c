/* Spends its time going through a PLT stub, and then in the vDSO. The CPU clock is seldom read,
   since that goes through the vDSO too. */
#include <ctype.h>

#include "burn.h"

NAMED void calls_library(void) {
    for (long long end = thread_cpu_ns() + 300000000; thread_cpu_ns() < end;)
        for (int turn = 0; turn < 1000000; turn++) (toascii)(turn);
}

NAMED void reads_clock(void) {
    struct timespec now;
    for (long long end = thread_cpu_ns() + 100000000; thread_cpu_ns() < end;)
        for (int turn = 0; turn < 400000; turn++) clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

int main(void) {
    calls_library();
    reads_clock();
    return 0;
}
