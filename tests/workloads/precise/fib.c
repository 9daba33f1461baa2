/* Calls fib a number of times that is known beforehand. fib(N) takes 2 * F(N + 1) - 1 calls.
   fib once N         in main
   fib threads N      in each of 4 threads
   fib forks N        in each of 30 children
   fib lines N        for each line of its input, which it echoes */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int argument;

long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

void never_called(void) { puts("never"); }

void *worker(void *name) {
    pthread_setname_np(pthread_self(), name);
    return (void *)fib(argument);
}

int main(int argc, char **argv) {
    argument = atoi(argv[2]);
    if (!strcmp(argv[1], "once")) printf("%ld\n", fib(argument));
    if (!strcmp(argv[1], "threads")) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, worker, i ? "other" : "first");
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    }
    if (!strcmp(argv[1], "forks")) {
        for (int i = 0; i < 30; i++)
            if (!fork()) _exit(!fib(argument));
        while (wait(NULL) > 0) {}
    }
    if (!strcmp(argv[1], "lines")) {
        setvbuf(stdout, NULL, _IOLBF, 0);
        puts("ready");
        for (char line[80]; fgets(line, sizeof line, stdin);) printf("%ld %s", fib(argument), line);
    }
}
