/* waiter MODE [NUMBER]: waits in one known way, in a function of that name. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

static int ends[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile pid_t other;

static long long wall_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* To the first or the last CPU that the process started with. */
static void pin(pid_t thread, int last) {
    static cpu_set_t allowed;
    if (!CPU_COUNT(&allowed)) sched_getaffinity(0, sizeof allowed, &allowed);
    int chosen = -1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && (last || chosen < 0)) chosen = cpu;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(chosen, &one);
    sched_setaffinity(thread, sizeof one, &one);
}

static pthread_t start(void *(*work)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    return thread;
}

/* Returns once the other thread sleeps, and has done so for 100 ms more. */
static void let_it_wait(void) {
    for (char state = 0; state != 'S'; usleep(1000)) {
        char path[64];
        sprintf(path, "/proc/self/task/%d/stat", other);
        FILE *stat = fopen(path, "r");
        if (stat && fscanf(stat, "%*d %*s %c", &state) != 1) state = 0;
        if (stat) fclose(stat);
    }
    usleep(100000);
}

NAMED void nap(void) { usleep(30000); NO_TAIL_CALL(); }
NAMED void work(void) { BURN_MS(10); }
static double rival_ms;
NAMED void *rival(void *unused) { BURN_MS(rival_ms); return unused; }

NAMED void descend(int depth) {
    if (depth) descend(depth - 1); else nap();
    NO_TAIL_CALL();
}

NAMED void *take_lock(void *unused) {
    other = gettid();
    pthread_mutex_lock(&mutex);
    return unused;
}

NAMED void *read_pipe(void *unused) {
    char byte;
    long long before = wall_ns();
    other = gettid();
    if (read(ends[0], &byte, 1) == 1) printf("%lld us\n", (wall_ns() - before) / 1000);
    return unused;
}

NAMED void *poll_socket(void *unused) {
    other = gettid();
    poll(&(struct pollfd){ends[0], POLLIN}, 1, -1);
    return unused;
}

NAMED void *asleep(void *unused) {
    other = gettid();
    pause();
    return unused;
}

NAMED void write_through(void) {
    static char block[1 << 20];
    int file = open("data", O_CREAT | O_WRONLY, 0600);
    for (int i = 0; i < 4; i++)
        if (write(file, block, sizeof block) < 0 || fsync(file)) exit(1);
}

NAMED void append_record(int file, int number) {
    if (pwrite(file, "record\n", 7, 7 * number) < 0 || fsync(file)) exit(1);
    NO_TAIL_CALL();
}

/* It prints how long it slept, in microseconds. */
NAMED void doze(int times) {
    long long before = wall_ns();
    for (int i = 0; i < times; i++) usleep(100);
    printf("%lld\n", (wall_ns() - before) / 1000);
}

/* Holds the lock on the process's memory nearly all the time, and makes a record of a mapping under it. */
NAMED void change_protection(void) {
    size_t size = 32 << 20;
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += 4096) pages[at] = 1;
    for (long long end = wall_ns() + 200000000; wall_ns() < end;)
        if (mprotect(pages, size, PROT_READ | PROT_EXEC) || mprotect(pages, size, PROT_READ)) exit(1);
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    if (!strcmp(mode, "rhythm")) {
        for (int i = 0; i < 100; i++) nap(), work();
    } else if (!strcmp(mode, "deep")) {
        for (int i = 0; i < 10; i++) descend(i % 2 ? 400 : 100);
    } else if (!strcmp(mode, "rivals")) {
        rival_ms = atof(argv[2]);
        pin(0, 0);
        pthread_t first = start(rival), second = start(rival);
        pthread_join(first, NULL), pthread_join(second, NULL);
    } else if (!strcmp(mode, "lock")) {
        pthread_mutex_lock(&mutex);
        pthread_t thread = start(take_lock);
        let_it_wait();
        pthread_mutex_unlock(&mutex);
        pthread_join(thread, NULL);
    } else if (!strcmp(mode, "pipe") || !strcmp(mode, "socket")) {
        int is_pipe = mode[0] == 'p';
        if (is_pipe ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return 1;
        pin(0, 0);
        pthread_t thread = start(is_pipe ? read_pipe : poll_socket);
        let_it_wait();
        pin(other, 1);
        if (write(ends[1], "", 1) != 1) return 1;
        pthread_join(thread, NULL);
    } else if (!strcmp(mode, "disk")) {
        write_through();
    } else if (!strcmp(mode, "journal")) {
        int file = open("journal", O_CREAT | O_WRONLY, 0600);
        for (int i = 0; i < atoi(argv[2]); i++) append_record(file, i);
    } else if (!strcmp(mode, "doze")) {
        doze(atoi(argv[2]));
    } else if (!strcmp(mode, "memory")) {
        start(asleep);
        let_it_wait();
        change_protection();
    } else if (!strcmp(mode, "asleep")) {
        for (int i = atoi(argv[2]); i > 0; i--) start(asleep);
        let_it_wait();
        printf("ready\n");
        fflush(stdout);
        getchar();
        nap();
        getchar();
    }
}
