/* paced: takes a page fault every 2 ms on the clock, and sleeps between them. The faults are in
   `before` until SIGUSR1 comes, and in `after` from then on. It prints the time of that in
   microseconds since 1970. */
#include <signal.h>
#include <stdio.h>

#include "burn.h"

static volatile sig_atomic_t switched;
static void on_signal(int signal) { switched = signal; }

NAMED char before(volatile char *page) { return *page; }
NAMED char after(volatile char *page) { return *page + 1; }

int main(void) {
    char *page = mmap(0, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct timespec due;
    clock_gettime(CLOCK_REALTIME, &due);
    signal(SIGUSR1, on_signal);
    setlinebuf(stdout);
    puts("ready");
    for (int said = 0;;) {
        if (switched && !said++) printf("%lld\n", due.tv_sec * 1000000LL + due.tv_nsec / 1000);
        madvise(page, 1, MADV_DONTNEED);
        (said ? after : before)(page);
        due.tv_sec += (due.tv_nsec + 2000000) / 1000000000;
        due.tv_nsec = (due.tv_nsec + 2000000) % 1000000000;
        while (clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &due, 0)) {}
    }
}
