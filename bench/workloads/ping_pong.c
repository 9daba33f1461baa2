/* Two threads on one CPU pass a byte to and fro through pipes. It starts when it has read a line, and
   prints the microseconds of a round trip. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define ROUND_TRIPS 300000

static int ping[2], pong[2];

static void *echo(void *unused) {
    char byte;
    while (read(ping[0], &byte, 1) == 1 && write(pong[1], &byte, 1) == 1) {}
    return unused;
}

__attribute__((noipa)) void round_trip(void) {
    char byte = 0;
    if (write(ping[1], &byte, 1) != 1 || read(pong[0], &byte, 1) != 1) exit(1);
}

int main(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    pthread_t thread;
    if (sched_setaffinity(0, sizeof one, &one) || pipe(ping) || pipe(pong)) return 1;
    pthread_create(&thread, NULL, echo, NULL);
    getchar();
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < ROUND_TRIPS; i++) round_trip();
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", ((end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) / 1e3) / ROUND_TRIPS);
    fflush(stdout);
    getchar();
}
