/* hot_loop MS: burns MS milliseconds of CPU time, nearly all of it on one line. */
#include <stdlib.h>

#include "burn.h"

NAMED unsigned long churn(long long ms) {
    unsigned long state = 1;
    long long end = thread_cpu_ns() + ms * 1000000;
    while (thread_cpu_ns() < end) {
        for (int turn = 0; turn < 200000; turn++) state = state * state + 12345; /* hot */
    }
    return state;
}

int main(int argc, char **argv) { return churn(argc > 1 ? atoi(argv[1]) : 100) == 7; }
