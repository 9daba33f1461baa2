/* repeat COUNT PROGRAM [ARG...]: runs PROGRAM COUNT times, one after another, and prints the CPU
   time of all that in microseconds. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static long microseconds(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
           usage.ru_stime.tv_usec;
}

int main(int argc, char **argv) {
    for (int left = atoi(argv[1]); left > 0; left--) {
        if (fork() == 0) _exit(execv(argv[2], argv + 2));
        int status;
        if (wait(&status) < 0 || status != 0) return 1;
    }
    printf("%ld us\n", microseconds(RUSAGE_SELF) + microseconds(RUSAGE_CHILDREN));
}
