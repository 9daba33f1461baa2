/* Burns CPU time by the thread's own clock, so that a busy machine changes no total. */
#pragma once
#include <time.h>

static inline long long thread_cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Keeps a function whole and under its own name. */
#ifdef __clang__
#define NAMED __attribute__((noinline))
#else
#define NAMED __attribute__((noipa))
#endif

/* After a call, keeps it from becoming a jump, which would take the caller off the stack. */
#define NO_TAIL_CALL() __asm__ volatile("")

/* A macro on one line, so that the time belongs to the function and the line that use it. The
   clock is read about every 0.1 ms, which leaves some 99% of the time in the loop. */
#define BURN_MS(ms) \
    for (long long burn_end = thread_cpu_ns() + (long long)((ms) * 1e6); thread_cpu_ns() < burn_end;) \
        for (unsigned burn_turn = 0; burn_turn < 200000; burn_turn++) __asm__ volatile("" : "+r"(burn_turn))
