/* A library to preload: while the file `stepped` exists, the wall clock is two hours behind. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (result == 0 && clock == CLOCK_REALTIME && access("stepped", F_OK) == 0) time->tv_sec -= 7200;
    return result;
}
