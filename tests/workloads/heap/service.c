/* For two seconds it leaks 100 kB a turn. It also builds a larger table at the start, and a larger
   buffer just before the end, and keeps both. All of it is touched. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

static inline __attribute__((always_inline)) void *touched(size_t bytes) {
    void *block = memset(malloc(bytes), 1, bytes);
    __asm__ volatile("" : : "r"(block) : "memory");
    return block;
}

NAMED void build_table(void) { touched(50000000); }
NAMED void handle_request(void) { free(touched(100000)); }
NAMED void remember_request(void) { touched(100000); }
NAMED void last_buffer(void) { __asm__ volatile("" : : "r"(malloc(30000000))); }

int main(void) {
    build_table();
    for (int turn = 0; turn < 200; turn++) {
        handle_request();
        remember_request();
        usleep(10000);
    }
    last_buffer();
    _exit(0);
}
