/* Burns CPU time by the thread's own clock, so that a busy machine changes no total. Each millisecond
   also takes one page fault, so a test that samples faults knows exactly how many it must find. */
#pragma once
#include <sys/mman.h>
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

struct burn {
    long long end_ns, next_fault_ns;
    char *page;
};

/* It is not inlined, since reading its constant may fault, and that must not count for the caller. */
static NAMED __attribute__((unused)) struct burn burn_start(double ms) {
    char *page = (char *)mmap(0, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long long now = thread_cpu_ns();
    struct burn burn = {now + (long long)(ms * 1e6), now, page};
    return burn;
}

/* Whether to take another turn. When a fault is due, the next read of the page takes it. */
static inline __attribute__((always_inline)) int burn_goes_on(struct burn *burn) {
    long long now = thread_cpu_ns();
    if (burn->next_fault_ns <= now && burn->next_fault_ns < burn->end_ns) {
        burn->next_fault_ns += 1000000;
        madvise(burn->page, 1, MADV_DONTNEED);
        return 1;
    }
    if (now < burn->end_ns) return 1;
    munmap(burn->page, 1);
    NO_TAIL_CALL();
    return 0;
}

/* A macro, so that the time and the faults belong to the function and the line that use it. The
   clock is read about every 0.1 ms, which leaves some 99% of the time in the loop. */
#define BURN_MS(ms) \
    for (struct burn burn = burn_start(ms); burn_goes_on(&burn);) \
        for (unsigned burn_turn = *(volatile char *)burn.page; burn_turn < 200000; burn_turn++) \
            __asm__ volatile("" : "+r"(burn_turn))
