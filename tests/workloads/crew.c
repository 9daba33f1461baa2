/* crew MS: starts two named threads and a child, and prints the first thread's ID. At the end of
   stdin each burns MS, and so does a child forked only then. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static double ms;

NAMED void in_reader(void) { BURN_MS(ms); }
NAMED void in_writer(void) { BURN_MS(ms); }
NAMED void in_old_child(void) { BURN_MS(ms); }
NAMED void in_new_child(void) { BURN_MS(ms); }

static void wait_for_the_start(void) {
    for (char byte; read(0, &byte, 1) > 0;) {}
}

static void *reader(void *unused) {
    pthread_setname_np(pthread_self(), "reader");
    dprintf(1, "%d ready\n", gettid());
    wait_for_the_start();
    in_reader();
    return unused;
}

static void *writer(void *unused) {
    pthread_setname_np(pthread_self(), "writer-0");
    wait_for_the_start();
    in_writer();
    return unused;
}

int main(int argc, char **argv) {
    ms = argc > 1 ? atof(argv[1]) : 100;
    if (!fork()) {
        wait_for_the_start();
        in_old_child();
        return 0;
    }
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, writer, NULL);
    pthread_create(&threads[1], NULL, reader, NULL);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    if (!fork()) {
        in_new_child();
        return 0;
    }
    while (wait(NULL) > 0) {}
    return 0;
}
