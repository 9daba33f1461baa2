/* busy PAIRS SPINS: says "ready", and for each line of input calls malloc(64) and free so many times,
   with so many turns of a loop between. Then it prints the nanoseconds that this took. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "burn.h"

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

NAMED void churn(long pairs, long spins) {
    unsigned long sum = 1;
    for (long pair = 0; pair < pairs; pair++) {
        void *block = malloc(64);
        __asm__ volatile("" : : "r"(block) : "memory");
        free(block);
        for (long spin = 0; spin < spins; spin++) {
            sum *= sum | 3;
            __asm__ volatile("" : "+r"(sum));
        }
    }
}

int main(int count, char **words) {
    char line[16];
    puts("ready");
    fflush(stdout);
    while (read(0, line, sizeof line) > 0) {
        long long start = now_ns();
        churn(atol(words[1]), atol(words[2]));
        printf("%lld ns\n", now_ns() - start);
        fflush(stdout);
    }
}
