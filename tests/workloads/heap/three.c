/* three MODE BYTES: six, three and one ask for 600, 300 and 100 MB in blocks of that size, and only
   the last keeps them. MODE is plain, threads (four share the work), fork (the child does it again),
   all (the threads, after a fork), or attach (it does it, says "ready", and does it again for each line of input). */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static long bytes, blocks;

static inline __attribute__((always_inline)) void *used(void *block) {
    __asm__ volatile("" : : "r"(block) : "memory");
    return block;
}

#ifdef __cplusplus
extern "C" {
NAMED void six(void) { delete[] (char *)used(new char[bytes]); }
NAMED void three(void) { operator delete(used(operator new(bytes)), bytes); }
NAMED void one(void) { used(new char[bytes]); }
}
#else
NAMED void six(void) { free(used(malloc(bytes))); }
NAMED void three(void) { free(used(calloc(bytes / 8, 8))); }
NAMED void one(void) { used(malloc(bytes)); }
#endif

static NAMED void *work(void *unused) {
    for (long block = 0; block < blocks; block++) {
        for (int turn = 0; turn < 6; turn++) six();
        for (int turn = 0; turn < 3; turn++) three();
        one();
    }
    return unused;
}

int main(int count, char **words) {
    bytes = atol(words[2]);
    blocks = 100000000 / bytes;
    if (!strcmp(words[1], "threads") || !strcmp(words[1], "all")) {
        if (words[1][0] == 'a' && fork()) wait(0);
        pthread_t threads[4];
        blocks /= 4;
        for (int index = 0; index < 4; index++) pthread_create(&threads[index], 0, work, 0);
        for (int index = 0; index < 4; index++) pthread_join(threads[index], 0);
        return 0;
    }
    work(0);
    if (!strcmp(words[1], "fork")) {
        if (!fork()) work(0);
        wait(0);
    } else if (!strcmp(words[1], "attach")) {
        char line[16];
        puts("ready");
        fflush(stdout);
        for (int round = 1; read(0, line, sizeof line) > 0; round++) {
            work(0);
            printf("round %d\n", round);
            fflush(stdout);
        }
    }
    return 0;
}
